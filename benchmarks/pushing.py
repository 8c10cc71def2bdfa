"""PandaPush with hindsight: us, and then sb3-contrib's TQC with the RL Zoo's settings.

    pip install panda-gym
    python -m benchmarks.pushing

Our time is the whole train command's, with its start, compiling and evaluations. The peer's clock
runs only while it trains, and it gets three times our time. Both are scored on 100 episodes.
"""

from __future__ import annotations

import argparse
import tempfile
import time
from pathlib import Path

import gymnasium
from sb3_contrib import TQC
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.logger import Logger

from benchmarks.common import hardware, print_table, train

TASK, EPISODES, GOAL = "panda_gym:PandaPush-v3", 100, 0.9
PEER_EVALUATIONS = 4


def ours(seed: int) -> tuple[float, int, float]:
    """Seconds, transitions and the share of successes."""
    keys = [f"seed={seed}", f"eval.episodes={EPISODES}", f"stop_at={GOAL}", "logger=none"]
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        summary, _ = train(Path(folder), "+experiment=pushing", *keys)
        return time.perf_counter() - start, summary["env_steps"], summary["eval_score"]


def success_of(peer: TQC, env: gymnasium.Env) -> float:
    successes = 0
    for episode in range(EPISODES):
        (obs, info), ended = env.reset(seed=episode), False
        while not ended:
            action = peer.predict(obs, deterministic=True)[0]
            obs, _, terminated, truncated, info = env.step(action)
            ended = terminated or truncated
        successes += bool(info["is_success"])
    return successes / EPISODES


def sb3(seed: int, limit: float) -> tuple[float, int, float]:
    peer = TQC(
        "MultiInputPolicy",
        gymnasium.make(TASK),
        buffer_size=1_000_000,
        batch_size=2048,
        gamma=0.95,
        learning_rate=1e-3,
        tau=0.05,
        replay_buffer_class=HerReplayBuffer,
        replay_buffer_kwargs={"goal_selection_strategy": "future", "n_sampled_goal": 4},
        policy_kwargs={"net_arch": [512, 512, 512], "n_critics": 2},
        seed=seed,
    )
    peer.set_logger(Logger(None, []))
    clock, success, env = 0.0, 0.0, gymnasium.make(TASK)
    for number in range(1, PEER_EVALUATIONS + 1):
        while clock < limit * number / PEER_EVALUATIONS:
            start = time.perf_counter()
            peer.learn(10, reset_num_timesteps=False)
            clock += time.perf_counter() - start
        if (success := success_of(peer, env)) >= GOAL:
            break
    return clock, peer.num_timesteps, success


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    seed = parser.parse_args().seed
    results = {"TQC": ours(seed)}
    print("Ours:", *results["TQC"], flush=True)
    results["sb3-contrib's TQC"] = sb3(seed, 3 * results["TQC"][0])
    print(hardware())
    print_table(
        ["Trainer", "Seconds", "Transitions", "Success"],
        [[name, f"{x[0]:.0f}", f"{x[1]:,}", f"{x[2]:.0%}"] for name, x in results.items()],
    )


if __name__ == "__main__":
    main()
