"""Stands in for Isaac Lab's modules. It models the order of launching, resets within the step that
ends an episode, reused buffers and a stale `final_obs`. It has no physics."""

import contextlib
import sys
from types import ModuleType, SimpleNamespace

import gymnasium
import numpy as np
import torch

NAME = "Isaac-Counter"


class JointPositionAction:
    action_dim, _joint_names, _joint_ids, _scale = 2, ["hip", "knee"], [2, 0], 0.5
    cfg = SimpleNamespace(asset_name="robot")

    def __init__(self, worlds):
        self._offset = torch.tensor([[0.5, -1.0]] * worlds)


class JointEffortAction:
    action_dim = 2


class Worlds(gymnasium.Env):
    """Observes (world, episode, step). Odd worlds fall at their third step."""

    device, step_dt, max_episode_length, common_step_counter = "cpu", 0.02, 5, 0
    observation_space = action_space = single_action_space = gymnasium.spaces.Box(
        -np.inf, np.inf, (2,)
    )

    def __init__(self, cfg, **_):
        assert cfg.launched, "Isaac Sim is not running"
        self.cfg, self.num_envs, self.extras = cfg, cfg.num_envs, {}
        self.state = torch.zeros(cfg.num_envs, 3)
        self.state[:, 0] = torch.arange(cfg.num_envs)
        self.reward, self.episode_length_buf = torch.zeros((2, cfg.num_envs))
        self.terminated, self.time_outs = torch.zeros(2, cfg.num_envs, dtype=torch.bool)
        term = JointEffortAction() if cfg.torques else JointPositionAction(cfg.num_envs)
        self.action_manager = SimpleNamespace(active_terms=["joints"], get_term=lambda _: term)
        limits = torch.tensor([[[-3.0, 0.0], [-9.0, 9.0], [-1.0, 1.0]]])
        if hasattr(cfg, "compute_final_obs"):
            limits = SimpleNamespace(torch=limits)
        self.scene = {"robot": SimpleNamespace(data=SimpleNamespace(joint_pos_limits=limits))}

    def groups(self, state):
        return {"policy": state, "critic": state[:, 2:]}

    def restart(self, mask):
        self.state[mask, 1] += 1
        self.state[mask, 2] = self.episode_length_buf[mask] = 0

    def reset(self, seed=None, options=None):
        self.restart(torch.ones(self.num_envs, dtype=torch.bool))
        return self.groups(self.state), self.extras

    def step(self, action):
        self.common_step_counter += 1
        self.episode_length_buf += 1
        self.state[:, 2] += 1
        if self.common_step_counter == self.cfg.explode_at:
            self.state[0, 2] = torch.nan
        self.reward.copy_(self.cfg.rewards["alive"].weight * self.state[:, 2])
        self.terminated.copy_((self.state[:, 0] % 2 == 1) & (self.state[:, 2] == 3))
        self.time_outs.copy_(self.episode_length_buf >= self.max_episode_length)
        if (ended := self.terminated | self.time_outs).any():
            if getattr(self.cfg, "compute_final_obs", False):
                self.extras["final_obs"] = self.groups(self.state.clone())
            self.restart(ended)
        return self.groups(self.state), self.reward, self.terminated, self.time_outs, self.extras


def install(monkeypatch, version):
    from pql_hydra.envs import factory

    started = []

    def parse_env_cfg(name, device, num_envs):
        assert version == 3 or started, "2.x cannot load a task before Isaac Sim runs"
        extra = {"compute_final_obs": False} if version == 3 else {}
        return SimpleNamespace(
            num_envs=num_envs, torques=False, explode_at=None, launched=bool(started),
            is_finite_horizon=False, rewards={"alive": SimpleNamespace(weight=1.0)}, **extra,
        )  # fmt: skip

    @contextlib.contextmanager
    def launch_simulation(cfg, arguments):
        cfg.launched = arguments["headless"]
        yield

    def app_launcher(arguments):
        assert version == 2, "deprecated"
        started.append(arguments)
        return SimpleNamespace(app=SimpleNamespace(close=lambda: None))

    modules = {
        "isaaclab": {},
        "isaaclab.app": {"AppLauncher": app_launcher},
        "isaaclab_tasks": {},
        "isaaclab_tasks.utils": {"parse_env_cfg": parse_env_cfg},
    }
    if version == 3:
        modules["isaaclab.app"]["launch_simulation"] = launch_simulation
    for name, content in modules.items():
        monkeypatch.setitem(sys.modules, name, ModuleType(name))
        vars(sys.modules[name]).update(content)
    spec = gymnasium.envs.registration.EnvSpec(NAME, Worlds, kwargs={"env_cfg_entry_point": ""})
    monkeypatch.setitem(gymnasium.registry, NAME, spec)
    monkeypatch.setattr(factory, "_made_here", type("Never", (set,), {"add": lambda *_: None})())
    return ["task=isaaclab", f"task.id={NAME}", "preset=cpu"]
