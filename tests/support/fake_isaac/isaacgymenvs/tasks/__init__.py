"""Counter tasks with VecTask's habits: late resets, reused buffers, one simulator a process."""

import os
import sys

import torch
from support.toys import counter_length, counter_reward

assert "isaacgym" in sys.modules


class ResetsAfterPhysics:
    simulators = 0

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
        env = cfg["env"]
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

    def reset_done(self):
        raise TypeError("reset_idx() missing 1 required positional argument")

    def step(self, actions):
        assert actions.shape == (len(self.world), 2) and actions.abs().max() <= 1
        self.advance()
        self.extras["time_outs"] = (self.progress_buf >= self.max_episode_length - 1) & (
            self.reset_buf != 0
        )
        self.extras["consecutive_successes"] = torch.tensor(2.0)
        self.obs_dict["obs"] = torch.stack([self.world, self.episode, self.age], 1)
        if self.num_states:
            self.obs_dict["states"] = -self.obs_dict["obs"][:, 1:]
        return self.obs_dict, self.rew_buf, self.reset_buf, self.extras

    def advance(self):
        self.simulate()
        self.reset_flagged()
        self.flag_ends()

    def simulate(self):
        self.rew_buf[:] = counter_reward(self.world, self.episode, self.age)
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


class ResetsAtOnce(ResetsAfterPhysics):
    def advance(self):
        self.simulate()
        self.flag_ends()
        self.reset_flagged()


isaacgym_task_map = {
    "Ant": ResetsAfterPhysics,
    "ShadowHand": ResetsBeforePhysics,
    "AnymalTerrain": ResetsAtOnce,
}
