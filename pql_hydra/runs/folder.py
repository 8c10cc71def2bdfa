"""A run's folder, which one process at a time may hold."""

from __future__ import annotations

import contextlib
import json
import logging
import platform
import subprocess
from importlib import metadata
from pathlib import Path
from typing import Any, Iterator

from filelock import FileLock, Timeout

from pql_hydra import __version__
from pql_hydra.core.errors import InputError
from pql_hydra.core.storage import PARTIAL_SUFFIX, write_text

PACKAGES = "torch numpy hydra-core wandb mujoco mujoco-warp gymnasium isaacgym"


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.yaml"
        self.about = path / "run.json"
        self.topology = path / "topology.json"
        self.metrics = path / "metrics.jsonl"
        self.summary = path / "summary.json"
        self.latest = path / "checkpoints" / "latest.pt"
        self.best = path / "checkpoints" / "best.pt"

    @property
    def last_good(self) -> str:
        if self.latest.exists():
            return f"The last good checkpoint is {self.latest}."
        return "There is no earlier checkpoint."

    def require_unused(self) -> None:
        used = (self.config, self.metrics, self.summary, self.latest, self.best)
        if any(path.exists() for path in used):
            raise InputError(
                f"{self.path} already holds a run. Continue it with resume={self.path}, or choose "
                "another hydra.run.dir."
            )

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """The system releases the lock when its process dies, however it dies."""
        lock = FileLock(self.path / ".lock")
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire(timeout=0)
        except Timeout:
            raise InputError(f"{self.path} is in use by another process.") from None
        except OSError as error:
            raise InputError(f"Cannot write to the run folder {self.path}: {error}") from None
        try:
            for folder in (self.path, self.latest.parent):
                for leftover in folder.glob(f".*{PARTIAL_SUFFIX}"):
                    leftover.unlink()
            yield
        finally:
            lock.release()

    @contextlib.contextmanager
    def logging(self) -> Iterator[None]:
        """Keeps a copy of warnings and tracebacks in train.log."""
        handler = logging.FileHandler(self.path / "train.log", encoding="utf-8", delay=True)
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
        logging.getLogger("pql_hydra").addHandler(handler)
        try:
            yield
        finally:
            logging.getLogger("pql_hydra").removeHandler(handler)
            with contextlib.suppress(OSError):
                handler.close()


def find_checkpoint(path: str | Path) -> Path:
    """`path` itself, or the latest checkpoint of the run folder that it names."""
    path = Path(path).expanduser()
    if not path.is_dir():
        return path
    for candidate in (RunFolder(path).latest, path / "latest.pt"):
        if candidate.exists():
            return candidate
    raise InputError(f"{path} holds no checkpoint. Give a run's folder, or a .pt file.")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, allow_nan=False) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    """Empty if the file is missing or damaged."""
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError):
        return {}


def read_rows(path: Path) -> Iterator[tuple[dict[str, Any], int]]:
    """Each whole row and the offset of its end, up to a half-written line if there is one."""
    with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
        for line in iter(file.readline, b""):
            try:
                row = json.loads(line)
            except ValueError:
                return
            if not (line.endswith(b"\n") and isinstance(row, dict) and "env_steps" in row):
                return
            yield row, file.tell()


def versions() -> dict[str, str]:
    found = {"pql_hydra": __version__, "python": platform.python_version()}
    for name in PACKAGES.split():
        with contextlib.suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


def git_commit(folder: Path) -> str | None:
    """The commit checked out at `folder`, ending in `-dirty` if there are changes."""
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        result = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=5)
    except (OSError, subprocess.TimeoutExpired):
        return None
    return result.stdout.strip() or None
