"""What a task is: the classes that users derive their own from."""

from __future__ import annotations

from pathlib import Path
from typing import Any, ClassVar, Mapping, NamedTuple, Protocol, Sequence

import torch
from torch import Tensor


class Outcome(NamedTuple):
    reward: Tensor  # [N]
    terminated: Tensor  # [N] bool
    info: Mapping[str, Tensor] = {}  # [N] each: logged as task/NAME and task/final_NAME


class Physics(Protocol):
    """N worlds of one MuJoCo model. Tensors are float32, and are updated in place. What a task
    writes to `qpos`, `qvel` or a mocap tensor takes effect at the next step."""

    model: Any  # mujoco.MjModel
    num_envs: int
    device: torch.device
    qpos: Tensor  # [N, nq]
    qvel: Tensor  # [N, nv]
    mocap_pos: Tensor  # [N, nmocap, 3]
    mocap_quat: Tensor  # [N, nmocap, 4]
    #: [N, nsensordata], one substep behind qpos. Force and acceleration sensors read zero
    #: after a reset.
    sensordata: Tensor
    failed: Tensor  # [N] bool: the engine gave up on this world in the last step

    def step(self, ctrl: Tensor) -> None: ...

    def limit_speed(self, columns: slice, limit: float) -> None:
        """Clamp these columns of `qvel` to ±limit."""

    def reset(self, mask: Tensor, qpos: Tensor, qvel: Tensor) -> None:
        """Give the worlds in `mask` these rows, and clear all else but their mocap bodies."""

    def check_model(self) -> None:
        """Raise InputError if the task has written to `model`."""

    def check(self) -> None:
        """Raise TrainingError if the engine ran out of room. May wait for the device."""

    def state_dict(self) -> dict[str, Tensor]: ...

    def load_state_dict(self, state: dict[str, Tensor]) -> None: ...


class Task:
    """N worlds in pure torch. Time limits, resets and exploding worlds are handled outside.

    Keep all state in tensor attributes, which checkpoints save, and draw with `uniform`.
    """

    max_episode_steps: int
    action_low: Sequence[float]
    action_high: Sequence[float]
    #: Methods to compile, which use only torch and draw nothing. Naming any also says that a step
    #: depends on no Python value that changes, and so may be captured. It is not inherited.
    pure_methods: ClassVar[tuple[str, ...]] = ()

    def __init__(self, num_envs: int, device: torch.device) -> None:
        self.num_envs, self.device = num_envs, device
        self.generator = torch.Generator(device)

    def uniform(self, low: float, high: float, *shape: int) -> Tensor:
        """[N, *shape] from the task's own generator."""
        values = torch.empty(self.num_envs, *shape, device=self.device)
        return values.uniform_(low, high, generator=self.generator)

    def reset(self, mask: Tensor) -> None:
        """Start the worlds in `mask` ([N] bool) anew."""
        raise NotImplementedError

    def step(self, action: Tensor) -> Outcome:
        """Apply `action`, [N, action_dim] in the task's own units."""
        raise NotImplementedError

    def observe(self) -> Tensor | Mapping[str, Tensor]:
        """[N, obs_dim], or named terms of [N, width] each."""
        raise NotImplementedError

    def privileged(self) -> Tensor | Mapping[str, Tensor] | None:
        """What the critics see besides, in either form."""
        return None

    def sketch(self) -> list[tuple[float, float, float, float]]:
        """For video: world 0 as bars (x0, y0, x1, y1) in metres, with y up. The view is 4 m
        wide, and centred on the start of the first bar."""
        raise NotImplementedError


class MujocoTask(Task):
    """A task on an MJCF model, for `sim=mujoco` and `sim=warp` alike. Actions are the model's
    controls, bounded by each actuator's `ctrlrange`."""

    mjcf: ClassVar[Path | str]
    substeps: ClassVar[int] = 1

    def __init__(self, physics: Physics) -> None:
        super().__init__(physics.num_envs, physics.device)
        self.physics = physics
        model = physics.model
        self.dt = float(model.opt.timestep) * self.substeps
        limits = list(zip(model.actuator_ctrllimited, model.actuator_ctrlrange.tolist()))
        self.action_low = [low if limited else -torch.inf for limited, (low, _) in limits]
        self.action_high = [high if limited else torch.inf for limited, (_, high) in limits]

    def tensor(self, values: Any) -> Tensor:
        """A float32 copy of `values`, such as a field of the model, on the task's device."""
        return torch.tensor(values, dtype=torch.float32, device=self.device)

    def sensor(self, name: str) -> Tensor:
        """[N, dim]: the readings of one of the model's sensors."""
        sensor = self.physics.model.sensor(name)
        return self.physics.sensordata[:, sensor.adr[0] : sensor.adr[0] + sensor.dim[0]]
