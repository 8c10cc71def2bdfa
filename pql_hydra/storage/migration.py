"""Brings what earlier releases stored up to today's format, with the behaviour that it had.

Each version has one step for a config and one for the rest of a checkpoint. A new key gets the
value that does what runs did without it, in the newest config step.
"""

from __future__ import annotations

import copy
from typing import Any, Mapping

from pql_hydra.errors import InputError

FORMAT_VERSION = 3
GROUPS = ("algo", "task", "sim", "topology", "logger", "eval", "checkpoint")


def upgraded_config(values: Mapping[str, Any], unmarked: int = FORMAT_VERSION) -> dict[str, Any]:
    """A config file's keys in today's format. Only from format 3 on does a file say its version.
    `unmarked` is that of one that does not: today's for a file that a user passes, whose missing
    keys then take today's defaults."""
    version = values.get("format_version", 1 if _is_complete_format_1(values) else unmarked)
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"format_version={version}: this pql_hydra reads 1 to {FORMAT_VERSION}. "
            "A newer file needs a newer pql_hydra."
        )
    config = copy.deepcopy(dict(values))
    if _has_every_group(config):  # as a run saves it
        for step in (_config_1_to_2, _config_2_to_3, _complete_format_3)[int(version) - 1 :]:
            step(config)
    return config if version == FORMAT_VERSION else {**config, "format_version": FORMAT_VERSION}


def config_of_checkpoint(content: Mapping[str, Any]) -> dict[str, Any]:
    """In today's format. It reads no tensor."""
    return upgraded_config({**content["config"], "format_version": content["format_version"]})


def upgraded_checkpoint(content: dict[str, Any]) -> dict[str, Any]:
    """Changes nothing in one that is up to date."""
    if "config" in content:
        content["config"] = config_of_checkpoint(content)
    for step in (_checkpoint_1_to_2, _checkpoint_2_to_3)[content["format_version"] - 1 :]:
        step(content)
    return {**content, "format_version": FORMAT_VERSION}


def _has_every_group(values: Mapping[str, Any]) -> bool:
    return all(isinstance(values.get(group), Mapping) for group in GROUPS)


# Format 1 to 2

ALGO_KEYS_OF_2 = {
    "optimizer": "adam",
    "activation": "relu",
    "quiet_start": False,
    "lr_halving_updates": None,
    "horizon_growth_updates": None,
}
TOPOLOGY_KEYS_OF_2 = {  # unused, as format 1 gives each count as a number
    "transitions_per_tick": 1,
    "transitions_per_update": 1.0,
    "value_updates_per_policy_update": 1.0,
}


def _config_1_to_2(config: dict[str, Any]) -> None:
    config["algo"] = _algo_1_to_2(config["algo"])
    config["topology"] = {**TOPOLOGY_KEYS_OF_2, **config["topology"]}
    config.setdefault("hang_seconds", None)  # it had no watchdog
    if config.get("device") == "cpu":
        config["mixed_precision"] = False  # which format 1 ignored on a CPU


def _checkpoint_1_to_2(content: dict[str, Any]) -> None:
    if "algo" in content:
        content["algo"] = _algo_1_to_2(content["algo"])


def _algo_1_to_2(algo: Mapping[str, Any]) -> dict[str, Any]:
    added: dict[str, Any] = dict(ALGO_KEYS_OF_2)
    if algo.get("name") == "tqc" and not algo.get("target"):
        added["huber_threshold"] = 1.0
    return {**added, **algo}


def _is_complete_format_1(values: Mapping[str, Any]) -> bool:
    """Neither format 1 nor 2 marked its config.yaml. No slip of an editor turns the second into
    the first, which lacks all of nine keys."""
    return (
        _has_every_group(values)
        and "lr_final_scale" in values["algo"]
        and "sync_interval" in values["topology"]
        and "hang_seconds" not in values
        and not ALGO_KEYS_OF_2.keys() & values["algo"].keys()
        and not TOPOLOGY_KEYS_OF_2.keys() & values["topology"].keys()
    )


# Format 2 to 3

