"""python -m pql_hydra.doctor [task=NAME] [KEY=VALUE ...] [--modes] [--config-dir DIR]

Prints versions, devices and usable simulators, and checks weight sync. With task=..., and any
other keys of the train command, it also runs that task under random actions. For a legged robot it
shows what was understood of the model and of any clips. --write-task DIR/task/NAME.yaml saves the
model's part for editing.

With device=cuda or --modes, it first trains for a few ticks in each mode: eager, compiled, captured
and concurrent. It compares and times them, and prints a block to paste into a bug report.
"""

from __future__ import annotations

import argparse
import contextlib
import functools
import sys
from pathlib import Path
from typing import Any

from pql_hydra.cli.command import FAILED, run_command
from pql_hydra.cli.overrides import key_of
from pql_hydra.config.composer import Composer
from pql_hydra.config.resolve import resolve
from pql_hydra.config.schema import Config
from pql_hydra.config.task_file import check_task_path, write_task
from pql_hydra.envs.backend import Backend
from pql_hydra.envs.registry import SHIPPED, backend_of, mujoco_problem
from pql_hydra.errors import InputError, known_failures
from pql_hydra.imports import installed
from pql_hydra.robot_models.layout import is_prepared
from pql_hydra.runs.folder import versions
from pql_hydra.runtime.hardware import core_count, free_memory
from pql_hydra.training import mode_report
from pql_hydra.training.mode_comparison import compare_modes, run_in_child

STEPS, SECONDS = 1100, 10.0


def show(name: str, fact: object) -> None:
    print(f"{name:<14}{fact}", flush=True)


def check_machine() -> list[str]:
    import torch

    from pql_hydra.runtime.compiler import can_compile

    show("versions", ", ".join(f"{name} {version}" for name, version in versions().items()))
    devices = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    for device in devices:
        name = f"{core_count()} cores" if device == "cpu" else torch.cuda.get_device_name(device)
        compiles = "compiles" if can_compile(device.partition(":")[0]) else "cannot compile"
        show(device, f"{name}, {free_memory(device) / 1e9:.1f} GB free, {compiles}")
    for backend in SHIPPED:
        missing = [fix for module, fix in backend.requires.items() if not installed(module)]
        show(backend.name, f"missing. {missing[0]}" if missing else backend.status())
    broken = [device for device in devices if not weights_sync(device)]
    show("weight sync", "failed" if broken else f"ok ({', '.join(devices)})")
    return [f"weights do not sync to {device}" for device in broken]


def weights_sync(device: str) -> bool:
    """Whether a blend and a copy onto `device` give the weights worked out in NumPy."""
    import numpy as np

    from pql_hydra.core.spec import EnvSpec
    from pql_hydra.networks.actor_critic import MLPTQCModel

    source, target = (MLPTQCModel(EnvSpec(3, (-1.0,), (1.0,)), [8], [8]) for _ in range(2))
    target.to(device)
    for decay in (0.75, 0.0):
        old, new = target.get_weights(), source.get_weights()
        source.sync_weights_to(target, decay)
        for name, value in target.get_weights().items():
            if not np.allclose(value, decay * old[name] + (1 - decay) * new[name], atol=1e-6):
                return False
    return True


def show_robot(env: Any, backend: Backend, task_file: Path | None) -> None:
    from pql_hydra.envs.wrappers import innermost

    physics = getattr(innermost(env), "physics", None)
    if physics is None or not (backend.model_key() and is_prepared(physics.model)):
        if task_file:
            raise InputError(
                "--write-task is for task=Velocity or Track, with task.kwargs.model=FILE."
            )
        return
    from pql_hydra.robot_models import summary

    model, facts = physics.model, env.spec.facts
    scales = dict(zip(facts["joint_names"], facts["action_scale"]))
    print(f"\n{summary.joint_table(model, scales)}\n")
    for heading, line in summary.findings(model):
        show(heading, line)
    if backend.motion_key():
        show_clips(innermost(env))
    if task_file:
        keys = summary.explicit_keys(model, scales)
        command = write_task(task_file, backend.located_task(), keys)
        show("written", f"{task_file}. To train it: {command}")


def show_clips(env: Any) -> None:
    from pql_hydra.motions.summary import findings
    from pql_hydra.tasks.tracking.errors import standing_error

    task, model = env.task, env.physics.model
    for heading, line in findings(task.motions, model, task.dt):
        show(heading, line)
    error = standing_error(task.reference.bodies, model)
    show("pose_error", f"{error:.3f} m for a robot that stands still, in its default pose")


