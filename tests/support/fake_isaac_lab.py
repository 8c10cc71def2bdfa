"""Stands in for Isaac Lab's modules. It models the order of launching, Kit's hold on the exit
status and on signals, 3.0's selectors, resets within the step that ends an episode, reused buffers,
a stale `final_obs`, and curricula that advance at resets. It has no physics."""

import atexit
import contextlib
import os
import signal
import sys
from types import ModuleType, SimpleNamespace

import gymnasium
import numpy as np
import torch

NAME = "Isaac-Counter"


class JointPositionAction:
    action_dim, _joint_names, _joint_ids, _scale = 2, ["hip", "knee"], [2, 0], 0.5
    cfg = SimpleNamespace(asset_name="robot")

    def __init__(self, worlds, clip):
        self._offset = torch.tensor([[0.5, -1.0]] * worlds)
        if clip is not None:  # of the targets
            self._clip = torch.tensor([clip] * worlds)


class JointEffortAction:
    action_dim = 2


class CurriculumManager:
    """Each reset after a step earns a terrain level. The stage follows the count of steps."""

    stage = None

    def __init__(self, env):
        self.env = env

    def compute(self, env_ids):
        self.stage = self.env.common_step_counter // 4
        terrain = self.env.scene.terrain
        if terrain is not None and self.env.common_step_counter:
            terrain.terrain_levels[env_ids] += 1
            terrain.env_origins[:] = terrain.terrain_origins[terrain.terrain_levels, 0]


class Scene(dict):
    terrain = None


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
        term = JointEffortAction() if cfg.torques else JointPositionAction(cfg.num_envs, cfg.clip)
        self.action_manager = SimpleNamespace(active_terms=["joints"], get_term=lambda _: term)
        limits = torch.tensor([[[-3.0, 0.0], [-9.0, 9.0], [-1.0, 1.0]]])
        if hasattr(cfg, "compute_final_obs"):
            limits = SimpleNamespace(torch=limits)
        self.scene = Scene(robot=SimpleNamespace(data=SimpleNamespace(joint_pos_limits=limits)))
        if cfg.rough:
            self.scene.terrain = SimpleNamespace(
                terrain_levels=torch.zeros(cfg.num_envs, dtype=torch.long),
                terrain_types=torch.zeros(cfg.num_envs, dtype=torch.long),
                terrain_origins=8 * torch.arange(99.0).reshape(-1, 1, 1).expand(-1, 1, 3),
                env_origins=torch.zeros(cfg.num_envs, 3),
            )
        self.curriculum_manager = CurriculumManager(self)
        self.observation_manager = SimpleNamespace(
            active_terms={"policy": ["counters", "actions"]},
            group_obs_term_dim={"policy": [(1,), (2,)]},
            _group_obs_term_cfgs={
                "policy": [SimpleNamespace(history_length=0)],
                "critic": [SimpleNamespace(history_length=cfg.critic_history)],
            },
        )

    def groups(self, state):
        return {"policy": state, "critic": state[:, 2:] * self.cfg.critic_scale}

    def restart(self, mask):
        self.curriculum_manager.compute(env_ids=mask)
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
                if self.cfg.critic_history:  # this step has not been added to it
                    self.extras["final_obs"]["critic"] -= 1
            self.restart(ended)
        return self.groups(self.state), self.reward, self.terminated, self.time_outs, self.extras


def start_kit():
    """Returns what closes it, which ends the process. Kit does that itself on exit or a signal."""

    def close(exit_code=0):
        print("Kit closed", flush=True)
        os._exit(exit_code)

    atexit.register(close)
    signal.signal(signal.SIGTERM, lambda *_: close())
    return close


def install(monkeypatch, version, with_kit=False):
    """`with_kit` is for a process of its own."""
    from pql_hydra.envs import factory

    started = []
    start = start_kit if with_kit else lambda: lambda exit_code=0: None
    if not with_kit:  # leave pytest's own exit alone
        monkeypatch.setattr(sys, "exit", sys.exit)
        register = atexit.register

        def register_others(function, *args, **kwargs):
            if getattr(function, "__module__", "") != "pql_hydra.envs.isaac_sim":
                register(function, *args, **kwargs)
            return function

        monkeypatch.setattr(atexit, "register", register_others)

    def parse_env_cfg_2(name, device, num_envs):
        assert version == 3 or started, "2.x cannot load a task before Isaac Sim runs"
        return SimpleNamespace(
            num_envs=num_envs,
            torques=False,
            clip=None,
            explode_at=None,
            launched=bool(started),
            is_finite_horizon=False,
            rewards={"alive": SimpleNamespace(weight=1.0)},
            rough=False,
            critic_history=0,
            critic_scale=1,
        )

    def parse_env_cfg_3(name, device, num_envs, overrides=()):
        cfg = parse_env_cfg_2(name, device, num_envs)
        cfg.compute_final_obs, cfg.selected = False, list(overrides)
        names = {name for override in overrides for name in override.split("=")[1].split(",")}
        if unknown := names - {"newton_mjwarp", "rgb", "inference"}:
            raise ValueError(f"No such presets: {unknown}")
        return cfg

    @contextlib.contextmanager
    def launch_simulation(cfg, arguments):
        cfg.launched, close, status = arguments["headless"], start(), 0
        try:
            yield
        except SystemExit as error:
            status = error.code
            raise
        except Exception:
            status = 1
            raise
        finally:
            close(status)

    def app_launcher(arguments):
        assert version == 2, "deprecated"
        started.append(arguments)
        close = start()
        return SimpleNamespace(app=SimpleNamespace(close=lambda: close()))  # it takes no status

    parse_env_cfg = parse_env_cfg_3 if version == 3 else parse_env_cfg_2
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
