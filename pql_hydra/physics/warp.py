"""MuJoCo Warp: the same models on a GPU. It also runs, slowly, on a CPU."""

from __future__ import annotations

import contextlib
import logging
import sys
import time
from typing import Any, Callable, Iterator, Sequence

import mujoco_warp as mjw
import torch
import warp as wp
from torch import Tensor

from pql_hydra.errors import InputError, TrainingError
from pql_hydra.physics import bodies
from pql_hydra.physics.base import INERTIAL, MujocoEngine
from pql_hydra.physics.speed_limits import SpeedLimits
from pql_hydra.physics.warp_kernels import slow_down
from pql_hydra.runtime.capture import outside_capture, report_failure

log = logging.getLogger(__name__)
STATE = (
    "time",
    "qpos",
    "qvel",
    "act",
    "ctrl",
    "qacc_warmstart",
    "sensordata",
    "qfrc_applied",
    "xfrc_applied",
    "mocap_pos",
    "mocap_quat",
    "eq_active",
)
# What `set_const` works out from masses. Unless each environment has its own, all write to one.
DERIVED = (
    "body_subtreemass",
    "body_invweight0",
    "dof_invweight0",
    "tendon_invweight0",
    "actuator_acc0",
)
_FLAG = mjw.OverflowType
OVERFLOWS = {
    "sim.max_constraints": int(_FLAG.NEFC | _FLAG.NJMAX_NNZ),
    "sim.max_contacts": int(_FLAG.BROADPHASE | _FLAG.NARROWPHASE | _FLAG.CCD),
}
# A solver that used all its iterations is no fault, and an exploded environment is dropped.
HARMLESS = int(_FLAG.ITERATIONS | _FLAG.LS_ITERATIONS | _FLAG.BADQACC)
# Warp loses contacts of one pair of geoms for one step, and goes on. No key sizes these buffers.
DROPS_CONTACTS = int(_FLAG.HFIELD | _FLAG.EPA_HORIZON)