def check_task(config: Config, task_file: Path | None = None) -> list[str]:
    from pql_hydra.envs.action_bounds import check_bounds
    from pql_hydra.envs.conformance import check_env
    from pql_hydra.envs.factory import build_env

    backend = backend_of(config.task, config.sim)
    backend.cuda_graphs = config.cuda_graphs
    with contextlib.closing(build_env(backend, config.num_envs, config.device, new=True)) as env:
        spec = env.spec
        show("task", f"{config.task.label}, {env.num_envs:,} environments, {spec.describe()}")
        show("simulator", backend.describe())
        for group, terms in spec.groups.items():
            show(group, ", ".join(f"{k} [{x.start}:{x.stop}]" for k, x in terms.items()) or "none")
        show(
            "bounds", " ".join(f"[{a:g}, {b:g}]" for a, b in zip(spec.action_low, spec.action_high))
        )
        show_robot(env, backend, task_file)
        check_bounds(spec)
        found = check_env(env, STEPS, SECONDS)
    if found.problems:
        return found.problems
    show("values", f"largest {found.largest:.3g}, {found.bad:,} of {found.steps:,} steps exploded")
    show("episode ends", f"{found.terminated:,} terminated, {found.truncated:,} timed out")
    show("speed", f"{found.steps / found.seconds:,.0f} steps a second")
    if not found.terminated + found.truncated:
        show("warning", "no episode ended in this time; check that the task has a time limit")
    if found.bad > 0.01 * found.steps:
        cause = f". In the latest, {found.explosion_cause}" if found.explosion_cause else ""
        return [f"many steps exploded, with task.value_limit={config.task.value_limit:g}{cause}"]
    return []


def check_modes(overrides: list[str], device: str, config_dir: str | None) -> list[str]:
    tasks = [overrides]
    if not names_a_task(overrides):  # one in pure torch, and one that brings the simulator in
        tasks = [["task=Pendulum", *overrides]]
        if mujoco_problem() is None or installed("isaacgym"):
            tasks.append(["task=Ant", *overrides])
    run = functools.partial(run_in_child, config_dir=config_dir)
    lines, problems = mode_report.machine_lines(device), []
    print("Trying each mode. Compiling can take minutes.", file=sys.stderr, flush=True)
    for keys in tasks:
        outcomes = []
        for outcome in compare_modes(keys, device != "cpu", run):
            print(f"{outcome.mode}: {outcome.verdict}", file=sys.stderr, flush=True)
            outcomes.append(outcome)
        lines += mode_report.outcome_lines(keys, outcomes)
        problems += [f"the {outcome.mode} mode" for outcome in outcomes if not outcome.ok]
    print(mode_report.block(lines), flush=True)
    return [f"{mode} did not pass" for mode in dict.fromkeys(problems)]


def names_a_task(overrides: list[str]) -> bool:
    return any(
        key_of(item).partition(".")[0] in ("task", "sim", "experiment") for item in overrides
    )


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser("python -m pql_hydra.doctor", usage=__doc__)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--config-dir", "-cd")
    parser.add_argument("--modes", action="store_true")
    parser.add_argument("--write-task", type=Path)
    args = parser.parse_intermixed_args(arguments)
    if args.write_task:
        check_task_path(args.write_task)
        if not names_a_task(args.overrides):
            raise InputError("--write-task needs task=Velocity and task.kwargs.model=FILE.")
    overrides, config, problems = args.overrides, None, []
    modes = args.modes or any(item.lower().startswith("device=cuda") for item in overrides)
    own_tasks = modes and not names_a_task(overrides)  # the default one may need MuJoCo
    if overrides or modes:  # first, as it may have to import Isaac Gym before torch
        composer = Composer(args.config_dir)
        keys = ["task=Pendulum", *overrides] if own_tasks else overrides
        config = resolve(composer.request(composer.overrides(keys)).values)
    if config and modes:  # before the checks in this process, which a faulty GPU would end
        problems += check_modes(overrides, config.device, args.config_dir)
    with known_failures():
        problems += check_machine()
        if config and not own_tasks:
            problems += check_task(config, args.write_task)
    for problem in problems:
        show("problem", problem)
    return FAILED if problems else 0


if __name__ == "__main__":
    run_command(main)
