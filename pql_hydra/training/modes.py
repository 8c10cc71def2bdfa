"""The ways to run a tick, from the plainest to the fastest, and a short trial of one."""

from __future__ import annotations

import contextlib
import hashlib
import logging
import time
from typing import TYPE_CHECKING, Any, Iterator, NamedTuple, Sequence

from pql_hydra.config.composer import Composer
from pql_hydra.config.resolve import resolve

if TYPE_CHECKING:  # Isaac Gym must be imported before torch, which `resolve` sees to
    from pql_hydra.training.trainer import Trainer

#: Each mode is the one before it with this key changed.
MODES = {
    "eager": None,
    "compiled": ("compile", "true"),
    "captured": ("cuda_graphs", "true"),
    "concurrent": ("topology", "pql"),
}
EAGER = {"compile": "false", "cuda_graphs": "false", "topology": "serial"}
TICKS, EVALUATION_STEPS = 10, 5


class Trial(NamedTuple):
    """What came of a few ticks. One that failed has only `error`."""

    error: str = ""
    simulator: str = ""
    compiled: bool = False
    capture_failures: Sequence[str] = ()
    warnings: Sequence[str] = ()
    digest: str = ""  # of the weights, the optimisers and an evaluation
    updates: int = 0  # as the optimisers count them
    loss: float = 0.0
    weight_change: float = 0.0  # the distance that the weights have moved
    startup_seconds: float = 0.0
    tick_seconds: float = 0.0


def keys_of(mode: str) -> list[str]:
    changes = list(MODES.values())[: list(MODES).index(mode) + 1]
    keys = {**EAGER, **dict(change for change in changes if change)}
    return [f"{key}={value}" for key, value in keys.items()]


def warm_up(trainer: Trainer) -> float:
    """Ticks until the next tick is an ordinary one. Returns the seconds that compiling and
    capturing took."""
    engine = trainer.engine
    while not engine.needs_preparing:
        engine.tick()
    start = time.perf_counter()
    engine.prepare()
    return time.perf_counter() - start + _seconds_of(trainer, 2)


def run_trial(overrides: Sequence[str], config_dir: str | None = None) -> Trial:
    """In this process, which a fault on the GPU may leave unusable."""
    try:
        with _collected_warnings() as warnings:
            composer = Composer(config_dir)
            config = resolve(composer.request(composer.overrides(overrides)).values)
            from pql_hydra.training.trainer import Trainer

            with contextlib.closing(Trainer(config)) as trainer:
                return _measure(trainer)._replace(warnings=warnings)
    except Exception as error:
        return Trial(error=f"{type(error).__name__}: {error}".strip().splitlines()[0])


def _measure(trainer: Trainer) -> Trial:
    import torch

    from pql_hydra.runtime import capture, streams
    from pql_hydra.training.evaluation import evaluate

    def weights() -> torch.Tensor:
        return torch.cat([x.detach().flatten() for x in trainer.agent.parameters()])

    engine, first, config = trainer.engine, weights(), trainer.config
    startup_seconds = trainer.compile_seconds + warm_up(trainer)
    tick_seconds = _seconds_of(trainer, TICKS) / TICKS
    digest = hashlib.sha256()
    with engine.paused():
        metrics, state = engine.collect(), trainer.agent.state_dict()
        for tensor in state.values():
            digest.update(tensor.cpu().numpy().tobytes())
        if trainer.eval_env is not None:
            cuda = streams.cuda_of(trainer.eval_env.device)
            keys: dict[str, Any] = {
                "max_steps": EVALUATION_STEPS,
                "cuda_graphs": config.cuda_graphs,
            }
            result = evaluate(trainer.agent, trainer.eval_env, config.seed, cuda=cuda, **keys)
            digest.update(repr(result).encode())
        return Trial(
            simulator=trainer.backend.describe(),
            compiled=engine.compiled,
            capture_failures=list(dict.fromkeys(capture.failures.values())),
            digest=digest.hexdigest(),
            updates=sum(int(x) for name, x in state.items() if name.endswith("optimizer.step0")),
            loss=metrics.get("value/loss", metrics.get("policy/loss", 0.0)),
            weight_change=float((weights() - first).norm()),
            startup_seconds=startup_seconds,
            tick_seconds=tick_seconds,
        )


def _seconds_of(trainer: Trainer, ticks: int) -> float:
    with trainer.engine.paused():
        start = time.perf_counter()
    for _ in range(ticks):
        trainer.engine.tick()
    with trainer.engine.paused():
        return time.perf_counter() - start


@contextlib.contextmanager
def _collected_warnings() -> Iterator[list[str]]:
    messages: list[str] = []

    class Collector(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            messages.append(record.getMessage())

    logger, handler = logging.getLogger("pql_hydra"), Collector(logging.WARNING)
    logger.addHandler(handler)
    try:
        yield messages
    finally:
        logger.removeHandler(handler)
