"""Recording the episodes of any policy."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pql_hydra.core.env import Env, Step
from pql_hydra.demos.fit import task_record
from pql_hydra.envs.wrappers import Wrapper
from pql_hydra.errors import InputError
from pql_hydra.storage.episodes import DEMOS_FILE, MAX_BYTES, Episodes


class RecordedEnv(Wrapper):
    """Keeps each environment's first episode after a reset. One that explodes is left out."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self.capturable_with = ()
        self._steps: list[dict[str, Any]] = []
        self._bounds = [torch.tensor(x) for x in (env.spec.action_low, env.spec.action_high)]

    def reset(self, seed: int, stagger: bool = False) -> Tensor:
        obs = self.env.reset(seed, stagger)
        self._obs, self._running = obs.to("cpu", copy=True), torch.ones(self.num_envs).bool()
        self._exploded, self._steps, self._bytes = ~self._running, [], 0
        return obs

    def step(self, action: Tensor) -> Step:
        # As a learner's actions are, so that the one recorded is the one applied.
        applied = torch.as_tensor(action, dtype=torch.float32).cpu().reshape(self.num_envs, -1)
        applied = applied.clamp(*self._bounds)
        result = self.env.step(applied.to(self.device))
        step = result.map(Tensor.cpu)
        kept = self._running & step.valid
        columns = {
            **step._asdict(),
            "obs": self._obs,
            "action": applied,
            "env": torch.arange(len(kept)),
        }
        names = ("env", "obs", "action", "reward", "next_obs", "terminated", "truncated")
        self._steps.append({name: columns[name][kept].numpy() for name in names})
        self._bytes += sum(array.nbytes for array in self._steps[-1].values())
        if self._bytes > MAX_BYTES:
            raise InputError(
                f"The episodes pass the {MAX_BYTES // 2**30} GiB allowed. Record fewer."
            )
        self._exploded |= self._running & step.bad
        self._running &= ~(step.terminated | step.truncated | step.bad)
        self._obs = step.obs.clone()
        return result

    def episodes(self) -> Episodes:
        """One that is still running ends as if by a time-out."""
        arrays = {name: np.concatenate([x[name] for x in self._steps]) for name in self._steps[0]}
        order = np.argsort(arrays["env"], kind="stable")
        order = order[~self._exploded.numpy()[arrays["env"][order]]]
        if not len(order):
            raise InputError("Every episode exploded, so there is none to record.")
        arrays = {name: array[order] for name, array in arrays.items()}
        is_last = np.append(np.diff(arrays["env"]) != 0, True)
        arrays["truncated"] = is_last & ~arrays["terminated"]
        return Episodes.of(arrays, task_record(self.env))


def checked_path(key: str, path: str | Path) -> Path:
    file = Path(path).expanduser()
    if file.suffix.lower() != ".npz" or file.is_dir():
        raise InputError(f"{key}={path}: must be a file that ends in .npz.")
    if file.name == DEMOS_FILE and file.with_name("run.json").exists():
        raise InputError(
            f"{key}={path}: a run keeps its own demonstrations there. Use another name."
        )
    return file


def write(episodes: Episodes, file: Path) -> None:
    try:
        episodes.write(file)
    except OSError as error:
        raise InputError(f"Cannot write {file} ({error.strerror}).") from None
