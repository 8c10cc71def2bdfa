"""Assembles the agent, the simulators and the engine that a config describes."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import os
from pathlib import Path
from typing import Any, Mapping, cast

import torch

from pql_hydra.algorithms.registry import spec_of
from pql_hydra.config.schema import Config, OnPolicyConfig
from pql_hydra.core.agent import Agent
from pql_hydra.core.env import SUCCESS_TERMS, Env, term_names
from pql_hydra.demos.fit import as_rows
from pql_hydra.demos.loading import load_demos, reload_demos
from pql_hydra.distributed.lockstep import Leader
from pql_hydra.distributed.place import Place
from pql_hydra.distributed.saved_state import state_for
from pql_hydra.distributed.share import connected, share_of
from pql_hydra.distributed.team import Team
from pql_hydra.envs.action_bounds import check_bounds
from pql_hydra.envs.factory import build_env
from pql_hydra.envs.goals import goals_of
from pql_hydra.envs.registry import backend_of
from pql_hydra.envs.stored_model import ModelFiles, StoredModel
from pql_hydra.envs.task_env import TaskEnv
from pql_hydra.envs.wrappers import innermost
from pql_hydra.errors import InputError
from pql_hydra.networks.bodies import require_body
from pql_hydra.networks.recurrent import require_memory_cell
from pql_hydra.robot_models.layout import notes_of
from pql_hydra.robot_models.notes import summary_rows
from pql_hydra.runs.fit import require_fit, robot_of
from pql_hydra.runs.loading import read_agent
from pql_hydra.runs.objective import COMMON, Objective
from pql_hydra.runtime.allocator import keep_freed_memory
from pql_hydra.runtime.compiler import can_compile
from pql_hydra.runtime.engine import Engine, EngineOptions, derive_seed
from pql_hydra.runtime.on_policy import OnPolicyEngine
from pql_hydra.runtime.pql import PQLEngine
from pql_hydra.storage.episodes import Episodes
from pql_hydra.symmetry.choice import Symmetry
from pql_hydra.training.evaluation_step import EvaluationStep
from pql_hydra.training.fast_paths import fast_paths_of
from pql_hydra.training.fine_tuning import lineage, take_weights
from pql_hydra.training.memory import bytes_per_transition, require_memory
from pql_hydra.training.teacher import WithTeacher, teacher_from
from pql_hydra.training.timers import Progress
from pql_hydra.training.wandb_names import check_wandb_names


class Trainer:
    """Touches no folder. `checkpoint`, read from `source`, is a state to go on from, and
    `stored_*` are its run's copies of the robot, of `algo.demos` and of the task's clips.
    With a `team`, all of its processes must make theirs at once."""

    def __init__(
        self,
        config: Config,
        checkpoint: Mapping[str, Any] | None = None,
        source: str = "",
        stored_model: StoredModel | None = None,
        stored_demos: Path | None = None,
        stored_motion: StoredModel | None = None,
        team: Team | None = None,
    ) -> None:
        self.team, self.place = team, team.place if team else Place()
        self.config, self.progress, self._stored_demos = config, Progress(), stored_demos
        self.backend = backend_of(config.task, config.sim)
        self.backend.stored_model, self.backend.cuda_graphs = stored_model, config.cuda_graphs
        self.backend.stored_motion = stored_motion
        with contextlib.ExitStack() as self._open:  # a simulator must not stay open after a refusal
            self._build(share_of(config, self.place), checkpoint, source)
            self._open = self._open.pop_all()

    def _build(self, config: Config, checkpoint: Mapping[str, Any] | None, source: str) -> None:
        """`config` is this process's share of `self.config`."""
        task, device, on_policy = config.task, torch.device(config.device), _on_policy(config)
        if self.team and device.type == "cuda":
            torch.cuda.set_device(device)
        backend = self.backend
        start = _read("init_from", config.init_from) if checkpoint is None else None
        self.teacher = _teacher(config, start) if checkpoint is None else checkpoint.get("teacher")
        if checkpoint is None:
            check_wandb_names(config.logger)
        keep_freed_memory()
        torch.set_num_threads(int(config.threads))
        # Evaluation's few environments come first, to give the sizes before any large build.

        def build(num_envs: int, secondary: bool = False) -> Env:
            env = build_env(
                backend, num_envs, config.device, secondary, config.seed, new=checkpoint is None
            )
            return self._open.enter_context(contextlib.closing(env))

        episodes = config.eval.episodes
        self.eval_env = build(episodes, secondary=True) if episodes else None
        first = self.eval_env or build(config.num_envs)
        spec = first.spec
        check_bounds(spec)
        if checkpoint is None:
            _require_metric(config, first)
        model = backend.stored_model.copy.file if backend.stored_model else backend.model_file()
        #: The robot's files as they were loaded, for the run's folder to keep.
        self.model_files = ModelFiles.of(model) if model else None
        motion = backend.motion_path()
        self.motion_files = ModelFiles.of_motion(motion) if motion else None
        self.robot = robot_of(first, backend)
        physics = getattr(innermost(first), "physics", None)
        self._robot_notes = notes_of(physics.model) if physics and self.robot else []
        starts_from = f"init_from={config.init_from}"
        teacher = f"algo.teacher={_teacher_of(config)}"
        if checkpoint is not None:
            require_fit(checkpoint, source, first, backend)
        if start is not None:
            require_fit(start, starts_from, first, backend, "start")
        if self.teacher and checkpoint is None:
            require_fit(self.teacher, teacher, first, backend, "teach")
        self.demos = self._demos(checkpoint, first)
        self._demos_digest = self.demos.digest() if self.demos else None
        has_goals = not on_policy and config.algo["hindsight"]
        goals = goals_of(first, task, self._open) if has_goals else None
        compiled = config.compile and can_compile(device.type)
        require_memory(config, spec, compiled, self.place.local_size)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(derive_seed(self.config.seed, "weights"))
            self.agent = Agent(spec_of(config.algo).build(spec, **self.config.algo)).to(device)
        if checkpoint is None:
            require_body(self.agent, config.algo["body"])
            require_memory_cell(self.agent)
        if checkpoint is not None:
            self.agent.load_checkpoint(checkpoint, source)
        elif start is not None:
            take_weights(self.agent, start, starts_from)
        if self.teacher:  # this refuses one whose terms the task lacks
            WithTeacher(first, self.teacher, teacher)
        if checkpoint is None:
            self.symmetry = Symmetry.of_new_run(self.agent, backend, self.teacher)
        else:
            self.symmetry = Symmetry.of_checkpoint(checkpoint)
        self.env = build(config.num_envs) if self.eval_env else first
        # Again, as the simulator has now taken its share.
        require_memory(config, spec, compiled, self.place.local_size)
        self.spec = self.agent.spec
        #: What the simulators spent on their own kernels, until a loop counts it.
        self.compile_seconds = sum(env.compile_seconds for env in {first, self.env})
        self.fast_paths = fast_paths_of(config, self.agent.algorithm, self.env)
        if not self.fast_paths.captures_actor:
            self.env.capturable_with = first.capturable_with = ()
        self.evaluation_step = (
            EvaluationStep(self.agent, self.eval_env, compiled) if self.eval_env else None
        )
        demos = as_rows(self.demos, spec) if self.demos else None
        self._imitation = demos and demos.imitation_weight(config.algo["imitation"], spec)
        options = EngineOptions(
            seed=config.seed,
            reward_scale=task.reward_scale,
            compile=config.compile,
            mixed_precision=self.fast_paths.mixed_precision,
            cuda_graphs=config.cuda_graphs,
            default_actor_stream=backend.default_stream,
            transform=self.symmetry.transform(),
            demos=demos,
            goals=goals,
        )
        if self.team:
            options = connected(options, self.team, self.config, config)
            if isinstance(inner := innermost(self.env), TaskEnv):
                inner.run_info.other_envs = options.other_envs
        self.engine: Engine
        if on_policy:
            env = WithTeacher(self.env, self.teacher, teacher) if self.teacher else self.env
            self.engine = OnPolicyEngine(self.agent, env, config.topology.name, options)
        else:
            self.engine = PQLEngine(self.agent, self.env, config.topology, options)
        if start is not None:
            self.engine.start_from(*lineage(start))
        if checkpoint is not None:
            state = state_for(checkpoint["engine"], self.place, self.config.num_envs)
            if checkpoint["config"]["sim"]["name"] != config.sim.name:
                state = {**state, "worlds": None}  # another simulator's episodes
            self.engine.load_state_dict(state)
            self.progress = Progress(**checkpoint["progress"])
        if self.team and not self.place.rank:
            self.engine = cast(Engine, Leader(self.engine, self.team))

    def _demos(self, checkpoint: Mapping[str, Any] | None, env: Env) -> Episodes | None:
        config = self.config
        if _on_policy(config) or not (source := config.algo["demos"]):
            return None
        if checkpoint is None:
            return load_demos(source, config.task, env)
        return reload_demos(source, config.task, checkpoint["demos_digest"], self._stored_demos)

    @property
    def budget_used(self) -> float:
        return self.config.budget_used(*self.charged)

    @property
    def charged(self) -> tuple[int, float]:
        """The steps and seconds that count against the budget."""
        return self.progress.charged(vars(self.engine.counters))

    def checkpoint(self, with_replay: bool) -> dict[str, Any]:
        """The engine must be paused."""
        return {
            **self.agent.checkpoint(),
            "robot": self.robot,
            "config": self.config.model_dump(),
            "progress": dataclasses.asdict(self.progress),
            "engine": self.engine.state_dict(with_replay),
            **self.symmetry.checkpoint(),
            **({"teacher": self.teacher} if self.teacher else {}),
            **({"demos_digest": self._demos_digest} if self.demos else {}),
        }

    def small_checkpoint(self) -> dict[str, Any]:
        """Enough to evaluate, export or start another run from. The engine must be paused."""
        content, moments = self.checkpoint(False), self.agent.optimizer_state()
        state = content.pop("engine")
        content["agent"] = {k: x for k, x in content["agent"].items() if k not in moments}
        origin = {key: state[key] for key in ("counters", "reward_scale")}
        return {**content, "without_optimizers": True, "lineage": origin}

    def describe(self) -> dict[str, str]:
        """The start summary."""
        config, topology, spec = self.config, self.config.topology, self.agent.spec
        if _on_policy(config):
            data = {"rollout": f"{config.algo['horizon']} steps, {config.algo['epochs']} epochs"}
        else:
            samples = config.algo["batch_size"] * topology.value_updates_per_tick
            samples /= topology.actor_steps_per_tick * config.num_envs
            megabytes = bytes_per_transition(config, spec) * topology.replay_capacity / 1e6
            data = {
                "replay": f"{topology.replay_capacity:,} transitions, {megabytes:,.4g} MB",
                "samples per transition": f"{samples:.3g}",
            }
        if self.demos:
            count, steps = int(self.demos.ends.sum()), len(self.demos.ends)
            mean, share = self.demos.reward.sum() / count, config.algo["demo_share"]
            data["demonstrations"] = (
                f"{count:,} episodes of {steps:,} steps in all, with a mean return of "
                f"{mean:,.4g}: {share:.0%} of a batch"
            )
            if self._imitation:
                data["demonstrations"] += f", imitated with a weight of {self._imitation:g}"
        if not _on_policy(config) and config.algo["hindsight"]:
            data["hindsight"] = f"{config.algo['hindsight']:.0%} of a batch"
        given = {"name": config.name, "starts from": config.init_from}
        given["teacher"] = config.algo["teacher"] if self.teacher else None
        updates = "compiled" if self.engine.compiled else "eager"
        limits = [
            f"{limit:,.10g} {unit}"
            for limit, unit in ((config.max_steps, "steps"), (config.max_seconds, "s"))
            if limit is not None
        ]
        return {
            **{key: value for key, value in given.items() if value},
            "algorithm": f"{config.algo.get('target') or config.algo['name']}, seed {config.seed}",
            "task": f"{config.task.label}, {config.num_envs:,} environments, {spec.describe()}",
            **summary_rows(self._robot_notes),
            **self.symmetry.summary_rows(),
            "device": f"{config.device}, {updates} updates, topology {topology.name}",
            **({"processes": f"{self.place.size}, which share the totals"} if self.team else {}),
            **self.fast_paths.losses,
            "simulator": self.backend.describe(),
            "preset": config.preset,
            **data,
            "updates start at": f"step {self.engine.first_update_step:,}",
            "budget": " or ".join(limits) or "none: runs until stopped",
        }

    def close(self) -> None:
        self.engine.close()
        self._open.close()


