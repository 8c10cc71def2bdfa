"""What a task is: the classes that users derive their own from."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any, ClassVar, Mapping, NamedTuple, Protocol, Sequence

import torch
from torch import Tensor

from pql_hydra.physics.bodies import Bodies
from pql_hydra.tasks.revision import revision


class Outcome(NamedTuple):
    reward: Tensor  # [N]
    terminated: Tensor  # [N] bool
    #: [N] each, or one number for all: logged as task/NAME and task/final_NAME.
    info: Mapping[str, Tensor | float] = {}


@dataclass
class RunInfo:
    """What a task is told about the run."""

    steps: Tensor  # int64, on the task's device: the run's transitions so far
    evaluating: bool = False
    randomize: bool = True
    other_envs: int = 0  # in the run's other processes, whose transitions count too


class Scene(NamedTuple):
    """What the physics is built from."""

    model: Any  # the path of an MJCF file, or a mujoco.MjSpec
    substeps: int
    varied: tuple[str, ...] = ()  # the model's fields that `Physics.vary` may set
    drawn: Any = None  # the model for video, if it has more to see


class Physics(Protocol):
    """N environments of one MuJoCo model. Tensors are float32, and are updated in place. What a
    task writes to `qpos`, `qvel` or a mocap tensor takes effect at the next step."""

    model: Any  # mujoco.MjModel
    source: Any  # the path or the MjSpec to draw it from
    substeps: int
    num_envs: int
    device: torch.device
    qpos: Tensor  # [N, nq]
    qvel: Tensor  # [N, nv]
    mocap_pos: Tensor  # [N, nmocap, 3]
    mocap_quat: Tensor  # [N, nmocap, 4]
    #: [N, nsensordata], one substep behind qpos. Force and acceleration sensors read zero
    #: after a reset.
    sensordata: Tensor
    failed: Tensor  # [N] bool: the engine gave up on this environment in the last step

    def step(self, ctrl: Tensor) -> None: ...

    def limit_speed(self, columns: slice, limit: float) -> None:
        """Clamp these columns of `qvel` to ±limit."""

    def hold_speeds(self, joints: Any, limits: Any) -> None:
        """From now on, keep these hinges and slides within ±limits in every substep."""

    def watch_bodies(self) -> Bodies:
        """From now on, keep every body's pose and velocity up to date. Not for a step."""

    def reset(self, mask: Tensor, qpos: Tensor, qvel: Tensor) -> None:
        """Give the environments in `mask` these rows, and clear all else but mocap bodies."""

    def vary(self, field: str, values: Tensor) -> None:
        """Set a field of the model for each environment, from [N, ...]. Not for a step."""

    def varied(self, field: str) -> Tensor:
        """A copy of each environment's values of such a field."""

    def check_model(self) -> None:
        """Raise InputError if the task has written to `model`."""

    def check(self) -> None:
        """Raise TrainingError if a contact or constraint buffer overflowed. May wait for the
        device."""

    def state_dict(self) -> dict[str, Tensor]: ...

    def load_state_dict(self, state: dict[str, Tensor]) -> None: ...


