"""IsaacGymEnvs 1.5.1 on Isaac Gym Preview 4. Tested against a fake only.

A VecTask reports an end together with the true last observation, and resets that environment
inside its next step. That step links two episodes, so it is marked as not valid.
"""

from __future__ import annotations

import contextlib
import importlib
import math
from typing import Any, Iterator, Mapping

import torch
from torch import Tensor

from pql_hydra.core.env import Env, Step, zero_where
from pql_hydra.core.spec import EnvSpec
from pql_hydra.envs.explosions import exploded
from pql_hydra.envs.global_random import seed_globals
from pql_hydra.envs.gymtorch_lock import wait_for_other_builds
from pql_hydra.envs.isaacgym_config import upstream_config
from pql_hydra.envs.settings import TaskSettings

# These reset inside the step that reports the end, so the last observation is lost.
SAME_STEP_RESET = ("AnymalTerrain",)


class ResumedGym:
    """Isaac Gym's API, with its count of frames going on from where the run stopped. Scheduled
    randomisation and Trifinger's reaching reward go by that count."""

    def __init__(self, gym: Any, earlier_frames: int) -> None:
        self._gym, self._earlier_frames = gym, earlier_frames

    def get_frame_count(self, sim: Any) -> int:
        return self._earlier_frames + self._gym.get_frame_count(sim)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._gym, name)


class IsaacGymEnv(Env):
    def __init__(
        self, task: TaskSettings, num_envs: int, device: str, evaluating: bool = False
    ) -> None:
        self.num_envs, self.device, self.value_limit = num_envs, device, task.value_limit
        self.evaluating = evaluating
        cfg = upstream_config(str(task.id), task.kwargs, num_envs, device, evaluating)
        wait_for_other_builds()
        constructor = importlib.import_module("isaacgymenvs.tasks").isaacgym_task_map[cfg["name"]]
        # Terrain and objects are drawn next. The CPU's generator has the run's seed, but CUDA's
        # has not if nothing in this process has used CUDA yet.
        _seed_globals(torch.initial_seed())
        # Not through isaacgymenvs.make, which would take `task` from the calling Hydra app.
        self.task = constructor(
            cfg=cfg,
            rl_device=device,
            sim_device=device,
            graphics_device_id=-1,
            headless=True,
            virtual_screen_capture=False,
            force_render=False,
        )
        self.late_reset = cfg["name"] not in SAME_STEP_RESET
        actions, states = self.task.num_actions, self.task.num_states
        self.spec = EnvSpec(self.task.num_obs, (-1.0,) * actions, (1.0,) * actions, states)
        # The task's clock runs out after at least this many valid steps.
        self._clock_steps = int(self.task.max_episode_length) - 2
        # A hand with a limit on its goals restarts that clock at each one.
        goals = max(1, cfg["env"].get("maxConsecutiveSuccesses", 0))
        self.max_episode_steps = self._clock_steps * goals
        self._resetting = torch.zeros(num_envs, dtype=torch.bool, device=self.device)
        self._info_keys: list[str] | None = None
        self._saved_levels: list[int] = []

    def reset(self, seed: int, stagger: bool = False) -> Tensor:
        _seed_globals(seed)
        if self.evaluating:
            self._hold_curriculum()
        # VecTask.reset() resets nothing, and reset_done() raises on the hands.
        zeros = torch.zeros(self.num_envs, self.spec.action_dim, device=self.device)
        self.task.reset_buf.fill_(1)
        if not self.late_reset:  # such a task recomputes reset_buf before it resets
            self.task.progress_buf.fill_(int(self.task.max_episode_length))
        with self._on_saved_levels():
            obs, _, done, _ = self.task.step(zeros)
        self._resetting = done.bool() & self.late_reset
        if stagger:
            self.task.progress_buf.random_(max(1, self._clock_steps))
        self._previous = self._rows(obs).nan_to_num(0.0, 0.0, 0.0)
        return self._previous

    def step(self, action: Tensor) -> Step:
        # A task that resets at once has forgotten its age by the time that it sets `time_outs`.
        at_limit = (self.task.progress_buf >= self._clock_steps).to(self.device)
        raw, reward, done, extras = self.task.step(action)
        # Every tensor below is new: the task reuses its reward and done buffers.
        obs, done = self._rows(raw), done != 0
        bad = exploded(self.value_limit, self.spec.policy_obs(obs), obs, reward)
        self.task.reset_buf.masked_fill_(bad.to(self.task.reset_buf.device), 1)
        valid = ~self._resetting & ~bad
        timed_out = done & (extras["time_outs"] != 0 if self.late_reset else at_limit)
        # The boundary names what exploded in `next_obs` or the reward, and then zeroes those.
        obs, next_obs = zero_where(bad, obs), obs
        if self.late_reset:
            self._resetting = done | bad
        else:  # a time-out bootstraps from the last observation that there is
            next_obs = torch.where((done & ~bad)[:, None], self._previous, next_obs)
            self._resetting = bad
        if self._info_keys is None:
            self._info_keys = [key for key, value in extras.items() if self._loggable(key, value)]
        info = {
            key: zero_where(bad, extras[key].to(self.device).float().expand(self.num_envs))
            for key in self._info_keys
        }
        self._previous = obs
        terminated, truncated = done & ~timed_out & valid, timed_out & valid
        return Step(obs, next_obs, reward.clone(), terminated, truncated, valid, bad, info)

    def lasting_state(self) -> dict[str, Any]:
        state: dict[str, Any] = {"task": self.task.get_env_state()}  # AllegroKuka's tolerance
        if hasattr(self.task, "terrain_origins"):  # AnymalTerrain, unless it is on a plane
            state["terrain_levels"] = self._saved_levels or self.task.terrain_levels.tolist()
        return state

    def load_lasting_state(self, state: dict[str, Any], steps: int) -> None:
        self.task.set_env_state(state.get("task"))
        self._saved_levels = state.get("terrain_levels", [])
        frames = steps // self.num_envs * self.task.control_freq_inv
        self.task.gym = ResumedGym(self.task.gym, frames)

    @contextlib.contextmanager
    def _on_saved_levels(self) -> Iterator[None]:
        """Around the first reset of a resumed run."""
        if not self._saved_levels:
            yield
            return
        task, curriculum = self.task, self.task.curriculum
        task.terrain_levels[:] = torch.tensor(self._saved_levels)
        task.env_origins[:] = task.terrain_origins[task.terrain_levels, task.terrain_types]
        task.curriculum = False  # or the way to the new origin would count as walked
        yield
        task.curriculum, self._saved_levels = curriculum, []

    def _hold_curriculum(self) -> None:
        """So that no evaluation depends on those before it."""
        if hasattr(self.task, "terrain_levels"):  # AnymalTerrain
            self.task.curriculum = False
            self.task.common_step_counter = 0  # which times its pushes
        if hasattr(self.task, "tolerance_curriculum_interval"):  # the AllegroKuka tasks
            self.task.tolerance_curriculum_interval = math.inf

    def _rows(self, obs: Mapping[str, Tensor]) -> Tensor:
        return torch.cat([obs["obs"], *([obs["states"]] if self.spec.privileged_dim else [])], 1)

    def _loggable(self, key: str, value: Any) -> bool:
        shapes = ((), (self.num_envs,))
        return key != "time_outs" and isinstance(value, Tensor) and tuple(value.shape) in shapes


def _seed_globals(seed: int) -> None:
    """IsaacGymEnvs ignores its `seed` argument, and draws from the global generators."""
    seed_globals(seed)
    torch.cuda.manual_seed_all(seed)
