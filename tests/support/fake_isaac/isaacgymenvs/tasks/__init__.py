"""Counter tasks with VecTask's habits: late resets, reused buffers, one simulator a process,
draws from the global generators, and the build of gymtorch under torch's lock."""

import os
import sys
import time

import torch
from support.toys import counter_length, counter_reward
from torch.utils.file_baton import FileBaton

assert "isaacgym" in sys.modules

if "FAKE_GYMTORCH_LOCK" in os.environ:  # a first build, which is slow
    baton = FileBaton(os.environ["FAKE_GYMTORCH_LOCK"])
    try:
        assert baton.try_acquire()
        time.sleep(300)
    finally:
        baton.release()


class Gym:
    frames = 0

    def simulate(self, sim):
        self.frames += 1

    def get_frame_count(self, sim):
        return self.frames


class ResetsAfterPhysics:
    simulators, control_freq_inv, sim = 0, 2, None

    def __init__(
        self,
        cfg,
        rl_device,
        sim_device,
        graphics_device_id,
        headless,
        virtual_screen_capture,
        force_render,
    ):
        ResetsAfterPhysics.simulators += 1
        if ResetsAfterPhysics.simulators > 1:
            os.abort()
        assert isinstance(cfg, dict) and headless and rl_device == sim_device
        assert cfg["sim"]["use_gpu_pipeline"] == sim_device.startswith("cuda")
        self.cfg, env, self.gym = cfg, cfg["env"], Gym()
        self.drawn_at_start = torch.rand(()).item()
        count, self.max_episode_length = env["numEnvs"], env["episodeLength"]
        self.num_obs, self.num_actions = 3, 2
        self.num_states = 2 if env["asymmetric_observations"] else 0
        self.explode_at = env["explodeAt"]
        self.world = torch.arange(count, device=sim_device).float()
        self.episode, self.age, self.rew_buf = (torch.zeros_like(self.world) for _ in range(3))
        self.reset_buf = torch.ones(count, dtype=torch.long, device=sim_device)
        self.progress_buf = torch.zeros_like(self.reset_buf)
        self.obs_dict, self.extras = {"obs": torch.zeros(count, 3, device=sim_device)}, {}

    def reset(self):
        return self.obs_dict  # resets nothing

    def get_env_state(self):
        return None

    def set_env_state(self, env_state):
        pass

    def reset_done(self):
        raise TypeError("reset_idx() missing 1 required positional argument")

    def step(self, actions):
        assert actions.shape == (len(self.world), 2) and actions.abs().max() <= 1
        for _ in range(self.control_freq_inv):
            self.gym.simulate(self.sim)
        self.advance()
        self.extras["time_outs"] = (self.progress_buf >= self.max_episode_length - 1) & (
            self.reset_buf != 0
        )
        self.extras["consecutive_successes"] = torch.tensor(2.0)
        self.obs_dict["obs"] = torch.stack([self.world, self.episode, self.age], 1)
        if self.num_states:
            self.obs_dict["states"] = -self.obs_dict["obs"][:, 1:] * self.cfg["env"]["scale"]
        return self.obs_dict, self.rew_buf, self.reset_buf, self.extras

    def advance(self):
        self.simulate()
        self.reset_flagged()
        self.flag_ends()

    def simulate(self):
        self.rew_buf[:] = counter_reward(self.world, self.episode, self.age)
        self.rew_buf *= self.cfg["env"]["scale"]
        self.age += 1
        self.progress_buf += 1
        self.age[(self.world == 0) & (self.age == self.explode_at)] = float("nan")

    def reset_flagged(self):
        flagged = self.reset_buf != 0
        self.episode += flagged
        self.age[flagged] = 0
        self.progress_buf[flagged] = 0

    def flag_ends(self):
        fell = self.age >= counter_length(self.world, self.episode)
        self.reset_buf[:] = fell | (self.progress_buf >= self.max_episode_length - 1)


class ResetsBeforePhysics(ResetsAfterPhysics):
    """As the hands do. An episode can end on the very step that began it."""

    def advance(self):
        self.reset_flagged()
        self.simulate()
        self.flag_ends()


class ReachesEveryGoal(ResetsBeforePhysics):
    """A hand that never drops its cube. Each goal takes four steps, and restarts the clock."""

    def flag_ends(self):
        self.progress_buf[self.age % 4 == 0] = 0
        self.reset_buf[:] = self.age >= 4 * self.cfg["env"]["maxConsecutiveSuccesses"]


class ResetsAtOnce(ResetsAfterPhysics):
    """As AnymalTerrain, whose resets move environments to other terrain."""

    curriculum, common_step_counter = True, 0

    def __init__(self, cfg, **keys):
        super().__init__(cfg, **keys)
        self.terrain_levels, self.terrain_types = torch.zeros((2, len(self.world)), dtype=int)
        self.terrain_origins = 8 * torch.arange(999.0).reshape(-1, 1, 1).expand(-1, 1, 3)
        self.env_origins = torch.zeros(len(self.world), 3)

    def advance(self):
        self.common_step_counter += 1
        self.simulate()
        self.flag_ends()
        if self.curriculum:
            self.terrain_levels += self.reset_buf
            self.env_origins[:] = self.terrain_origins[self.terrain_levels, self.terrain_types]
        self.reset_flagged()


class TightensItsTolerance(ResetsBeforePhysics):
    """As AllegroKuka."""

    success_tolerance, tolerance_curriculum_interval, frames = 1.0, 3, 0

    def get_env_state(self):
        return {"success_tolerance": self.success_tolerance}

    def set_env_state(self, env_state):
        vars(self).update(env_state or {})

    def advance(self):
        super().advance()
        self.frames += 1
        if self.frames >= self.tolerance_curriculum_interval:
            self.success_tolerance, self.frames = 0.9 * self.success_tolerance, 0


class NeverResets(ResetsAfterPhysics):
    def reset_flagged(self):
        pass


class NamesItsObservations(ResetsBeforePhysics):
    def step(self, actions):
        obs, *others = super().step(actions)
        return {"dof_pos": obs["obs"]}, *others


def shadow_hand(cfg, **keys):
    has_goals = cfg["env"].get("maxConsecutiveSuccesses")
    return (ReachesEveryGoal if has_goals else ResetsBeforePhysics)(cfg, **keys)


isaacgym_task_map = {
    "Ant": ResetsAfterPhysics,
    "ShadowHand": shadow_hand,
    "AllegroKuka": TightensItsTolerance,
    "HumanoidAMP": NeverResets,
    "AllegroHandADR": NamesItsObservations,
    "AnymalTerrain": ResetsAtOnce,
}
