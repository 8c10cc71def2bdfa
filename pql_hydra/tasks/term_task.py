"""A task that is a list of named terms."""

from __future__ import annotations

from typing import Any, Callable, ClassVar, Mapping, TypeVar

import torch
from torch import Tensor

from pql_hydra.errors import InputError
from pql_hydra.tasks.base import MujocoTask, Outcome, Physics
from pql_hydra.tasks.fixed_conditions import fixed_conditions
from pql_hydra.tasks.terms import (
    KEY,
    Curriculum,
    Event,
    Metric,
    Observation,
    Reward,
    Term,
    Termination,
    configured,
)

T = TypeVar("T", bound=Term)


class TermTask(MujocoTask):
    """Subclasses give `terms`. A step acts, scores the result, and then has its events."""

    terms: ClassVar[Mapping[str, Term]] = {}
    max_episode_steps = 1000
    muted: tuple[str, ...] = ()  # events that a viewer has taken over

    def __init__(self, physics: Physics, terms: Mapping[str, Any] | None = None) -> None:
        super().__init__(physics)
        for name, term in self.terms.items():
            if not isinstance(term, Term):
                raise InputError(f"The term {name} must be wrapped, as in Reward({name}, 1.0).")
        self._changes = terms or {}
        self._terms = configured(self.default_terms(), terms)
        self._observations, self._rewards = self._of(Observation), self._of(Reward)
        self._terminations, self._metrics = self._of(Termination), self._of(Metric)
        self._events, self._curricula = self._of(Event), self._of(Curriculum)
        if all(term.privileged for term in self._observations.values()):
            raise InputError(f"{type(self).__name__} has no observation for the policy to see.")
        self.action = torch.zeros(self.num_envs, len(self.action_low), device=self.device)
        self.last_action = torch.zeros_like(self.action)
        self.terminated = torch.zeros(self.num_envs, dtype=torch.bool, device=self.device)
        self.noise = self.action.new_zeros(self.num_envs, 0)  # in ±1, for each of the columns
        model = physics.model
        self._rest = self.tensor(model.key_qpos[0] if model.nkey else model.qpos0)
        self._logged: list[str] = []  # the events and curricula that return something

    @classmethod
    def check_changes(cls, changes: Any, randomize: bool) -> None:
        """Refuses `task.kwargs.terms` keys that are typed for a stored run, if they would not do
        what they say. Building the task refuses unknown names."""
        if isinstance(changes, Mapping):
            known = {name: change for name, change in changes.items() if name in cls.terms}
            _check_changes(cls.terms, known, randomize)

    def check_new(self) -> None:
        """Refuses the settings of a new run that would not do what they say. Building the task
        does not, so that a stored run that has such settings goes on as it was."""
        defaults = self.default_terms()
        _check_changes(defaults, self._changes, self.run_info.randomize)
        for name, term in self._terms.items():
            term.check_ranges(f"{KEY}.{name}")
        for name, term in self._observations.items():
            if term.privileged and self._changes.get(name, {}).get("noise"):
                raise InputError(f"{KEY}.{name}.noise: a privileged observation has no noise.")
        had_reward = any(isinstance(term, Reward) and term.weight for term in defaults.values())
        if had_reward and not any(term.weight for term in self._rewards.values()):
            raise InputError(f"{KEY} leaves no reward with a weight, so there is nothing to learn.")

    def default_terms(self) -> Mapping[str, Term]:
        return self.terms

    def act(self, action: Tensor) -> None:
        """Step the physics."""
        self.physics.step(action)

    def start_state(self) -> tuple[Tensor, Tensor]:
        """`qpos` and `qvel` to start each world from: the first keyframe, at rest."""
        return self._rest.expand(self.num_envs, -1), torch.zeros_like(self.physics.qvel)

    def total_reward(self, terms: Tensor) -> Tensor:
        """`terms` is [terms, N], with their weights applied."""
        return terms.sum(0)

    def reset_every_world(self) -> None:
        everyone = torch.ones_like(self.terminated)
        self._happen("start", everyone)
        self._restart(everyone, ~everyone)
        if not self.noise.shape[1]:
            widths = [x.shape[1] for x in self.observe().values()]
            self.noise = self.action.new_zeros(self.num_envs, sum(widths))
        self._draw_noise()

    def reset(self, mask: Tensor) -> None:
        self._restart(mask, mask & (not self.run_info.evaluating))

    def clear(self, mask: Tensor) -> None:
        """Forget the episodes of the worlds in `mask`. The physics has been reset."""
        self.action = self.action.masked_fill(mask[:, None], 0.0)
        self.last_action = self.last_action.masked_fill(mask[:, None], 0.0)

    def step(self, action: Tensor) -> Outcome:
        self.last_action, self.action = self.action, action.clone()
        self.act(self.action)
        reward, self.terminated, info = self.outcome()
        with fixed_conditions(self.run_info):
            for name, event in self._active_events().items():
                if event.every is not None:
                    self._log(name, event, self.uniform(0, event.every) < self.dt)
        self._draw_noise()
        logged = {name: getattr(self, f"_value_of_{name}") for name in self._logged}
        return Outcome(reward, self.terminated, {**info, **logged})

    def outcome(self) -> Outcome:
        rewards = {k: x.weight * self._row(k, x(self)) for k, x in self._rewards.items()}
        # Flags stay bool, by which evaluation knows them.
        ends = {k: self._checked(k, x(self)).bool() for k, x in self._terminations.items()}
        metrics = {k: self._checked(k, x(self)) for k, x in self._metrics.items()}
        nothing = torch.zeros(self.num_envs, device=self.device)
        reward = self.total_reward(torch.stack([nothing, *rewards.values()]))
        terminated = torch.stack([nothing.bool(), *ends.values()]).any(0)
        return Outcome(reward, terminated, {**metrics, **rewards, **ends})

    def observe(self) -> dict[str, Tensor]:
        seen, start = {}, 0
        for name, term in self._observations.items():
            if not term.privileged:
                value = self._columns(term(self))
                end = start + value.shape[1]
                if term.noise and self.run_info.randomize and self.noise.shape[1]:
                    value = value + term.noise * self.noise[:, start:end]
                seen[name], start = value, end
        return seen

    def privileged(self) -> dict[str, Tensor]:
        terms = self._observations.items()
        return {name: self._columns(term(self)) for name, term in terms if term.privileged}

    def observer(self, changes: Any) -> Callable[[], Mapping[str, Tensor]]:
        """What gives `observe()` as another `task.kwargs.terms` would make it, with no noise."""
        terms = {k: x for k, x in self.default_terms().items() if isinstance(x, Observation)}
        chosen = configured(terms, {k: x for k, x in (changes or {}).items() if k in terms})
        clean: Any = {name: term.changed(name, {"noise": 0.0}) for name, term in chosen.items()}

        def observe() -> Mapping[str, Tensor]:
            own, self._observations = self._observations, clean
            try:
                return type(self).observe(self)  # the instance's own may be compiled
            finally:
                self._observations = own

        return observe

    def deployment_facts(self) -> dict[str, Any]:
        settings = {
            name: {k: x for k, x in term.arguments.items() if _is_plain(x)}
            for name, term in self._observations.items()
        }
        return {**super().deployment_facts(), "observation_settings": settings}

    def _of(self, kind: type[T]) -> dict[str, T]:
        return {name: term for name, term in self._terms.items() if isinstance(term, kind)}

    def _active_events(self) -> dict[str, Event]:
        events = ((name, x) for name, x in self._events.items() if name not in self.muted)
        return {name: x for name, x in events if x.always or self.run_info.randomize}

    def _restart(self, mask: Tensor, finished: Tensor) -> None:
        for name, curriculum in self._curricula.items():
            self._log(name, curriculum, finished)
        self.physics.reset(mask, *self.start_state())
        self.clear(mask)
        self._happen("reset", mask)

    def _happen(self, when: str, mask: Tensor) -> None:
        for name, event in self._active_events().items():
            if event.at == when:
                self._log(name, event, mask)

    def _log(self, name: str, term: Term, mask: Tensor) -> None:
        value = term(self, mask)
        if value is not None:
            if name not in self._logged:
                self._logged.append(name)
            value = torch.zeros(self.num_envs, device=self.device) + value
            setattr(self, f"_value_of_{name}", self._row(name, value))

    def _draw_noise(self) -> None:
        if self.run_info.randomize and any(x.noise for x in self._observations.values()):
            self.noise.uniform_(-1, 1, generator=self.generator)

    def _row(self, name: str, value: Tensor) -> Tensor:
        return self._checked(name, value).float()

    def _checked(self, name: str, value: Tensor) -> Tensor:
        if value.shape != (self.num_envs,):
            raise InputError(f"The term {name} has shape {[*value.shape]}, not [{self.num_envs}].")
        return value

    def _columns(self, value: Tensor) -> Tensor:
        return value.reshape(len(value), -1).float()


def _randomized(terms: Mapping[str, Term], changes: Mapping[str, Any]) -> list[str]:
    return [
        name
        for name, change in changes.items()
        if name in terms and isinstance(change, Mapping) and terms[name].needs_randomize(change)
    ]


def _check_changes(terms: Mapping[str, Term], changes: Mapping[str, Any], randomize: bool) -> None:
    for name, change in changes.items():
        if isinstance(change, Mapping):
            terms[name].changed(f"{KEY}.{name}", change).check_ranges(f"{KEY}.{name}", change)
    if not randomize and (names := _randomized(terms, changes)):
        keys = ", ".join(f"{KEY}.{name}" for name in names)
        raise InputError(
            f"task.randomize=false switches off what is set in {keys}. Give task.randomize=true, "
            "or keep one event on with its setting always=true."
        )


def _is_plain(value: Any) -> bool:
    items = value if type(value) in (list, tuple) else [value]
    return all(type(item) in (bool, int, float, str) for item in items)
