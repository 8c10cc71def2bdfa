"""Our name for what someone typed: a misspelling, or another library's name for the same thing."""

from __future__ import annotations

import difflib
import re
from typing import Collection

#: Our keys, and their names in stable-baselines3, rsl_rl, legged_gym, Isaac Lab and IsaacGymEnvs.
#: Letter case, underscores and whatever comes before the last dot do not matter.
OTHER_NAMES = {
    "max_steps": "total_timesteps n_timesteps timesteps max_iterations max_epochs max_frames",
    "num_envs": "n_envs num_envs num_actors",
    "device": "sim_device rl_device pipeline",
    "name": "run_name experiment_name tb_log_name wandb_name",
    "resume": "load_run load_checkpoint",
    "stop_at_return": "reward_threshold score_to_win",
    "log_every_seconds": "log_interval",
    "logger": "wandb_activate tensorboard_log",
    "logger.project": "wandb_project log_project_name",
    "logger.entity": "wandb_entity",
    "logger.group": "wandb_group",
    "logger.tags": "wandb_tags",
    "logger.video": "capture_video",
    "hydra.run.dir": "log_dir log_folder train_dir run_dir",
    "eval.episodes": "n_eval_episodes eval_episodes",
    "eval.every_steps": "eval_freq",
    "checkpoint.every_seconds": "save_interval save_freq save_frequency",
    "checkpoint.replay": "save_replay_buffer",
    "task.id": "env env_id env_name",
    "task.kwargs": "env_kwargs",
    "task.history": "frame_stack n_stack history_length",
    "task.reward_scale": "norm_reward scale_value reward_shaper",
    "algo.actor_lr": "learning_rate lr",
    "algo.critic_lr": "learning_rate lr",
    "algo.gamma": "discount discount_factor",
    "algo.n_step": "n_steps",
    "algo.warmup_steps": "learning_starts num_warmup_steps",
    "algo.actor_hidden": "net_arch policy_kwargs actor_hidden_dims hidden_dims units",
    "algo.critic_hidden": "net_arch policy_kwargs critic_hidden_dims hidden_dims units",
    "algo.memory": "rnn rnn_type",
    "algo.memory_size": "rnn_hidden_dim rnn_hidden_size lstm_hidden_size",
    "algo.activation": "activation_fn",
    "algo.max_grad_norm": "grad_norm truncate_grads",
    "algo.num_critics": "n_critics",
    "algo.normalize_obs": "norm_obs normalize_input obs_normalization empirical_normalization",
    "algo.alpha": "ent_coef",
    "algo.initial_alpha": "init_alpha",
    "algo.target_entropy_per_action": "target_entropy",
    "algo.num_quantiles": "n_quantiles",
    "algo.target_noise": "target_policy_noise",
    "algo.exploration_max": "action_noise noise_std",
    "algo.horizon": "n_steps num_steps_per_env horizon_length",
    "algo.epochs": "n_epochs num_learning_epochs mini_epochs",
    "algo.minibatches": "num_mini_batches minibatch_size batch_size",
    "algo.gae_lambda": "lam tau",
    "algo.clip_range": "clip_param e_clip",
    "algo.target_kl": "desired_kl kl_threshold",
    "algo.entropy_coef": "ent_coef",
    "algo.bounds_coef": "bounds_loss_coef",
    "algo.initial_std": "init_noise_std init_std log_std_init",
    "topology.replay_capacity": "buffer_size replay_buffer_size",
    "topology.transitions_per_update": "train_freq gradient_steps",
    "topology.value_updates_per_policy_update": "policy_delay",
}
#: For keys whose value is not in the other libraries' units.
UNITS = {
    "max_steps": "It counts the transitions of all environments together.",
    "algo.gae_lambda": "It is the lambda of the advantages, not a rate for target networks.",
    "algo.minibatches": "It is their number, not their size.",
    "algo.initial_std": "It is a standard deviation, for actions from -1 to 1.",
    "topology.transitions_per_update": "It is the transitions collected for each value update.",
}
#: Other libraries' keys for what is no key here.
ADVICE = {
    "headless": "Training opens no window. To watch: python -m pql_hydra.play checkpoint=RUN",
    "test": "To test a policy: python -m pql_hydra.evaluate checkpoint=RUN",
    "checkpoint": "resume=RUN continues a run, and init_from=RUN starts from its weights.",
}
MEMORY_NEEDS_ROLLOUTS = (
    "Replay keeps no sequences, so only algo=ppo and algo=distill have memory. Train a teacher "
    "without it, and then: algo=distill algo.teacher=RUN algo.memory=gru"
)
#: How other libraries' tasks are named, and how each kind is chosen here.
OTHER_TASKS = {
    r"Isaac-.*": "For a task of Isaac Lab, use task=isaaclab task.id={}.",
    r"Mjlab-.*": "For a task of mjlab, use task=mjlab task.id={}.",
    r".*-v\d+": "For a Gymnasium id, use task=gym task.id={}.",
    r"AnymalTerrain|BallBalance|FrankaCabinet|HumanoidAMP|Ingenuity|Quadcopter|Trifinger"
    r"|ShadowHand(OpenAI|Test).*|Allegro(Kuka|HandDextreme|HandFF|HandLSTM).*"
    r"|(Factory|IndustReal)Task.*": "For a task of IsaacGymEnvs, use task=isaacgym task.id={}.",
    r"anymal_[bc].*|a1|cassie|go[12]|g1|h1(_2)?": (
        "For a legged robot, use task=Velocity task.kwargs.model=FILE."
    ),
}


