"""The managed Python API: the command line's keys and code path, as objects."""

from __future__ import annotations

import copy
import functools
import operator
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any, Callable, ClassVar, Mapping, Sequence, TypeVar, Union

from pql_hydra.cli.hydra_access import escaped
from pql_hydra.cli.overrides import is_chosen_by_a_file, key_of, leaves, literal
from pql_hydra.config.composer import Composer
from pql_hydra.config.inheritance import read_config_file
from pql_hydra.config.resolve import resolve
from pql_hydra.config.schema import Config
from pql_hydra.envs.gym_factories import is_factory, is_factory_id, register_factory
from pql_hydra.envs.registry import backend_of
from pql_hydra.envs.stored_model import MOTION_FOLDER, StoredModel
from pql_hydra.errors import InputError, suggest
from pql_hydra.errors.hints import other_name_hint
from pql_hydra.imports import target_of
from pql_hydra.runs.folder import RunFolder, find_checkpoint
from pql_hydra.runs.loading import load_saved
from pql_hydra.runs.resumed_config import BUDGETS
from pql_hydra.training.run import train_in

if TYPE_CHECKING:
    import numpy as np

    from pql_hydra.core.agent import Agent
    from pql_hydra.core.env import Env
    from pql_hydra.training.trainer import Trainer

M = TypeVar("M", bound="ManagedAgent")
Overrides = Union[Sequence[str], Mapping[str, Any]]
#: A name, a Task class, or what makes one Gymnasium environment.
TaskChoice = Union[str, type, Callable[[], Any]]