class WarpPhysics(MujocoEngine):
    """The tensors are views of Warp's arrays. Kernels run on torch's current stream."""

    def __init__(
        self,
        mjcf: Any,
        num_envs: int,
        substeps: int,
        device: torch.device,
        max_contacts: int,
        max_constraints: int,
        varied: Sequence[str] = (),
        cuda_graphs: bool = True,
    ) -> None:
        super().__init__(mjcf, num_envs, substeps, varied)
        model, self.device = self.model, device
        self._limits = {"sim.max_contacts": max_contacts, "sim.max_constraints": max_constraints}
        self._streams: dict[int, Any] = {}
        self._graphs: dict[str, Any] = {}
        self._held: list[Any] = []  # the first arguments of `slow_down`
        wp.config.log_level = wp.LOG_WARNING
        wp.init()
        own = [*varied, *(DERIVED if set(varied) & set(INERTIAL) else ())]
        with self._scope():
            try:
                self._model = mjw.put_model(model, dict.fromkeys(own, num_envs))
            except NotImplementedError as error:
                raise InputError(
                    f"sim=warp cannot run this model ({error}). Use sim=mujoco."
                ) from None
            self._model.opt.warn_overflow = 0  # `check` raises instead
            self._data = mjw.make_data(model, num_envs, nconmax=max_contacts, njmax=max_constraints)
        self._varied = {field: wp.to_torch(getattr(self._model, field)) for field in varied}
        self._state = {
            name: wp.to_torch(getattr(self._data, name))
            for name in STATE
            if getattr(self._data, name).size
        }
        self.qpos, self.qvel = self._state["qpos"], self._state["qvel"]
        self.sensordata = self._state.get("sensordata", self.qpos.new_zeros(num_envs, 0))
        self.mocap_pos = self._state.get("mocap_pos", self.qpos.new_zeros(num_envs, 0, 3))
        self.mocap_quat = self._state.get("mocap_quat", self.qpos.new_zeros(num_envs, 0, 4))
        self.failed = torch.zeros(num_envs, dtype=torch.bool, device=device)
        self._flags = wp.to_torch(self._data.overflow)
        self._flags_seen = torch.zeros_like(self._flags)  # a reset clears Warp's own
        #: Environment steps in which Warp dropped a contact, and all of them.
        self.steps_with_drops = torch.zeros((), dtype=torch.int64, device=device)
        self.steps = torch.zeros_like(self.steps_with_drops)
        self._drops_reported = 0
        self._mask = torch.zeros_like(self.failed)
        self._warp_mask = wp.from_torch(self._mask)
        self._senses_state = not self.force_columns.all()
        self._force_columns = torch.from_numpy(self.force_columns).to(device)
        self._captures = cuda_graphs and device.type == "cuda"
        print(
            f"Preparing MuJoCo Warp for {num_envs:,} environments. A new model can take minutes.",
            file=sys.stderr,
        )
        self.compile_seconds = 0.0
        self._warm_up(self._step, *([self._sense] if self._senses_state else []), self._clear)

    def step(self, ctrl: Tensor) -> None:
        if "ctrl" in self._state:
            self._state["ctrl"].copy_(ctrl)
        self._launch(self._step)
        self._refresh_bodies()
        self._flags_seen |= self._flags
        self.steps += self.num_envs
        self.steps_with_drops += ((self._flags & DROPS_CONTACTS) != 0).sum()
        self._flags &= ~DROPS_CONTACTS  # or they would count again until a reset
        torch.ne(self._flags & int(_FLAG.BADQACC), 0, out=self.failed)

    def hold_speeds(self, joints: Any, limits: Any) -> None:
        held = SpeedLimits.of(self.model, joints, limits)
        with self._scope():
            self._held = [
                wp.array(held.angle_at, dtype=int),
                wp.array(held.speed_at, dtype=int),
                wp.array(held.limits, dtype=float),
                wp.array(held.base_inertia_at, dtype=int),
                wp.array(held.coupling_at, dtype=int),
                float(self.model.opt.timestep),
            ]
        self._warm_up(self._step, self._clear)

    def limit_speed(self, columns: slice, limit: float) -> None:
        self.qvel[:, columns].clamp_(-limit, limit)

    def reset(self, mask: Tensor, qpos: Tensor, qvel: Tensor) -> None:
        self._mask.copy_(mask)
        readings, rows = self.sensordata.clone(), mask[:, None]
        mocap = [(x, x.clone()) for x in (self.mocap_pos, self.mocap_quat) if x.numel()]
        self._launch(self._clear)
        for live, kept in mocap:
            live.copy_(kept)
        self.qpos.copy_(torch.where(rows, qpos, self.qpos))
        self.qvel.copy_(torch.where(rows, qvel, self.qvel))
        if self._senses_state:
            self._launch(self._sense)
        self._refresh_bodies(mask)
        fresh = self.sensordata.masked_fill(self._force_columns, 0.0)
        self.sensordata.copy_(torch.where(rows, fresh, readings))

    def check(self) -> None:
        for key, bits in OVERFLOWS.items():
            if (self._flags_seen & bits).any():
                raise TrainingError(
                    f"MuJoCo Warp overflowed {key}={self._limits[key]}, so the physics is wrong. "
                    f"Raise {key}."
                )
        for flag in _FLAG:  # buffers that no key of ours sizes, such as a contact sensor's
            fatal = int(flag) & ~HARMLESS & ~DROPS_CONTACTS
            if flag is not _FLAG.ALL and (self._flags_seen & fatal).any():
                raise TrainingError(
                    f"MuJoCo Warp overflowed its {flag.name} buffer, so the physics is wrong. "
                    "Simplify the model there, or use sim=mujoco."
                )
        drops = int(self.steps_with_drops)
        if drops > 10 * self._drops_reported:
            self._drops_reported = drops
            log.warning(
                "MuJoCo Warp has dropped contacts of a height field or a convex shape in %s of %s "
                "environment steps so far.",
                f"{drops:,}",
                f"{int(self.steps):,}",
            )

    def state_dict(self) -> dict[str, Tensor]:
        return {**self._state, **self._optional_state()}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self._load_optional_state(state)
        for name, value in state.items():
            if name in self._state:  # the others are fields of the model
                self._state[name].copy_(value)

    def _body_fields(self) -> dict[str, Tensor]:
        self._senses_state = True
        self._warm_up(self._sense)
        return {name: wp.to_torch(getattr(self._data, name)) for name in bodies.FIELDS}

    def _derive_constants(self) -> None:
        with self._scope():
            mjw.set_const(self._model, self._data)

    def _step(self) -> None:
        for _ in range(self.substeps):
            mjw.step(self._model, self._data)
            if self._held:
                inputs = [*self._held, self._data.M, self._data.qpos, self._data.qvel]
                wp.launch(slow_down, self.num_envs, inputs)

    def _clear(self) -> None:
        mjw.reset_data(self._model, self._data, self._warp_mask)

    def _sense(self) -> None:
        mjw.step1(self._model, self._data)  # positions, velocities and their sensors

    def _warm_up(self, *jobs: Callable[[], None]) -> None:
        """Load each job's kernels, and perhaps capture it."""
        start = time.perf_counter()
        self._mask.fill_(True)
        with self._scope():
            for work in jobs:
                work()
                if self._captures:
                    self._capture(work)
            wp.synchronize_device()
        self.compile_seconds += time.perf_counter() - start

    def _capture(self, work: Callable[[], None]) -> None:
        """Without a graph, `_launch` runs the kernels one by one."""
        self._graphs.pop(work.__name__, None)
        try:
            with wp.ScopedCapture() as capture:
                work()
            wp.capture_launch(capture.graph)  # Warp builds it only now, which can fail too
        except Exception as error:
            report_failure(f"Warp{work.__name__}", error)
        else:
            self._graphs[work.__name__] = capture.graph

    def _launch(self, work: Callable[[], None]) -> None:
        graph = self._graphs.get(work.__name__)

        def launch() -> None:
            with self._scope():
                if graph is None:
                    work()
                else:
                    wp.capture_launch(graph)

        outside_capture(launch)  # one graph cannot be launched into another's capture

    @contextlib.contextmanager
    def _scope(self) -> Iterator[None]:
        if self.device.type != "cuda":
            with wp.ScopedDevice("cpu"):
                yield
            return
        current = torch.cuda.current_stream(self.device)
        if current.cuda_stream not in self._streams:
            # The default stream cannot be captured. Warp's own is ordered with it by CUDA.
            default = current == torch.cuda.default_stream(self.device)
            stream = wp.get_stream(str(self.device)) if default else wp.stream_from_torch(current)
            self._streams[current.cuda_stream] = stream
        with wp.ScopedStream(self._streams[current.cuda_stream], sync_enter=False):
            yield
