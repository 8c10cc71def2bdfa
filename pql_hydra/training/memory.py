"""Refuses sizes that cannot fit, before anything large is allocated."""

from __future__ import annotations

from pql_hydra.buffers.ring import replay_bytes, row_width
from pql_hydra.config.schema import Config, OnPolicyConfig
from pql_hydra.core.spec import EnvSpec
from pql_hydra.errors import InputError
from pql_hydra.networks.bodies import BodySize, body_size
from pql_hydra.runtime.hardware import free_memory

USABLE_SHARE = 0.8  # of free memory


def require_memory(config: Config, spec: EnvSpec, compiled: bool, processes: int = 1) -> None:
    """`processes` are those on this machine, each with such a config."""
    topology, on_policy = config.topology, isinstance(config, OnPolicyConfig)
    replay = 0 if on_policy else bytes_per_transition(config, spec) * topology.replay_capacity
    needs = rollout_floats(config, spec) if on_policy else floats_needed(config, spec, compiled)
    rest, keys = 4 * sum(needs.values()), max(needs, key=needs.__getitem__)
    for device in {x or config.device for x in (topology.value_device, topology.policy_device)}:
        available = USABLE_SHARE * free_memory(device) / (processes if device == "cpu" else 1)
        shortage = f"{device} has {available / 1e9:,.1f} GB available"
        if rest > available:
            raise InputError(f"{keys}: this needs about {rest / 1e9:,.1f} GB, but {shortage}.")
        if replay + rest > available:
            fitting = int(0.9 * (available - rest) / bytes_per_transition(config, spec))
            raise InputError(
                f"topology.replay_capacity={topology.replay_capacity} needs {replay / 1e9:,.1f} "
                f"GB, and the updates about {rest / 1e9:,.1f} GB ({keys}), but {shortage}. "
                f"topology.replay_capacity={fitting} would fit."
            )


def bytes_per_transition(config: Config, spec: EnvSpec) -> int:
    """Hindsight keeps each step a second time, with two indices of 8 bytes."""
    row = replay_bytes(spec, 1)
    return 2 * row + 16 if config.algo["hindsight"] else row


def rollout_floats(config: Config, spec: EnvSpec) -> dict[str, int]:
    """As `floats_needed`, for an on-policy algorithm. Each network takes a full rollout."""
    algo, needs, widest = config.algo, {}, 0
    inputs = {"actor_hidden": spec.obs_dim, "critic_hidden": spec.critic_dim}
    for key in inputs.keys() & algo.keys():
        size = _size_of(algo["body"], inputs[key], algo[key])
        needs[f"algo.{key}={algo[key]}"] = 8 * size.weights
        widest = max(widest, spec.critic_dim, *size.widths)
    if algo.get("memory", "none") != "none":
        size = algo["memory_size"]
        needs[f"algo.memory_size={size}"] = 8 * 4 * size * (size + spec.obs_dim)
        widest = max(widest, 4 * size)
    steps = f"num_envs={config.num_envs}, algo.horizon={algo['horizon']}"
    return {**needs, steps: config.num_envs * algo["horizon"] * (3 * row_width(spec) + 4 * widest)}


def floats_needed(config: Config, spec: EnvSpec, compiled: bool) -> dict[str, int]:
    """Besides replay, for the networks of `algo.body`, under the keys that set each size."""
    algo = config.algo

    def keys(*names: str) -> str:
        return ", ".join(f"algo.{name}={algo[name]}" for name in names if name in algo)

    actor = _size_of(algo["body"], spec.obs_dim, algo["actor_hidden"])
    critic = _size_of(algo["body"], spec.critic_dim + spec.action_dim, algo["critic_hidden"])
    critics, outputs = algo["num_critics"], algo.get("num_quantiles", 1)
    # Each role, and the agent, holds weights, a target and two moments. One holds gradients.
    copies = 1 + 4 * (2 if config.topology.name == "multi_gpu" else 4)
    one_critic = critic.weights + algo["critic_hidden"][-1] * outputs
    policy = actor.weights + algo["actor_hidden"][-1] * spec.action_dim
    # For each sample: both learners' rows and activations. Eager code pairs every two quantiles.
    activations = critics * sum(critic.widths) + sum(actor.widths)
    sample = 4 * row_width(spec) + (3 if compiled else 8) * activations
    pairs = 0 if compiled else 5 * (critics * outputs) ** 2
    steps = algo["n_step"] + config.topology.actor_steps_per_tick + 2
    shape = ("num_critics", "num_quantiles") if pairs > sample else ("critic_hidden",)
    return {
        keys("actor_hidden"): copies * policy,
        keys("critic_hidden", "num_critics"): copies * critics * one_critic,
        keys("batch_size", *shape): algo["batch_size"] * (sample + pairs),
        f"num_envs={config.num_envs}, {keys('n_step')}": config.num_envs * steps * row_width(spec),
    }


def _size_of(body: str, inputs: int, hidden: list[int]) -> BodySize:
    """Refusing a body is left to the algorithm that builds it, as in a stored run `algo.body` may
    be a key of a user's own algorithm, with another meaning."""
    try:
        return body_size(body, inputs, hidden)
    except InputError:
        return body_size("mlp", inputs, hidden)
