"""What the train command does under torchrun. Importing this imports no torch."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, Iterator, Mapping

from pql_hydra.cli.command import report_ending
from pql_hydra.config.resolve import prepare_simulator
from pql_hydra.config.schema import Config
from pql_hydra.distributed.place import Place
from pql_hydra.envs.stored_model import MOTION_FOLDER, StoredModel
from pql_hydra.errors import InputError
from pql_hydra.runs.folder import RunFolder
from pql_hydra.runs.recovery import read_saved
from pql_hydra.runtime.hardware import core_count
from pql_hydra.training.signals import StopRequest, handling
from pql_hydra.training.watchdog import Watchdog

if TYPE_CHECKING:
    from pql_hydra.distributed.team import Team
    from pql_hydra.training.trainer import Trainer


@contextlib.contextmanager
def joining(place: Place, values: Mapping[str, Any]) -> Iterator[Team]:
    """`values` need not be valid yet."""
    os.environ["PQL_HYDRA_CORES"] = str(max(1, core_count() // place.local_size))
    prepare_simulator(values)
    from pql_hydra.distributed.team import Team

    team = Team(place)
    try:
        yield team
    finally:
        team.leave()


def build_trainers(
    team: Team | None,
    config: Config,
    checkpoint: Mapping[str, Any] | None = None,
    file: Path | None = None,
    stored: tuple[bool, bool] = (False, False),
) -> Trainer:
    """This process's trainer, while any others build theirs. A resumed run has its checkpoint's
    `file`, and `stored` says whether the run's own copies of the robot and the clips are used."""
    if team is None:
        return _trainer(None, config, checkpoint, file, stored)
    from pql_hydra.distributed.share import share_of
    from pql_hydra.distributed.team import Order

    share_of(config, team.place)  # so that only one process reports what cannot be divided
    job = {"config": config.model_dump(), "file": file and str(file), "stored": stored}
    with team.ordering(Order.BUILD):
        team.from_leader({**job, "has_checkpoint": checkpoint is not None})
        return _trainer(team, config, checkpoint, file, stored)


def follow(team: Team) -> None:
    """All that a process other than the leader does. It writes nothing."""
    from pql_hydra.distributed.lockstep import Follower
    from pql_hydra.distributed.team import Order

    if team.next_order()[0] == Order.END:
        return
    job = team.from_leader()
    config, file = Config.parse(job["config"]), job["file"] and Path(job["file"])
    if job["has_checkpoint"] and not file.exists():
        raise InputError(f"{file} is not on this machine. All must share the run's folder.")
    checkpoint = read_saved(file) if job["has_checkpoint"] else None
    trainer = _trainer(team, config, checkpoint, file, job["stored"])
    del checkpoint  # which maps a file that is about to be replaced
    engine: Any = trainer.engine
    stop = StopRequest()
    watchdog = Watchdog(stop, config.hang_seconds, lambda: engine.in_simulator, _exit)
    with contextlib.closing(trainer), handling(stop), watchdog.watching(), team.explaining_loss():
        follower = Follower(engine, team)
        while (order := team.next_order(stop.number or 0))[0] != Order.END:
            follower.obey(*order)
            stop.checks += 1


def _trainer(
    team: Team | None,
    config: Config,
    checkpoint: Mapping[str, Any] | None,
    file: Path | None,
    stored: tuple[bool, bool],
) -> Trainer:
    from pql_hydra.training.trainer import Trainer

    if file is None:
        return Trainer(config, team=team)
    folder = RunFolder(file.parent.parent)
    model = StoredModel.of_run(folder.path) if stored[0] else None
    motion = StoredModel.of_run(folder.path, MOTION_FOLDER) if stored[1] else None
    if team is None or not team.place.rank:
        for files in filter(None, (model, motion)):
            files.tell_if_original_changed()
    return Trainer(config, checkpoint, str(file), model, folder.demos, motion, team)


def _exit(reason: BaseException) -> None:
    os._exit(report_ending(reason))