def key_hint(key: str, known: Collection[str]) -> str:
    """Sentences that offer those of the `known` dotted keys that `key` may stand for."""
    leaf = _leaf(key)
    if same := sorted(name for name in known if _leaf(name) == leaf and name != key):
        inside = [name for name in same if name.endswith(f".{key}")]
        return _did_you_mean(inside or same)
    if hint := other_name_hint(key, known):
        return hint
    # Full dotted keys would be alike for their group's name alone.
    leaves = difflib.get_close_matches(leaf, set(map(_leaf, known)), cutoff=0.7)
    near = [name for close in leaves for name in sorted(known) if _leaf(name) == close]
    group = key.rpartition(".")[0]
    near = [name for name in near if name.rpartition(".")[0] == group] or near
    near = near[:3] or difflib.get_close_matches(key, known, cutoff=0.85)
    return _did_you_mean(near) if near else "python -m pql_hydra.train --help lists the keys."


def other_name_hint(key: str, known: Collection[str]) -> str:
    """Empty unless `key` is another library's, or asks replay for memory."""
    if key in ("algo.memory", "algo.memory_size") and "algo.memory" not in known:
        return MEMORY_NEEDS_ROLLOUTS
    leaf = _leaf(key)
    ours = [name for name, others in OTHER_NAMES.items() if leaf in map(_leaf, others.split())]
    usable = [name for name in ours if name in known or not name.startswith(("algo.", "topology."))]
    if usable:
        return " ".join([_did_you_mean(usable), *(UNITS[x] for x in usable if x in UNITS)])
    if ours:
        return f"Here that is {' or '.join(ours)}, which another algorithm has."
    return ADVICE.get(leaf, "")


def other_task_hint(name: str) -> str:
    """Empty unless `name` is that of another library's task."""
    for pattern, advice in OTHER_TASKS.items():
        if re.fullmatch(pattern, name, re.IGNORECASE):
            return advice.format(name)
    return ""


def _leaf(key: str) -> str:
    return re.sub("[_-]", "", key.rpartition(".")[2]).lower()


def _did_you_mean(keys: list[str]) -> str:
    return f"Did you mean {' or '.join(keys)}?"
