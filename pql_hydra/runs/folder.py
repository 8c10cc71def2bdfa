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
from pql_hydra.errors import InputError
from pql_hydra.storage.episodes import DEMOS_FILE
from pql_hydra.storage.files import PARTIAL_SUFFIX, write_text

log = logging.getLogger(__name__)
PACKAGES = "torch numpy hydra-core wandb mujoco mujoco-warp gymnasium isaacgym isaaclab mjlab"
OUTPUTS = Path("outputs")  # as in cfg/config.yaml


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.yaml"
        self.about = path / "run.json"
        self.topology = path / "topology.json"
        self.metrics = path / "metrics.jsonl"
        self.summary = path / "summary.json"
        self.demos = path / DEMOS_FILE
        self.latest = path / "checkpoints" / "latest.pt"
        self.best = path / "checkpoints" / "best.pt"

    def kept(self, env_steps: int) -> Path:
        return self.latest.with_name(f"step_{env_steps:012d}.pt")

    @property
    def last_good(self) -> str:
        if self.latest.exists():
            return f"The last good checkpoint is {self.latest}."
        return "There is no earlier checkpoint."

    @property
    def is_used(self) -> bool:
        files = (self.config, self.metrics, self.summary, self.latest, self.best)
        return any(path.exists() for path in files)

    @property
    def last_written(self) -> float:
        """When it last trained, as a time stamp."""
        files = (self.config, self.metrics, self.latest)
        return max((path.stat().st_mtime for path in files if path.exists()), default=0.0)

    def require_present(self) -> None:
        """Writing would make the folder again, in the way of a disk that is only away."""
        self.path.stat()

    def require_unused(self) -> None:
        if self.is_used:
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
        """Keeps a copy of warnings and tracebacks in train.log, which is removed if empty."""
        path = self.path / "train.log"
        file = path.open("a", encoding="utf-8", errors="backslashreplace")
        handler = _QuietHandler(file)
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
        logger, console = logging.getLogger("pql_hydra"), logging.StreamHandler()
        if not logger.hasHandlers():  # then ours would keep Python from printing warnings
            console.addFilter(lambda record: record.levelno == logging.WARNING)
            logger.addHandler(console)
        logger.addHandler(handler)
        try:
            yield
        finally:
            logger.removeHandler(console)
            logger.removeHandler(handler)
            with contextlib.suppress(OSError):
                file.close()
                if not path.stat().st_size:
                    path.unlink()


class _QuietHandler(logging.StreamHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk has its own warning. The file's buffer keeps the line for the next write."""


def newest_run(root: Path) -> Path:
    runs = [RunFolder(file.parent) for file in root.rglob("run.json")]
    if not runs:
        raise InputError(f"resume=last: there is no run under {root.resolve()}. Name its folder.")
    return max(runs, key=lambda run: run.last_written).path


def find_checkpoint(path: str | Path) -> Path:
    """`path` itself, or the latest checkpoint of the run folder that it names."""
    path = Path(path).expanduser()
    if not path.is_dir():
        return path
    for candidate in (RunFolder(path).latest, path / "latest.pt"):
        if candidate.exists() or candidate.with_name("best.pt").exists():
            return candidate
    raise InputError(f"{path} holds no checkpoint. Give a run's folder, or a .pt file.")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, allow_nan=False) + "\n")


def read_json(path: Path, **required: type) -> dict[str, Any]:
    """Empty if the file is missing or, with a warning, damaged."""
    if not path.is_file():
        return {}
    with contextlib.suppress(OSError, ValueError):
        content = json.loads(path.read_bytes())
        fields = (isinstance(content.get(key), kind) for key, kind in required.items())
        if isinstance(content, dict) and all(fields):
            return content
    log.warning("%s is damaged, so it is left out.", path)
    return {}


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
