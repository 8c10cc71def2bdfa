"""RUN/model/: a robot's files and clips as they were when the run began. Importing this imports no
torch."""

from __future__ import annotations

import contextlib
import json
import logging
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from pql_hydra.envs.shared_files import digest_of, shared_files
from pql_hydra.errors import InputError
from pql_hydra.motions.clip import clip_files
from pql_hydra.storage.files import set_aside, write_text

log = logging.getLogger(__name__)
FOLDER, INDEX = "model", "index.json"
MOTION_FOLDER = f"{FOLDER}/_motion"  # with an index of its own
SHARED_FROM_BYTES = 16 * 1024  # a smaller file is simply copied


@dataclass(frozen=True)
class ModelFiles:
    """A model's files, or a task's clips, in some folder."""

    root: Path
    main: str  # below `root`, like the others
    digests: dict[str, str]

    @classmethod
    def of(cls, model: Path) -> ModelFiles:
        from pql_hydra.robot_models.files import files_of

        files = files_of(model)
        root = Path(os.path.commonpath([file.parent for file in files]))
        digests = {file.relative_to(root).as_posix(): digest_of(file) for file in files}
        return cls(root, model.relative_to(root).as_posix(), digests)

    @classmethod
    def of_motion(cls, motion: Path) -> ModelFiles:
        """Of a clip, or a folder of them."""
        root = motion.parent
        digests = {x.relative_to(root).as_posix(): digest_of(x) for x in clip_files(motion)}
        return cls(root, motion.name, digests)

    @property
    def file(self) -> Path:
        return self.root / self.main

    def are_present(self) -> bool:
        return all(os.path.isfile(self.root / name) for name in self.digests)

    def are_unchanged(self) -> bool:
        if self.file.is_dir() and self.are_present():  # to which clips may have been added
            return self == self.of_motion(self.file)
        pairs = self.digests.items()
        return self.are_present() and all(digest_of(self.root / name) == x for name, x in pairs)


@dataclass(frozen=True)
class StoredModel:
    copy: ModelFiles
    original: ModelFiles
    key: str  # of `task.kwargs`, that names the file. Empty if the task's code does

    @classmethod
    def of_run(cls, run: Path, inside: str = FOLDER) -> StoredModel | None:
        """None for a run that holds no robot, or only a part of one."""
        folder = run.resolve() / inside
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            index = json.loads((folder / INDEX).read_bytes())
            copy = ModelFiles(folder, index["file"], dict(index["sha256"]))
            digests = {**copy.digests, **index["original_sha256"]}
            original = ModelFiles(Path(index["copied_from"]), copy.main, digests)
            if copy.are_present():
                return cls(copy, original, index["key"])
        return None

    @classmethod
    def beside(cls, checkpoint: Path, inside: str = FOLDER) -> StoredModel | None:
        """That of the run in whose folder the checkpoint lies."""
        folder = checkpoint.resolve().parent
        return cls.of_run(folder.parent, inside) if folder.name == "checkpoints" else None

    def tell_if_original_changed(self) -> None:
        if os.path.exists(self.original.file) and not self.original.are_unchanged():
            log.warning(
                "%s has changed since the run began, so the run's own copy is used: %s",
                self.original.file,
                self.copy.file,
            )

    def file_for_a_new_run(self) -> Path:
        """The original while it is the same, so that the two runs' configs agree."""
        self.tell_if_original_changed()
        return self.original.file if self.original.are_unchanged() else self.copy.file


def holds_foreign_folder(run: Path) -> bool:
    """Whether the user has something of their own where the robot would go."""
    return (run / FOLDER).exists() and not (run / FOLDER / INDEX).exists()


def store(original: ModelFiles, run: Path, key: str, inside: str = FOLDER) -> None:
    """Copies the files into `run`, all or none. Their layout stays, so that paths in them hold."""
    from pql_hydra.robot_models.files import movable_copy

    if not original.are_unchanged():
        raise InputError(f"{original.file} has changed since it was loaded. Start again.")
    folder, partial = run / inside, run / f".{FOLDER}.copying"
    shutil.rmtree(partial, ignore_errors=True)
    digests, large = dict(original.digests), []
    for name in original.digests:
        source, target = original.root / name, partial / name
        target.parent.mkdir(parents=True, exist_ok=True)
        if inside == FOLDER and (rewritten := movable_copy(source, original.file)):
            target.write_bytes(rewritten)
            digests[name] = digest_of(target)
        elif source == original.file or source.stat().st_size < SHARED_FROM_BYTES:
            shutil.copyfile(source, target)
        else:
            large.append(name)
    index = {
        "file": original.main,
        "key": key,
        "copied_from": str(original.root),
        "sha256": digests,
        "original_sha256": {k: x for k, x in original.digests.items() if x != digests[k]},
    }
    write_text(partial / INDEX, json.dumps(index, indent=2) + "\n")
    if inside == FOLDER and (run / MOTION_FOLDER).is_dir():  # they outlive a damaged robot
        shutil.copytree(run / MOTION_FOLDER, partial / Path(MOTION_FOLDER).name)
    with contextlib.ExitStack() as until_in_place:
        if large:
            shared = until_in_place.enter_context(shared_files())
        for name in large:
            shared.copy(original.root / name, digests[name], partial / name)
            shared.remember(digests[name], folder / name)
        set_aside(folder)
        partial.rename(folder)
