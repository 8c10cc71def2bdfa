"""MuJoCo on a pool of CPU threads."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Sequence

import mujoco
import numpy as np
import torch
from mujoco.batch import Batch, SimulationError
from torch import Tensor

from pql_hydra.errors import TrainingError
from pql_hydra.physics import bodies
from pql_hydra.physics.base import WRITABLE, MujocoEngine
from pql_hydra.physics.speed_limits import BASE, SpeedLimits

_FULL = [int(mujoco.mjtWarning.mjWARN_CONTACTFULL), int(mujoco.mjtWarning.mjWARN_CNSTRFULL)]


def _lower_priority() -> None:
    """Lower the priority of this thread and those that it starts. A learner cannot be spread over
    cores, so a tick ends sooner if physics takes what the learners leave."""
    if sys.platform == "linux":  # elsewhere it would apply to the entire process
        os.nice(5)


@functools.lru_cache(maxsize=None)
def _timer_callback() -> ctypes.c_void_p:
    return ctypes.c_void_p.in_dll(ctypes.CDLL(mujoco._functions.__file__), "mjcb_time")


def _stop_profiling() -> None:
    """MuJoCo's bindings give it a clock, which it reads around each stage of a step. That is an
    eighth of Ant's physics, and `set_mjcb_time(None)` only puts the same clock back."""
    if sys.platform == "linux" and mujoco.get_mjcb_time() is None:  # or it is the user's own
        _timer_callback().value = None


class MujocoPhysics(MujocoEngine):
    def __init__(
        self, mjcf: Any, num_envs: int, substeps: int, threads: int, varied: Sequence[str] = ()
    ) -> None:
        super().__init__(mjcf, num_envs, substeps, varied)
        model, self.device = self.model, torch.device("cpu")
        with ThreadPoolExecutor(1, initializer=_lower_priority) as parent:
            self.batch = parent.submit(Batch, model, num_envs, min(threads, num_envs)).result()
        self._live = {name: self.batch.bind(name) for name in (*WRITABLE, "sensordata", "ctrl")}
        self._varied = {field: torch.from_numpy(self.batch.expand(field)) for field in varied}
        self._overflowed = False
        self._held: SpeedLimits | None = None
        self.failure = ""  # the name of the latest warning or error
        for name in WRITABLE:
            setattr(self, name, torch.tensor(self._live[name], dtype=torch.float32))
        self.sensordata = torch.zeros(num_envs, model.nsensordata)
        self.failed = torch.zeros(num_envs, dtype=torch.bool)

    def step(self, ctrl: Tensor) -> None:
        _stop_profiling()
        self._take_writes(WRITABLE)
        self._live["ctrl"][:] = ctrl.numpy()
        self.failed.numpy()[:] = False
        if self._held:
            for _ in range(self.substeps):
                self._advance(1)
                self._slow_down(self._held)
        else:
            self._advance(self.substeps)
        self._refresh_bodies()
        with np.errstate(over="ignore"):  # an exploding environment may not fit in float32
            for name in ("qpos", "qvel", "sensordata"):
                getattr(self, name).numpy()[:] = self._live[name]

    def _advance(self, substeps: int) -> None:
        with contextlib.suppress(SimulationError):  # `status` says which environments
            self.batch.step(nstep=substeps)
        counts = self.batch.warning[:, :, 1]
        failed = counts.any(1) | (self.batch.status != 0)
        if failed.any():
            self.failed.numpy()[failed] = True
            self._overflowed |= bool(counts[:, _FULL].any())
            kinds = np.flatnonzero(counts.any(0)).tolist()
            self.failure = ", ".join(mujoco.mjtWarning(kind).name for kind in kinds) or "an error"

    def hold_speeds(self, joints: Any, limits: Any) -> None:
        self._held = SpeedLimits.of(self.model, joints, limits)
        self._live["M"] = self.batch.bind("M")

    def _slow_down(self, held: SpeedLimits) -> None:
        qpos, qvel = self._live["qpos"], self._live["qvel"]
        too_fast = (abs(qvel[:, held.speed_at]) > held.limits).any(1)
        ids = np.flatnonzero(too_fast & ~self.failed.numpy())
        speeds = qvel[ids][:, held.speed_at]
        excess = speeds - speeds.clip(-held.limits, held.limits)
        change = np.zeros((len(ids), self.model.nv))
        change[:, held.speed_at] = -excess
        if held.coupling_at.size:
            inertia = self._live["M"][ids]
            momentum = np.einsum("nj,njb->nb", excess, inertia[:, held.coupling_at])
            base_inertia = inertia[:, held.base_inertia_at]
            change[:, :BASE] = np.linalg.solve(base_inertia, momentum[..., None])[..., 0]
        qvel[ids] += change
        for env, row in zip(ids, change):
            mujoco.mj_integratePos(self.model, qpos[env], row, self.model.opt.timestep)

    def limit_speed(self, columns: slice, limit: float) -> None:
        for qvel in (self._live["qvel"][:, columns], self.qvel.numpy()[:, columns]):
            qvel.clip(-limit, limit, out=qvel)

    def reset(self, mask: Tensor, qpos: Tensor, qvel: Tensor) -> None:
        ids = np.flatnonzero(mask.numpy())
        if not len(ids):
            return
        self.batch.reset(ids, stage=mujoco.mjtStage.mjSTAGE_NONE.value)
        for name, rows in (("qpos", qpos.numpy()[ids]), ("qvel", qvel.numpy()[ids])):
            self._live[name][ids] = getattr(self, name).numpy()[ids] = rows
        self._take_writes(WRITABLE[2:])  # mocap bodies stay where the task has put them
        if self._bodies is not None or not self.force_columns.all():
            self.batch.forward(ids, stage=mujoco.mjtStage.mjSTAGE_VEL.value)
        self._refresh_bodies(mask)
        self.sensordata.numpy()[ids] = np.where(
            self.force_columns, 0, self._live["sensordata"][ids]
        )

    def check(self) -> None:
        if self._overflowed:
            raise TrainingError(
                'MuJoCo overflowed its contact and constraint buffers. Raise <size memory="..."> '
                "in the task's MJCF."
            )

    def _body_fields(self) -> dict[str, Tensor]:
        fields = {name: self.batch.bind(name) for name in bodies.FIELDS}
        self._take_writes(WRITABLE)
        self.batch.forward(stage=mujoco.mjtStage.mjSTAGE_VEL.value)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # that the arrays are read-only
            return {name: torch.from_numpy(values) for name, values in fields.items()}

    def _derive_constants(self) -> None:
        self.batch.set_const()

    def _take_writes(self, names: Sequence[str]) -> None:
        """Values that the task has left alone keep their float64 digits."""
        with np.errstate(over="ignore"):
            for name in names:
                live, seen = self._live[name], getattr(self, name).numpy()
                np.copyto(live, seen, where=seen != live.astype(np.float32))

    def state_dict(self) -> dict[str, Tensor]:
        self._take_writes(WRITABLE)
        state = torch.from_numpy(self.batch.state.copy())
        return {"state": state, "sensordata": self.sensordata, **self._optional_state()}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self._load_optional_state(state)
        self.batch.state[:] = state["state"].numpy()
        for name in WRITABLE:
            getattr(self, name).numpy()[:] = self._live[name]
        self.sensordata.copy_(state["sensordata"])