class ManagedAgent:
    """An agent with its task and its run folder.

    `keys` are the command line's top-level keys and groups, such as `task="Pendulum"` and
    `seed=0`. Dotted ones go in `overrides`, such as `{"algo.gamma": 0.98}`. `config` and
    `config_dir` are `--config` and `--config-dir`, and `run_dir` is `hydra.run.dir`.
    """

    algo_names: ClassVar[tuple[str, ...]]
    #: What the config was composed from, until learning has settled its schedule.
    _unstarted: tuple[Composer, list[str]] | None

    def __init__(
        self,
        task: TaskChoice | None = None,
        *,
        overrides: Overrides = (),
        config: str | Path | None = None,
        config_dir: str | Path | None = None,
        run_dir: str | Path | None = None,
        **keys: Any,
    ) -> None:
        if run_dir is not None:
            keys["hydra.run.dir"] = run_dir
        from_file = read_config_file(Path(config).expanduser()) if config is not None else {}
        arguments, from_file = _arguments(task, keys, overrides, from_file)
        picked = [key for key, _ in leaves(from_file)] + [key_of(item) for item in arguments]
        composer = Composer(config_dir)
        is_picked = {"algo", "algo.name"} & set(picked) or is_chosen_by_a_file(
            composer.loader, "algo", composer.overrides(arguments, from_file)
        )
        default = [] if is_picked else [f"algo={self.algo_names[0]}"]
        arguments = composer.overrides([*default, *arguments], from_file)
        request = composer.request(arguments)
        if request.is_sweep:
            raise InputError(
                "This config is a sweep, which is for the command line. For one run of it, add "
                "hydra.mode=RUN."
            )
        if request.values["resume"] is not None:
            raise InputError(
                f"resume is for the command line. Use {type(self).__name__}.load(path)."
            )
        self._setup(resolve(request.values).model_dump(), request.folder)
        self._unstarted = composer, arguments

    def _setup(self, values: dict[str, Any], run_dir: Path) -> None:
        if values["algo"]["name"] not in self.algo_names and not values["algo"].get("target"):
            raise InputError(f"algo={values['algo']['name']} does not suit {type(self).__name__}.")
        #: The resolved keys, the run folder, and the content of summary.json after `learn`.
        self.config, self.run_dir = values, run_dir
        self.summary: dict[str, Any] | None = None
        self._trainer: Trainer | None = None
        self._loaded: tuple[Agent, dict[str, Any]] | None = None
        self._loaded_from: Path | None = None  # that run has its robot, clips and demonstrations
        self._owns_folder = False
        self._unstarted = None

    @classmethod
    def load(
        cls: type[M],
        path: str | Path,
        *,
        device: str = "auto",
        run_dir: str | Path | None = None,
        task: Callable[[], Any] | None = None,
    ) -> M:
        """Open a checkpoint, or a run folder's latest one. `predict` needs no simulator, and
        `learn` goes on from the saved state in a new run folder. A run that was given an
        environment factory needs it again for that, as `task`."""
        agent, content = load_saved(path)
        values = content.get("config", {"algo": content["algo"]})
        if task is not None:
            if not (is_factory(task) and is_factory_id(values.get("task", {}).get("id"))):
                raise InputError(
                    "load takes as task only a function, for a run that was given one."
                )
            values = {**values, "task": {**values["task"], "id": register_factory(task)}}
        self = cls.__new__(cls)
        folder = Path(run_dir or Composer().request([]).folder).expanduser().resolve()
        self._setup({**values, "device": device}, folder)
        self._loaded = agent, content
        file = find_checkpoint(path).resolve()
        self._loaded_from = file.parent.parent if file.parent.name == "checkpoints" else None
        return self

    @property
    def agent(self) -> Agent:
        """The Agent layer, with `algorithm` and `algorithm.model` below it."""
        return self._loaded[0] if self._loaded else self._built().agent

    def learn(
        self: M,
        max_steps: float | None = None,
        max_seconds: float | None = None,
        callbacks: Sequence[Callable[[M, dict[str, float]], object]] = (),
        **unknown: Any,
    ) -> M:
        """Train for this much more, or for the configured budget if neither is given. After each
        evaluation, each callback gets this agent and the metrics. A true result ends the run."""
        for key in unknown:
            hint = other_name_hint(key, ()) or suggest(key, [*BUDGETS, "callbacks"])
            raise InputError(f"learn takes no {key}. {hint}")
        if not isinstance(callbacks, Sequence) or not all(map(callable, callbacks)):
            raise InputError("callbacks must be a list of functions, each as f(agent, metrics).")
        if callbacks and not self.config.get("eval", {}).get("episodes", 1):
            raise InputError("callbacks follow each evaluation, but eval.episodes=0.")
        calls = [functools.partial(callback, self) for callback in callbacks]
        started, folder = time.perf_counter(), RunFolder(self.run_dir)
        budget = {"max_steps": max_steps, "max_seconds": max_seconds}
        if max_steps is None and max_seconds is None:
            budget = {key: self.config.get(key) for key in budget}
        if not self._owns_folder:
            folder.require_unused()
        self._fit_to_budget(budget)
        trainer = self._built()
        if trainer.agent.spec != trainer.spec:
            raise InputError(
                "The restored agent has other action bounds than its task. Set task.action_low "
                "and task.action_high to match, or restore only agent.algorithm.model."
            )
        more = Config.parse({**trainer.config.model_dump(), **budget})
        steps, seconds = trainer.charged
        totals = {
            "max_steps": more.max_steps and more.max_steps + steps,
            "max_seconds": more.max_seconds and more.max_seconds + seconds,
        }
        trainer.config = trainer.config.model_copy(update=totals)
        with folder.held():
            if not self._owns_folder:
                folder.require_unused()
                # A new folder has no best checkpoint yet.
                trainer.progress.best_return = trainer.progress.best_score = None
            self._owns_folder, self._unstarted = True, None
            trainer.engine.adopt_changes()
            try:
                self.summary = train_in(folder, trainer, time.perf_counter() - started, calls)
            except BaseException as error:
                if isinstance(error, Exception) or trainer.engine.in_simulator:
                    self.close()  # the environments may be mid-step, so the next call builds others
                raise
        return self

    def predict(self, obs: Any, deterministic: bool = True, *, reset: Any = None) -> np.ndarray:
        """Actions in the task's units, for one observation or a batch. `reset` is for a policy
        with a state, as in `Agent.predict`."""
        return self.agent.predict(obs, reset) if deterministic else self.agent.sample(obs, reset)

    def save(self, path: str | Path) -> None:
        """Write a checkpoint. It includes replay if `checkpoint.replay` is true."""
        from pql_hydra.storage.checkpoint import write_checkpoint

        if self._loaded:
            return write_checkpoint(path, {**self._loaded[1], **self.agent.checkpoint()})
        trainer = self._built()
        return write_checkpoint(path, trainer.checkpoint(trainer.config.checkpoint.replay))

    def close(self) -> None:
        """Release the simulators. `predict` and `save` still work."""
        if self._trainer is not None:
            trainer, self._trainer = self._trainer, None
            self._loaded = trainer.agent, trainer.checkpoint(trainer.config.checkpoint.replay)
            trainer.close()

    def _fit_to_budget(self, budget: dict[str, Any]) -> None:
        """Gives a new run's keys that follow its budget the values that the command line would."""
        if self._unstarted is None or all(self.config[key] == budget[key] for key in BUDGETS):
            return
        checked = Config.parse({**self.config, **budget})
        composer, arguments = self._unstarted
        fitted = [x for x in arguments if key_of(x) not in BUDGETS]
        fitted += [f"{key}={literal(getattr(checked, key))}" for key in BUDGETS]
        old, new = (dict(leaves(composer.request(x).values)) for x in (arguments, fitted))
        changed = {key: value for key, value in new.items() if value != old.get(key)}
        values = copy.deepcopy(self.config)
        for key, value in changed.items():
            *groups, leaf = key.split(".")
            functools.reduce(operator.getitem, groups, values)[leaf] = value
        self.config, self._unstarted = resolve(values).model_dump(), (composer, fitted)
        if changed.keys() - set(BUDGETS) and (self._trainer or self._loaded):
            self._rebuild()

    def _rebuild(self) -> None:
        """Starts afresh under `self.config`, with the weights that the agent has now."""
        self.close()
        before, self._loaded = self.agent, None
        after = self._built().agent
        after.load_checkpoint(before.checkpoint(), "The agent")
        # The user may hold the earlier agent or its parts, which must see what is learned.
        tensors = after.state_dict()
        for name, tensor in before.state_dict(keep_vars=True).items():
            tensor.data = tensors[name]

    def _built(self) -> Trainer:
        if self._trainer is None:
            content = self._loaded and {**self._loaded[1], **self.agent.checkpoint()}
            if content and "lineage" in content:
                raise InputError("A step_*.pt is too small to go on from. Use init_from=PATH.")
            if content and "engine" not in content:
                raise InputError("This checkpoint was saved by Agent.save, so it names no task.")
            config = resolve(self.config)
            from pql_hydra.training.trainer import Trainer

            model = motion = demos = None
            if run := self.run_dir if self._owns_folder else self._loaded_from:
                model, motion = StoredModel.of_run(run), StoredModel.of_run(run, MOTION_FOLDER)
                demos = RunFolder(run).demos
            for files in filter(None, (model, motion)):
                files.tell_if_original_changed()
            self._trainer = Trainer(config, content or None, "The checkpoint", model, demos, motion)
            self._loaded = None
        return self._trainer


