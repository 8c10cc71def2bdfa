"""rsl-rl-lib's PPO and SAC, used as a library on our task code."""

from __future__ import annotations

from typing import Any, Callable, Tuple

import torch
from torch import Tensor

from pql_hydra.core.env import Env
from pql_hydra.envs.rsl_rl import RslRlEnv
from pql_hydra.symmetry.mirror import Mirror

Policy = Callable[[Tensor], Tensor]
#: A function that trains a little more, and the deterministic policy.
Peer = Tuple[Callable[[], None], Policy]


def rsl_ppo(env: Env, seed: int, settings: dict[str, Any]) -> Peer:
    """All but `settings` is as in IsaacGymEnvs' PPO config for Ant."""
    from rsl_rl.runners import OnPolicyRunner

    network = {
        "class_name": "MLPModel",
        "hidden_dims": settings["hidden"],
        "obs_normalization": True,
    }
    noise = {"class_name": "GaussianDistribution", "init_std": settings["init_std"]}
    config = {
        "actor": {**network, "distribution_cfg": noise},
        "critic": network,
        "algorithm": {
            "class_name": "PPO",
            "num_learning_epochs": 4,
            "num_mini_batches": settings["minibatches"],
            "entropy_coef": settings["entropy"],
            "lam": 0.95,
            "clip_param": 0.2,
            "learning_rate": 3e-4,
            "schedule": "adaptive",
            "desired_kl": settings["kl"],
            "rnd_cfg": None,
        },
    }
    return _peer(OnPolicyRunner, config, env, seed, settings)


def rsl_sac(env: Env, seed: int, settings: dict[str, Any]) -> Peer:
    """All but `settings` is rsl_rl's default. With `blocks`, the networks are its residual ones."""
    from rsl_rl.runners import OffPolicyRunner

    network = {"hidden_dims": settings["hidden"], "obs_normalization": True}
    if blocks := settings["blocks"]:
        sizes = {"hidden_dim": settings["hidden"][0], "num_blocks": blocks}
        network = {"network_cfg": {"class_name": "rsl_rl.modules:ResidualMLP", **sizes}}
    noise = {"class_name": "SquashedGaussianDistribution"}
    config = {
        "actor": {"class_name": "MLPModel", **network, "distribution_cfg": noise},
        "critic": {"class_name": "QMLPModel", **network},
        "algorithm": {
            "class_name": "SAC",
            "num_updates": settings["updates"],
            "batch_size": settings["batch_size"],
            "tau": settings["tau"],
            "actor_learning_rate": settings["lr"],
            "critic_learning_rate": settings["lr"],
            "alpha_learning_rate": settings["alpha_lr"],
            "critic_loss_type": settings["loss"],
            "exploration_type": settings["exploration"],
            "num_warmup_transitions": settings["warmup"],
            "replay_buffer_capacity": 1_000_000,
        },
    }
    return _peer(OffPolicyRunner, config, env, seed, settings)


def _peer(
    runner_class: Any, config: dict[str, Any], env: Env, seed: int, settings: dict[str, Any]
) -> Peer:
    wrapped = RslRlEnv(env, seed, settings["reward_scale"])
    mirror = settings["mirror"]
    config["algorithm"].update(
        gamma=settings["gamma"],
        use_mixed_precision=settings["bfloat16"],
        symmetry_cfg=mirror and _symmetry(mirror),
    )
    config.update(
        num_steps_per_env=settings["horizon"],
        torch_compile_mode=settings["compile"],
        save_interval=10**9,
        obs_groups={"actor": ["policy"], "critic": ["critic"]},
    )
    torch.manual_seed(seed)
    runner = runner_class(wrapped, config)

    def policy(obs: Tensor) -> Tensor:
        return wrapped.to_task_units(runner.get_inference_policy()(wrapped.grouped(obs)))

    return lambda: runner.learn(1), policy


def _symmetry(mirror: Mirror) -> dict[str, Any]:
    """rsl_rl adds the images to each batch, where we replace half of it."""
    partners, signs = torch.tensor(mirror.obs.partners), torch.tensor(mirror.obs.signs)

    def with_images(env: RslRlEnv, obs: Any, actions: Tensor | None) -> tuple[Any, Any]:
        if obs is not None:
            rows = obs["critic"]
            obs = env.grouped(torch.cat([rows, rows.index_select(1, partners) * signs]))
        if actions is not None:
            actions = torch.cat([actions, mirror.action(actions)])
        return obs, actions

    return {"data_augmentation_func": with_images, "use_data_augmentation": True}