def _on_policy(config: Config) -> bool:
    return isinstance(config, OnPolicyConfig)


def _require_metric(config: Config, eval_env: Env) -> None:
    """Takes one step, to see the task's terms. Each evaluation starts with a reset."""
    objective = Objective.of(config.eval)
    if objective.metric in COMMON:
        return
    eval_env.reset(0)
    middle = (torch.tensor(eval_env.spec.action_low) + torch.tensor(eval_env.spec.action_high)) / 2
    step = eval_env.step(middle.to(eval_env.device).repeat(eval_env.num_envs, 1))
    terms = term_names(step.info)
    flags = eval_env.flag_terms() | set(SUCCESS_TERMS).intersection(terms)
    hint = ""
    if config.task.library == "gym":  # whose flags show only once they have been reported
        flags, hint = set(terms), " An entry of `info` needs task.info_keys=[NAME]."
    objective.require_logged(terms, flags, hint)


def _teacher_of(config: Config) -> str | None:
    return config.algo.get("teacher") if _on_policy(config) else None


def _teacher(config: Config, start: Mapping[str, Any] | None) -> dict[str, Any] | None:
    """That of a new run. A student that it starts from holds its own, should the folder be gone."""
    if not (path := _teacher_of(config)):
        return None
    if (
        start
        and "teacher" in start
        and start["algo"]["teacher"] == path
        and not os.path.exists(path)
    ):
        return copy.deepcopy(start["teacher"])
    return teacher_from(_read("algo.teacher", path) or {}, f"algo.teacher={path}")


def _read(key: str, path: str | None) -> dict[str, Any] | None:
    try:
        return read_agent(path, f"give {key}=") if path else None
    except InputError as error:
        raise InputError(f"{key}: {error}") from None