# A legged task's tensors in format 2, and their owners now.
LEGGED_STATE = {
    "_past": "servos.past",
    "delay": "servos.delay",
    "command": "terms.commands.command",
    "air_time": "terms.feet.air_time",
    "contact_time": "terms.feet.contact_time",
    "phase": "terms.gait.phase",
    "level": "terms.terrain_level.level",
    "travel": "terms.terrain_level.travel",
    "parameters": "terms.true_parameters.parameters",
}
LEGGED_CONSTANTS = (
    "default_qpos",
    "default_pose",
    "action_scale",
    "joint_low",
    "joint_high",
    "_rest",
    "_down",
    "_angle_at",
    "_speed_at",
    "_foot_of",
    "_foot_rest",
    "_foot_phase",
    "_ages",
    "_world",
)


def _config_2_to_3(config: dict[str, Any]) -> None:
    _complete_format_2(config)
    algo = config["algo"]
    _algo_2_to_3(algo)
    config.setdefault("cuda_graphs", True)
    config["task"].setdefault("revision", 1)
    config["logger"].setdefault("upload_checkpoint", False)
    if algo.get("target") and config.get("device") == "cpu":
        config["mixed_precision"] = False  # which format 2 ignored there, for a user's own class


def _checkpoint_2_to_3(content: dict[str, Any]) -> None:
    if "agent" not in content:  # one model's weights
        content.setdefault("activation", "relu")  # format 1 had no other
        content.setdefault("body", "mlp")
    for agent in (content, content.get("teacher") or {}):
        if "algo" in agent:
            _algo_2_to_3(agent["algo"])
        if "spec" in agent:
            _spec_2_to_3(agent["spec"])
    if content.get("engine"):
        _engine_2_to_3(content)
        _task_state_2_to_3(content["engine"], content.get("spec", {}).get("facts", {}))


def _complete_format_2(config: dict[str, Any]) -> None:
    """Format 2 gained these keys without a new number, so its earlier runs lack some."""
    algo, task, sim = config["algo"], config["task"], config["sim"]
    for key in ("name", "init_from", "stop_at_return"):
        config.setdefault(key, None)
    config.setdefault("hang_seconds", 600)
    config["checkpoint"].setdefault("keep_every_steps", None)
    task.setdefault("history", 1)
    task.setdefault("randomize", True)
    sim.setdefault("target", None)
    if task.get("library") == "gym":
        config["eval"].setdefault("max_episode_steps", 100_000)  # an episode may never end
        if sim.get("name") == "mujoco" and not sim["target"]:  # before there was a sim=gym
            sim["name"] = "gym"
    config["eval"].setdefault("max_episode_steps", "auto")
    if "n_step" in algo:
        algo.setdefault("horizon_growth_updates", None)
    shipped = None if algo.get("target") else algo.get("name")
    if shipped in ("sac", "td3", "ddpg"):
        algo.setdefault("critic_head", "scalar")
        algo.setdefault("num_atoms", 51)
        algo.setdefault("value_range", "auto")
    if shipped in ("td3", "ddpg"):
        algo.setdefault("saturation_penalty", 0.0)


def _algo_2_to_3(algo: dict[str, Any]) -> None:
    is_on_policy = "epochs" in algo and "n_step" not in algo  # only its keys told
    algo.setdefault("engine", "on_policy" if is_on_policy else "off_policy")
    algo.setdefault("body", "mlp")
    algo.setdefault("symmetry", False)


def _spec_2_to_3(spec: dict[str, Any]) -> None:
    """It had one list of names and widths for a full row, with each step of a history."""
    history, terms = spec.pop("history", 1), spec.pop("terms", ())
    obs_dim, privileged_dim = spec["obs_dim"], spec["privileged_dim"]
    frame_size = obs_dim // history
    policy, privileged, start = {}, {}, 0
    for name, width in terms:
        if start >= obs_dim:
            privileged[name] = width
        elif start >= obs_dim - frame_size:  # the newest step, whose names have no suffix
            policy[name] = width
        start += width
    if (sum(policy.values()), sum(privileged.values())) != (frame_size, privileged_dim):
        policy, privileged = {"obs": frame_size}, {"state": privileged_dim}

    def group(widths: Mapping[str, int], steps: int) -> dict[str, Any]:
        terms = [{"name": name, "shape": (width,)} for name, width in widths.items() if width]
        return {"terms": terms, "history": steps}

    spec["layout"] = {"policy": group(policy, history), "privileged": group(privileged, 1)}


