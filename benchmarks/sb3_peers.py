"""stable-baselines3 and sb3-contrib, used as libraries on our task code."""

from __future__ import annotations

from typing import Any, Callable

import gymnasium
import numpy as np
import torch
from sb3_contrib import TQC
from stable_baselines3 import SAC, TD3
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import VecEnv, VecNormalize
from torch import Tensor

from benchmarks.rsl_peers import Peer
from pql_hydra.core.env import Env

SB3 = {"sac": SAC, "td3": TD3, "tqc": TQC}


class Sb3Env(VecEnv):
    def __init__(self, env: Env, seed: int, reward_scale: float = 1.0) -> None:
        self.env, self.first_seed, self.reward_scale = env, seed, reward_scale
        observations = gymnasium.spaces.Box(-np.inf, np.inf, (env.spec.obs_dim,))
        super().__init__(
            env.num_envs, observations, gymnasium.spaces.Box(-1, 1, (env.spec.action_dim,))
        )

    def reset(self) -> np.ndarray:
        return self.env.reset(self.first_seed, stagger=True).cpu().numpy()

    def step_async(self, actions: np.ndarray) -> None:
        self.actions = torch.as_tensor(actions, dtype=torch.float32, device=self.env.device)

    def step_wait(self) -> tuple[Any, ...]:
        step = self.env.step(self.actions).map(lambda value: value.cpu().numpy())
        done = step.terminated | step.truncated | step.bad
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        for index in np.flatnonzero(done):
            infos[index]["terminal_observation"] = step.next_obs[index]
            infos[index]["TimeLimit.truncated"] = bool(step.truncated[index])
        return step.obs, self.reward_scale * step.reward, done, infos

    def get_attr(self, *args: Any, **kwargs: Any) -> list[None]:
        return [None] * self.num_envs

    set_attr = env_method = env_is_wrapped = close = get_attr


def sb3_updates(
    algo: str, env: Env, batch: int, hidden: list[int], device: str
) -> Callable[[], float]:
    """A job of one full update (value, then policy) by the peer's own `train`."""
    extra = {"policy_delay": 1} if algo == "td3" else {}
    peer = SB3[algo](
        "MlpPolicy",
        Sb3Env(env, 0),
        buffer_size=100_000,
        learning_starts=10**9,
        device=device,
        policy_kwargs={"net_arch": hidden, "optimizer_kwargs": {"fused": True}},
        **extra,
    )
    peer.learn(20_000)  # which only fills its replay
    peer.set_logger(Logger(None, []))

    def run() -> float:
        peer.train(gradient_steps=2, batch_size=batch)
        return 2

    return run


def sb3_tqc(env: Env, seed: int, settings: dict[str, Any]) -> Peer:
    """A function that trains a little more, and the deterministic policy."""
    settings = {name: value for name, value in settings.items() if name != "mirror"}
    wrapped = VecNormalize(
        Sb3Env(env, seed, settings.pop("reward_scale")), norm_reward=False, clip_obs=5
    )
    network = {"net_arch": settings.pop("hidden"), "optimizer_kwargs": {"fused": True}}
    peer = TQC("MlpPolicy", wrapped, seed=seed, device="cpu", policy_kwargs=network, **settings)
    peer.set_logger(Logger(None, []))

    def policy(obs: Tensor) -> Tensor:
        return torch.from_numpy(
            peer.predict(wrapped.normalize_obs(obs.numpy()), deterministic=True)[0]
        )

    return lambda: peer.learn(env.num_envs, reset_num_timesteps=False), policy
