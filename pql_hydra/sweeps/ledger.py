"""sweep.json: a sweep's last command, and the number of every job that its folder was given.

Hydra numbers jobs by their place in the command, so one more seed would move most of them to
another folder. Here a job is known by its keys, and keeps its number.
"""

from __future__ import annotations

import contextlib
import itertools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Iterable, Iterator, Sequence

from filelock import FileLock
from omegaconf import OmegaConf

from pql_hydra.cli.overrides import key_of
from pql_hydra.config.composer import Composer
from pql_hydra.errors import InputError
from pql_hydra.runs.folder import RunFolder, read_json, write_json
from pql_hydra.settings import flatten
from pql_hydra.sweeps.job import JOB_FILE

SWEEP_FILE = "sweep.json"


@dataclass
class Entry:
    number: int
    overrides: list[str]
    values: dict[str, Any] = field(default_factory=dict)  # that it started with, by dotted key


class Ledger:
    def __init__(self, folder: Path, composer: Composer) -> None:
        self.folder, self.file, self.composer = folder, folder / SWEEP_FILE, composer
        self._given: list[Entry] = []  # to this command's jobs, so a repeated job gets another
        self._composed: dict[tuple[str, ...], dict[str, Any] | None] = {}

    @contextlib.contextmanager
    def editing(self) -> Iterator[dict[str, Any]]:
        """The file's content, to change. Two commands may be adding jobs to one folder."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / ".sweep.lock"):
            content = read_json(self.file)
            yield content
            write_json(self.file, content)

    def number(self, jobs: Iterable[Sequence[str]]) -> list[Entry]:
        """Each job's earlier entry, or a new one with the lowest free number."""
        entries = self.reserve(jobs)
        self._given += entries
        return entries

    def reserve(self, jobs: Iterable[Sequence[str]]) -> list[Entry]:
        """As `number`, for jobs that will be asked for later."""
        wanted = [[x for x in job if not key_of(x).startswith("hydra")] for job in jobs]
        with self.editing() as content:
            known = known_jobs(self.folder, content)
            given = [(entry.number, entry.overrides) for entry in self._given]
            free = [entry for entry in known if (entry.number, entry.overrides) not in given]
            found: dict[int, Entry] = {}
            for same in (_typed_alike, self._composed_alike):  # composing is slow
                for index, job in enumerate(wanted):
                    matches = (entry for entry in free if same(job, entry))
                    if index not in found and (match := next(matches, None)):
                        found[index] = match
                        free.remove(match)
            taken = {entry.number for entry in known}
            numbers = (number for number in itertools.count() if number not in taken)
            for index, job in enumerate(wanted):
                if index not in found:
                    found[index] = Entry(next(numbers), job)
                    known.append(found[index])
            known.sort(key=lambda entry: entry.number)
            content["jobs"] = [{"number": x.number, "overrides": x.overrides} for x in known]
        return [found[index] for index in range(len(wanted))]

    def _composed_alike(self, job: list[str], entry: Entry) -> bool:
        """As with `seed=0` and no seed at all, or 0.001 and 1e-3."""
        values = self._compose(job)
        if values is None or values != self._compose(entry.overrides):
            return False
        # A default may have changed since the entry started.
        keys = {key_of(x) for x in {*job} ^ {*entry.overrides}}
        keys |= {f"{key}.name" for key in keys}
        return all(entry.values[key] == values.get(key) for key in keys & {*entry.values})

    def _compose(self, overrides: list[str]) -> dict[str, Any] | None:
        """Unresolved, as ${now:...} or ${hydra:job.num} would make every job a new one."""
        key = tuple(overrides)
        if key not in self._composed:
            self._composed[key] = None
            with contextlib.suppress(InputError):
                values: Any = OmegaConf.to_container(self.composer.compose(overrides))
                del values["hydra"]
                self._composed[key] = dict(flatten(values))
        return self._composed[key]


def _typed_alike(job: list[str], entry: Entry) -> bool:
    """In any order, but for a repeated key, whose last value counts."""
    return sorted(job, key=key_of) == sorted(entry.overrides, key=key_of)


def known_jobs(folder: Path, content: dict[str, Any]) -> list[Entry]:
    """The jobs that have started in a sweep's folder, finished ones first, and then those that
    only its sweep.json, `content`, lists."""
    inner = {file.parent for file in folder.rglob(SWEEP_FILE)} - {folder}  # other sweeps
    own = [path for path in job_folders(folder) if inner.isdisjoint(path.parents)]
    started = []
    for path in sorted(own, key=_is_unfinished):
        record = read_json(path / JOB_FILE, overrides=list, values=dict)
        number = str(record.get("number", path.name))
        if record and number.isdecimal():
            started.append(Entry(int(number), record["overrides"], dict(flatten(record["values"]))))
    numbers = {entry.number for entry in started}
    return started + [entry for entry in _listed(content) if entry.number not in numbers]


def missing_jobs(folder: Path) -> dict[int, str]:
    """For each job that has left nothing in the sweep's folder, the keys that set it apart."""
    content = read_json(folder / SWEEP_FILE)
    if listed := _listed(content):
        shared = set.intersection(*({*entry.overrides} for entry in listed))
        keys = {x.number: " ".join(y for y in x.overrides if y not in shared) for x in listed}
    else:  # version 0.1 listed just that text, in order
        keys = dict(enumerate(content.get("jobs", [])))
    present = {str(read_json(x / JOB_FILE).get("number", x.name)) for x in job_folders(folder)}
    return {number: text for number, text in keys.items() if str(number) not in present}


def job_folders(folder: Path) -> list[Path]:
    return sorted(file.parent for file in folder.rglob(JOB_FILE))


def _listed(content: dict[str, Any]) -> list[Entry]:
    jobs = [job for job in content.get("jobs", []) if isinstance(job, dict)]
    return [Entry(x["number"], x["overrides"]) for x in jobs if {"number", "overrides"} <= {*x}]


def _is_unfinished(path: Path) -> bool:
    return read_json(RunFolder(path).summary).get("status") != "finished"