def _engine_2_to_3(content: dict[str, Any]) -> None:
    engine, actions = content["engine"], len(content["spec"]["action_low"])
    engine.setdefault("reward_scale", {})
    engine.setdefault("lasting", {})
    episodes = engine.setdefault("worlds", None)
    if episodes:
        episodes["policy_state"] = {}
        episodes.setdefault("noise", episodes["obs"].new_zeros(len(episodes["obs"]), actions))
    if content["algo"]["engine"] == "on_policy":
        engine["counters"].setdefault("budget_used", _budget_behind_learning_rates(content))
        return
    engine["scales_fixed_alpha"] = False
    if "actor_policy" in engine:
        engine["actor"] = {f"model.policy.{k}": v for k, v in engine.pop("actor_policy").items()}
    scale = content["config"]["task"]["reward_scale"]
    if scale != "auto" and "replay" in engine:  # a fixed scale was applied before replay
        rows = engine["replay"]["rows"]  # obs, action, reward, discount, next_obs
        obs_width = (rows.shape[1] - actions - 2) // 2
        rows[:, obs_width + actions] /= scale
        if episodes:
            episodes["windows"]["reward"] /= scale


def _budget_behind_learning_rates(content: Mapping[str, Any]) -> float:
    """An on-policy run did not save the share of its budget that it had used. This inverts the
    schedule that gave its learning rate."""
    algo, weights, counters = content["algo"], content["agent"], content["engine"]["counters"]
    fall = 1 - algo["lr_final_scale"]
    if algo["lr_decay_updates"] != "auto" or not fall:
        return 0.0
    updates, prior = counters["policy_updates"], counters.get("prior_updates", 0)
    if "critic_lr" in algo:  # PPO's policy follows its KL instead
        share = float(weights["algorithm.critic_optimizer.lr"]) / algo["critic_lr"]
    else:
        share = float(weights["algorithm.policy_optimizer.lr"]) / algo["actor_lr"]
        if prior:  # fine-tuning's ramp
            share /= min(1.0, (updates + 1) / 500) ** 2
    if algo["lr_halving_updates"] is not None:
        share *= (1 + 3 * (prior + updates) / algo["lr_halving_updates"]) ** 0.5
    # Rounded down, so that float32's error cannot put it ahead of a budget that is unchanged.
    return max(0.0, min(1.0, (1 - share - 1e-6) / fall))


def _task_state_2_to_3(engine: dict[str, Any], facts: Mapping[str, Any]) -> None:
    """A task of terms held all of its state, and its constants, as its own attributes."""
    env = engine.get("worlds") or {}
    while isinstance(env.get("env"), dict):  # inside any wrappers
        env = env["env"]
    for state in (engine.get("lasting"), env.get("task") if "physics" in env else None):
        if not isinstance(state, dict):
            continue
        for name in [name for name in state if str(name).startswith("_value_of_")]:
            state[name.replace("_value_of_", "logged.", 1)] = state.pop(name)
        if "gait_period" in facts or {"_past", "travel", "air_time"} <= state.keys():
            for name in LEGGED_CONSTANTS:
                state.pop(name, None)
            for name in LEGGED_STATE.keys() & state.keys():
                state[LEGGED_STATE[name]] = state.pop(name)


# Format 3


def _complete_format_3(config: dict[str, Any]) -> None:
    """Its earlier runs lack these keys too."""
    config.setdefault("stop_at", None)
    if config["algo"].get("engine") == "off_policy":
        added = {"demos": None, "demo_share": 0.25, "imitation": 0.0, "hindsight": 0.0}
        config["algo"] = {**added, **config["algo"]}
    if config["algo"].get("name") in ("ppo", "distill") and not config["algo"].get("target"):
        config["algo"] = {"memory": "none", "memory_size": 64, **config["algo"]}
    config["eval"] = {
        "metric": "return",
        "lower_is_better": False,
        "every_steps": None,
        **config["eval"],
    }