class Task:
    """N environments in pure torch. Time limits, resets and explosions are handled outside.

    Keep all state in tensor attributes, which checkpoints save, and draw with `uniform`.
    """

    max_episode_steps: int
    action_low: Sequence[float]
    action_high: Sequence[float]
    #: The terms of `observe` and `privileged` that the networks get as they are.
    unnormalized_terms: Sequence[str] = ()
    #: Methods to compile, which use only torch and draw nothing. Naming any also says that a step
    #: depends on no Python value that changes, and so may be captured. It is not inherited.
    pure_methods: ClassVar[tuple[str, ...]] = ()

    def __init__(self, num_envs: int, device: torch.device) -> None:
        self.num_envs, self.device = num_envs, device
        self.revision = revision()
        self.generator = torch.Generator(device)
        self.run_info = RunInfo(torch.zeros((), dtype=torch.int64, device=device))

    @classmethod
    def located_kwargs(cls, kwargs: dict[str, Any]) -> dict[str, Any]:
        """`task.kwargs` as a run saves them, so with paths that hold from any folder."""
        return kwargs

    def state_owners(self) -> dict[str, Any]:
        """The objects that hold more of the task's state. Each lists it in `state_names`."""
        return {}

    def uniform(self, low: float, high: float, *shape: int) -> Tensor:
        """[N, *shape] from the task's own generator."""
        values = torch.empty(self.num_envs, *shape, device=self.device)
        return values.uniform_(low, high, generator=self.generator)

    def reset(self, mask: Tensor) -> None:
        """Start the environments in `mask` ([N] bool) anew."""
        raise NotImplementedError

    def reset_all_envs(self) -> None:
        """Start all environments, at the start of a run or an evaluation. No episode has ended."""
        self.reset(torch.ones(self.num_envs, dtype=torch.bool, device=self.device))

    def step(self, action: Tensor) -> Outcome:
        """Apply `action`, [N, action_dim] in the task's own units."""
        raise NotImplementedError

    def observe(self) -> Tensor | Mapping[str, Tensor]:
        """[N, obs_dim], or named terms of [N, ...] each."""
        raise NotImplementedError

    def privileged(self) -> Tensor | Mapping[str, Tensor] | None:
        """What the critics see besides, in either form."""
        return None

    def reached_time_limit(self) -> Tensor | None:
        """[N] bool: the episodes that time out in this step, before `max_episode_steps`."""
        return None

    def goal_outcome(self, achieved: Tensor, desired: Tensor) -> Outcome:
        """For `algo.hindsight`: the part of a step's reward that its goal gives, and whether the
        goal ends the episode. The arguments are any number of rows of the observations
        `achieved_goal` and `desired_goal`. It is compiled, and may read only constants besides."""
        raise NotImplementedError

    def deployment_facts(self) -> dict[str, Any]:
        """Plain values for the exported file's metadata."""
        dt = getattr(self, "dt", None)
        return {"control_dt": dt} if isinstance(dt, Real) else {}

    def sketch(self) -> list[tuple[float, float, float, float]]:
        """For video: environment 0 as bars (x0, y0, x1, y1) in metres, with y up. The view is
        4 m wide, and centred on the start of the first bar."""
        raise NotImplementedError


class MujocoTask(Task):
    """A task on an MJCF model, for `sim=mujoco` and `sim=warp` alike. Actions are the model's
    controls, bounded by each actuator's `ctrlrange`."""

    mjcf: ClassVar[Path | str]
    substeps: ClassVar[int] = 1
    varied_fields: ClassVar[tuple[str, ...]] = ()
    #: The key of `task.kwargs` that names the model, in place of `mjcf`.
    model_key: ClassVar[str] = ""
    #: And the one that names clips, of which a run keeps a copy too.
    motion_key: ClassVar[str] = ""

    @classmethod
    def build_scene(cls, **kwargs: Any) -> Scene:
        """Is given `task.kwargs`, before the task is made."""
        return Scene(cls.mjcf, cls.substeps, cls.varied_fields)

    def __init__(self, physics: Physics) -> None:
        super().__init__(physics.num_envs, physics.device)
        self.physics = physics
        model = physics.model
        self.dt = float(model.opt.timestep) * physics.substeps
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

    def sensor_columns(self, prefix: str) -> slice:
        """The columns of `sensordata` from the first to the last sensor whose name starts so."""
        model = self.physics.model
        ids = [i for i in range(model.nsensor) if model.sensor(i).name.startswith(prefix)]
        end = model.sensor_adr[ids[-1]] + model.sensor_dim[ids[-1]]
        return slice(int(model.sensor_adr[ids[0]]), int(end))

    def deployment_facts(self) -> dict[str, Any]:
        model, facts = self.physics.model, super().deployment_facts()
        if len(self.action_low) == model.nu and not model.actuator_trntype.any():  # all joints
            facts["joint_names"] = [model.joint(i).name for i in model.actuator_trnid[:, 0]]
        return facts

    def video_arrows(self) -> list[tuple[Tensor, Tensor, Sequence[float]]]:
        """For video: the start, the end and the RGBA colour of each arrow in environment 0."""
        return []

    def video_reference(self) -> Tensor | None:
        """For video: the `qpos` that environment 0 should have, to draw beside it."""
        return None
