"""Small runs, in this process or in a child."""

import json
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

from pql_hydra import train as train_command
from pql_hydra.cli.overrides import key_of
from pql_hydra.config.composer import Composer
from pql_hydra.config.resolve import resolve
from pql_hydra.imports import child_environment, installed
from pql_hydra.storage.checkpoint import read_checkpoint
from pql_hydra.training.trainer import Trainer
from support import fork_server

ROOT = Path(__file__).resolve().parents[2]
ALGOS = ["sac", "td3", "tqc", "ddpg"]
SMALL = [
    *("task=Pendulum", "logger=none", "compile=false", "device=cpu", "threads=1", "num_envs=8"),
    *("max_steps=160", "eval.episodes=2", "algo.warmup_steps=32", "algo.batch_size=16"),
    *("algo.actor_hidden=[16]", "algo.critic_hidden=[16]", "topology.replay_capacity=100"),
    *("topology.value_updates_per_tick=2", "topology.policy_updates_per_tick=1"),
    "topology.actor_steps_per_tick=1",
    "algo.lr_decay_updates=1000",  # so that a run may be extended without changing its past
    "eval.every_steps=null",
    "algo.symmetry=false",  # whose check takes seconds
    "preset=cpu",  # which spares composing a second time
]

REPLAY_KEYS = ("topology.", "algo.warmup_steps", "algo.batch_size")
CATEGORICAL = [[f"algo={algo}", "algo.critic_head=categorical"] for algo in ("sac", "td3", "ddpg")]


def needs(*modules):
    missing = [module for module in modules if not installed(module)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)}")


def small(*overrides):
    replaced = {key_of(override) for override in overrides}
    keys = SMALL
    if {"algo=ppo", "algo=distill"} & set(overrides):
        unused = REPLAY_KEYS + ("algo.critic_hidden",) * ("algo=distill" in overrides)
        keys = [key for key in SMALL if not key.startswith(unused)]
        keys += ["algo.horizon=4", "algo.epochs=2", "algo.minibatches=2"]
    return [key for key in keys if key_of(key) not in replaced] + list(overrides)


def config_of(*overrides, config_dir=None):
    composer = Composer(config_dir)
    return resolve(composer.request(composer.overrides(overrides)).values)


def trainer_of(*overrides):
    return Trainer(config_of(*small(*overrides)))


def trained_weights(trainer, ticks):
    for _ in range(ticks):
        trainer.engine.tick()
    with trainer.engine.paused():
        return {name: value.clone() for name, value in trainer.agent.state_dict().items()}


def train(folder, *overrides):
    assert train_command.main(small(*overrides, f"hydra.run.dir={folder}")) == 0
    return Path(folder)


def resume(folder, *overrides):
    assert train_command.main([f"resume={folder}", *overrides]) == 0
    return Path(folder)


def start(module, *arguments, **environment):
    return subprocess.Popen(
        [sys.executable, "-m", f"pql_hydra.{module}", *map(str, arguments)],
        env=child_environment(**environment),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process, status=0):
    try:
        out, err = process.communicate(timeout=400)
    finally:
        process.kill()
    assert process.returncode == status, out + err
    return out, err


def command(module, *arguments, status=0, **environment):
    return finish(start(module, *arguments, **environment), status)


def start_program(*arguments, **environment):
    """A script, or `-c CODE`, in a child that has imported torch already."""
    return fork_server.Program(
        [sys.executable, *map(str, arguments)],
        env=child_environment(**environment),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def program(*arguments, **environment):
    return finish(start_program(*arguments, **environment))[0]


def python(*arguments, **environment):
    """As `program`, but in a new interpreter, which takes seconds to import torch."""
    result = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=child_environment(**environment),
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def wait_for(condition, process):
    deadline = time.monotonic() + 200
    while not condition():
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.05)


def has_learned(folder):
    metrics = Path(folder) / "metrics.jsonl"
    return metrics.exists() and "value/loss" in metrics.read_text()


def rows(folder):
    return [json.loads(line) for line in (Path(folder) / "metrics.jsonl").read_text().splitlines()]


def summary(folder):
    return json.loads((Path(folder) / "summary.json").read_text())


def charged_steps(folder):
    """Those that count against the budget."""
    return summary(folder)["env_steps"] - summary(folder).get("refill_steps", 0)


def latest(folder):
    return read_checkpoint(Path(folder) / "checkpoints" / "latest.pt")


def differing(a, b):
    """The names of the tensors that are not the same bit for bit."""
    assert a.keys() == b.keys()
    return [name for name in a if not torch.equal(a[name].cpu(), b[name].cpu())]