def _arguments(
    task: Any, keys: dict[str, Any], overrides: Overrides, from_file: dict[str, Any]
) -> tuple[list[str], dict[str, Any]]:
    """The command line, and the config file, that these stand for."""
    if isinstance(overrides, str):
        raise InputError(f"overrides must be a list or a dict, such as [{overrides!r}].")
    values = dict(leaves(keys))
    if isinstance(overrides, Mapping):
        values, overrides = {**values, **dict(leaves(overrides))}, ()
    task = values.pop("task", task)
    if isinstance(values.get("algo"), type):
        values["algo.target"] = target_of(values.pop("algo"))
    if is_factory(task):
        values = {"task": "gym", "task.id": register_factory(task), **values}
    elif isinstance(task, type):
        own = {"name": task.__name__, "target": target_of(task), "library": None, "id": None}
        others = {key: value for key, value in leaves(from_file) if key != "task"}
        from_file = {**others, **dict(leaves(own, "task."))}
    elif isinstance(task, str):
        values = {"task": task, **values}
    elif task is not None:
        raise InputError(
            "task must be a name, a Task class, or a function that makes one Gymnasium "
            f"environment, such as lambda: gymnasium.make(ID). It is a {type(task).__name__}."
        )
    if values.get("name") is not None:
        values["name"] = escaped(str(values["name"]))
    return [*(f"{key}={literal(x)}" for key, x in values.items()), *overrides], from_file


def make_env(
    task: TaskChoice,
    num_envs: int,
    *,
    seed: int = 0,
    overrides: Overrides = (),
    config_dir: str | Path | None = None,
) -> Env:
    """Any task as batched environments, already reset with `seed`, for a loop of your own."""
    keys = {"num_envs": num_envs, "seed": seed}
    if "algo" not in map(key_of, overrides):  # no replay is made, so any num_envs fits
        keys["topology.replay_capacity"] = 10**10
    composer = Composer(config_dir)
    config = resolve(
        composer.request(composer.overrides(*_arguments(task, keys, overrides, {}))).values
    )
    from pql_hydra.envs.factory import build_env

    backend = backend_of(config.task, config.sim)
    backend.cuda_graphs = config.cuda_graphs
    env = build_env(backend, config.num_envs, config.device, seed=seed, new=True)
    env.reset(config.seed)
    return env


class SAC(ManagedAgent):
    algo_names = ("sac",)


class TD3(ManagedAgent):
    algo_names = ("td3", "ddpg")


class TQC(ManagedAgent):
    algo_names = ("tqc",)


class PPO(ManagedAgent):
    algo_names = ("ppo",)


class Student(ManagedAgent):
    algo_names = ("distill",)


def train_ppo(task: TaskChoice | None = None, **keys: Any) -> PPO:
    """`PPO(task, **keys).learn()`."""
    return PPO(task, **keys).learn()


def train_sac(task: TaskChoice | None = None, **keys: Any) -> SAC:
    """`SAC(task, **keys).learn()`."""
    return SAC(task, **keys).learn()


def train_td3(task: TaskChoice | None = None, **keys: Any) -> TD3:
    """`TD3(task, **keys).learn()`."""
    return TD3(task, **keys).learn()


def train_tqc(task: TaskChoice | None = None, **keys: Any) -> TQC:
    """`TQC(task, **keys).learn()`."""
    return TQC(task, **keys).learn()
