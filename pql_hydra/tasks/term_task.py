"""A task that is a list of named terms."""

from __future__ import annotations

from typing import Any, Callable, ClassVar, Mapping, TypeVar

import torch
from torch import Tensor

from pql_hydra.errors import InputError
from pql_hydra.tasks.base import MujocoTask, Outcome, Physics
from pql_hydra.tasks.fixed_conditions import fixed_conditions
from pql_hydra.tasks.state import LoggedValues, TermState
from pql_hydra.tasks.terms import (
    KEY,
    Curriculum,
    Event,
    Metric,
    Observation,
    Reward,
    Term,
    TerminalReward,
    Termination,
    configured,
)

T = TypeVar("T", bound=Term)


class TermTask(MujocoTask):
    """Subclasses give `terms`. A step acts, scores the result, and then has its events."""

    terms: ClassVar[Mapping[str, Term]] = {}
    #: Rewards that are off until `task.kwargs.terms` gives them a weight.
    optional_terms: ClassVar[Mapping[str, Term]] = {}
    #: What the task keeps whichever terms it has, as any of them may read it.
    shared_states: ClassVar[tuple[type[TermState], ...]] = ()
    max_episode_steps = 1000
    muted: tuple[str, ...] = ()  # events that a viewer has taken over

    def __init__(self, physics: Physics, terms: Mapping[str, Any] | None = None) -> None:
        super().__init__(physics)
        for name, term in self.terms.items():
            if not isinstance(term, Term):
                raise InputError(f"The term {name} must be wrapped, as in Reward({name}, 1.0).")
        self._changes = terms or {}
        self._scales_noise = self.revision >= 2  # before, noise was added last
        self._column_scales: dict[tuple[float, ...], Tensor] = {}
        self._before_terms()
        self.states: dict[str, Any] = {}  # each TermState, by name
        chosen = configured(self.default_terms(), terms, self.optional_terms)
        self._terms = self._with_states(chosen)
        self._observations, self._rewards = self._of(Observation), self._of(Reward)
        # As tensors, so that another weight needs no other compiled code.
        self._weights = {name: self.tensor(x.weight) for name, x in self._rewards.items()}
        self._terminations, self._metrics = self._of(Termination), self._of(Metric)
        self._events, self._curricula = self._of(Event), self._of(Curriculum)
        if all(term.privileged for term in self._observations.values()):
            raise InputError(f"{type(self).__name__} has no observation for the policy to see.")
        raw = [name for name, term in self._observations.items() if not term.normalize]
        self.unnormalized_terms = (*self.unnormalized_terms, *raw)
        self.action = torch.zeros(self.num_envs, len(self.action_low), device=self.device)
        self.last_action = torch.zeros_like(self.action)
        self.terminated = torch.zeros(self.num_envs, dtype=torch.bool, device=self.device)
        self.noise = self.action.new_zeros(self.num_envs, 0)  # in ±1, for each of the columns
        model = physics.model
        self._rest = self.tensor(model.key_qpos[0] if model.nkey else model.qpos0)
        self._logged = LoggedValues()

    def _before_terms(self) -> None:
        """Make what the terms' own constructors read."""

    def _with_states(self, terms: Mapping[str, Term]) -> dict[str, Term]:
        """Makes the objects that `terms` and `shared_states` lack. The shared ones come first, so
        that the others can read them."""
        wanted: dict[str, Any] = {cls.name: (cls, {}) for cls in self.shared_states}
        keys: dict[str, str] = {}
        for name, term in terms.items():
            if term.has_state:
                cls: Any = term.function
                key = cls.name or name
                if key not in keys.values():
                    wanted[key] = cls, term.arguments
                elif wanted[key][0] is not cls:
                    raise InputError(f"Two of the terms' classes have the name {key}.")
                keys[name] = key
        for key, (cls, settings) in wanted.items():
            if key not in self.states:
                self.states[key] = cls(self, settings)
        return {k: x.bound_to(self.states[keys[k]]) if k in keys else x for k, x in terms.items()}

    def state_owners(self) -> dict[str, Any]:
        return {"logged": self._logged, **{f"terms.{k}": x for k, x in self.states.items()}}

    @classmethod
    def check_changes(cls, changes: Any, randomize: bool) -> None:
        """Refuses `task.kwargs.terms` keys that are typed for a stored run, if they would not do
        what they say. Building the task refuses unknown names."""
        if isinstance(changes, Mapping):
            terms = {**cls.optional_terms, **cls.terms}
            known = {name: change for name, change in changes.items() if name in terms}
            _check_changes(terms, known, randomize)

    def check_new(self) -> None:
        """Refuses the settings of a new run that would not do what they say. Building the task
        does not, so that a stored run that has such settings goes on as it was."""
        defaults = self.default_terms()
        _check_changes({**self.optional_terms, **defaults}, self._changes, self.run_info.randomize)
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

    def reward_names(self) -> list[str]:
        return list(self._rewards)

    def reward_weights(self) -> dict[str, float]:
        """Those that are not 0."""
        return {name: float(term.weight) for name, term in self._rewards.items() if term.weight}

    def timed_events(self) -> dict[str, Event]:
        """Those that may happen in any step."""
        return {name: x for name, x in self._active_events().items() if x.every is not None}

    def act(self, action: Tensor) -> None:
        """Step the physics."""
        self.physics.step(action)

    def start_state(self) -> tuple[Tensor, Tensor]:
        """`qpos` and `qvel` to start each environment from: the first keyframe, at rest."""
        return self._rest.expand(self.num_envs, -1), torch.zeros_like(self.physics.qvel)

    def total_reward(self, terms: Tensor) -> Tensor:
        """`terms` is [terms, N], with their weights applied."""
        return terms.sum(0)

    def reset_all_envs(self) -> None:
        all_envs = torch.ones_like(self.terminated)
        self._run_events("start", all_envs)
        self._restart(all_envs, ~all_envs)
        for state in self.states.values():
            state.start(self)
        if not self.noise.shape[1]:
            widths = [x.shape[1] for x in self.observe().values()]
            self.noise = self.action.new_zeros(self.num_envs, sum(widths))
        self._draw_noise()

    def reset(self, mask: Tensor) -> None:
        self._restart(mask, mask & (not self.run_info.evaluating))

    def clear(self, mask: Tensor) -> None:
        """Forget the episodes of the environments in `mask`. The physics has been reset."""
        self.action = self.action.masked_fill(mask[:, None], 0.0)
        self.last_action = self.last_action.masked_fill(mask[:, None], 0.0)
        for state in self.states.values():
            state.clear(self, mask)

    def step(self, action: Tensor) -> Outcome:
        self.last_action, self.action = self.action, action.clone()
        self.act(self.action)
        self.update_states()
        reward, self.terminated, info = self.outcome()
        with fixed_conditions(self.run_info):
            for name, event in self._active_events().items():
                if event.every is not None:
                    self._log(name, event, self.uniform(0, event.every) < self.dt)
        self._draw_noise()
        return Outcome(reward, self.terminated, {**info, **vars(self._logged)})

    def update_states(self) -> None:
        for state in self.states.values():
            state.update(self)

    def outcome(self) -> Outcome:
        rewards = {k: self._weights[k] * self._row(k, x(self)) for k, x in self._rewards.items()}
        # Flags stay bool, by which evaluation knows them.
        ends = {k: self._checked(k, x(self)).bool() for k, x in self._terminations.items()}
        metrics = {k: self._checked(k, x(self)) for k, x in self._metrics.items()}
        zeros = torch.zeros(self.num_envs, device=self.device)
        last = [k for k, x in self._rewards.items() if isinstance(x, TerminalReward)]
        others = [x for k, x in rewards.items() if k not in last]
        reward = self.total_reward(torch.stack([zeros, *others]))
        terminated = torch.stack([zeros.bool(), *ends.values()]).any(0)
        for name in last:
            rewards[name] = rewards[name] * terminated
            reward = reward + rewards[name]
        return Outcome(reward, terminated, {**metrics, **rewards, **ends})

    def observe(self) -> dict[str, Tensor]:
        seen, start = {}, 0
        for name, term in self._observations.items():
            if not term.privileged:
                value = self._columns(term(self))
                end = start + value.shape[1]
                value = self._scaled(name, term, value)
                if term.noise and self.run_info.randomize and self.noise.shape[1]:
                    noise = term.noise * self.noise[:, start:end]
                    if self._scales_noise:
                        noise = self._scaled(name, term, noise)
                    value = value + noise
                seen[name], start = value, end
        return seen

    def privileged(self) -> dict[str, Tensor]:
        terms = self._observations.items()
        return {k: self._scaled(k, x, self._columns(x(self))) for k, x in terms if x.privileged}

    def observer(self, changes: Any) -> Callable[[], Mapping[str, Tensor]]:
        """What gives `observe()` as another `task.kwargs.terms` would make it, with no noise."""
        terms = {k: x for k, x in self.default_terms().items() if isinstance(x, Observation)}
        chosen = configured(terms, {k: x for k, x in (changes or {}).items() if k in terms})
        clean: Any = self._with_states({k: x.changed(k, {"noise": 0.0}) for k, x in chosen.items()})

        def observe() -> Mapping[str, Tensor]:
            own, self._observations = self._observations, clean
            try:
                return type(self).observe(self)  # the instance's own may be compiled
            finally:
                self._observations = own

        return observe

    def deployment_facts(self) -> dict[str, Any]:
        settings = {
            name: {k: x for k, x in {"scale": term.scale, **term.arguments}.items() if _is_plain(x)}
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
        self._run_events("reset", mask)

    def _run_events(self, when: str, mask: Tensor) -> None:
        for name, event in self._active_events().items():
            if event.at == when:
                self._log(name, event, mask)

    def _log(self, name: str, term: Term, mask: Tensor) -> None:
        value = term(self, mask)
        if value is not None:
            value = torch.zeros(self.num_envs, device=self.device) + value
            setattr(self._logged, name, self._row(name, value))

    def _draw_noise(self) -> None:
        if self.run_info.randomize and any(x.noise for x in self._observations.values()):
            self.noise.uniform_(-1, 1, generator=self.generator)

    def _scaled(self, name: str, term: Observation, value: Tensor) -> Tensor:
        scale = term.scale
        if not isinstance(scale, tuple):
            return value if scale == 1 else scale * value
        if len(scale) != value.shape[1]:
            raise InputError(
                f"{KEY}.{name}.scale={list(scale)}: must be one number, or {value.shape[1]}."
            )
        if scale not in self._column_scales:  # in the first observation, so before any capture
            self._column_scales[scale] = self.tensor(scale)
        return self._column_scales[scale] * value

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
