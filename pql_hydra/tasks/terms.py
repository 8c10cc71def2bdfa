"""The kinds of term, and changing their settings from `task.kwargs.terms`."""

from __future__ import annotations

import copy
import inspect
import math
from typing import Any, Callable, ClassVar, Iterable, Mapping

from pydantic import Field
from typing_extensions import Annotated

from pql_hydra.errors import InputError, suggest
from pql_hydra.errors.term_names import term_hint
from pql_hydra.tasks.state import TermState
from pql_hydra.tasks.term_ranges import check_range, declared_ranges

KEY = "task.kwargs.terms"


class Term:
    """A plain function of the task, or a `TermState` class. Its keyword arguments are settings, as
    are the term's own."""

    own_ranges: ClassVar[Mapping[str, Any]] = {}

    def __init__(self, function: Callable[..., Any], **arguments: Any) -> None:
        self.function = function
        parameters = inspect.signature(self.plain_function).parameters.values()
        defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        self.arguments = {**defaults, **arguments}

    def __call__(self, *given: Any) -> Any:
        return self.function(*given, **self.arguments)

    @property
    def has_state(self) -> bool:
        return isinstance(self.function, type) and issubclass(self.function, TermState)

    @property
    def plain_function(self) -> Callable[..., Any]:
        """What takes the settings."""
        function: Any = self.function
        return function.__call__ if self.has_state else function

    def bound_to(self, state: Any) -> Term:
        """For one task, whose object of the term's class is `state`."""
        term = copy.copy(self)
        term.function = state.__call__
        return term

    def changed(self, key: str, changes: Mapping[str, Any]) -> Term:
        term = copy.copy(self)
        term.arguments = dict(self.arguments)
        own = {k: x for k, x in vars(self).items() if k not in ("function", "arguments")}
        for name, value in changes.items():
            if name not in own and name not in self.arguments:
                known = [*own, *self.arguments]
                hint = suggest(name, known) if known else "It has none, but can be set to null."
                raise InputError(f"{key} has no setting {name}. {hint}")
            table = vars(term) if name in own else term.arguments
            table[name] = self._setting(f"{key}.{name}", name, table[name], value)
        term.check(key)
        return term

    def _setting(self, key: str, name: str, old: Any, new: Any) -> Any:
        """`new`, if it can take the place of `old`."""
        if _is_nested(new) or _is_nested(old):
            hint = declared_ranges(self.plain_function).get(name)
            if hint is not None:
                check_range(key, new, hint)
                return new
        return _like(key, old, new)

    def check(self, key: str) -> None:
        pass

    def check_ranges(self, key: str, names: Iterable[str] | None = None) -> None:
        """Of the settings in `names`, or of all. For new input: a stored run keeps its own."""
        values = {**self.arguments, **vars(self)}
        own = {name: hint for name, hint in self.own_ranges.items() if name in vars(self)}
        for name, hint in {**declared_ranges(self.plain_function), **own}.items():
            if name in values and (names is None or name in names):
                check_range(f"{key}.{name}", values[name], hint)

    def needs_randomize(self, changes: Mapping[str, Any]) -> bool:
        """Whether `task.randomize=false` would void these changes."""
        return False


class Observation(Term):
    """`function(task)` gives [N, width]. The policy sees it with uniform noise of ±`noise`, unless
    it is `privileged`: then only the critics see it. Last, it is multiplied by `scale`, which is
    one number or one for each column. With `normalize=False` the networks get it as it then is.
    A function that has its own `scale` or `normalize` gets that instead."""

    own_ranges: ClassVar[Mapping[str, Any]] = {"noise": Annotated[float, Field(ge=0)]}
    scale: Any = 1.0
    normalize: bool = True

    def __init__(
        self,
        function: Callable[..., Any],
        noise: float = 0.0,
        privileged: bool = False,
        **arguments: Any,
    ) -> None:
        super().__init__(function, **arguments)
        self.noise, self.privileged = noise, privileged
        if not self._function_takes("scale"):
            self.scale = _scale("scale", self.arguments.pop("scale", 1.0))
        if not self._function_takes("normalize"):
            self.normalize = _like("normalize", True, self.arguments.pop("normalize", True))

    def _function_takes(self, name: str) -> bool:
        parameters = inspect.signature(self.plain_function).parameters
        takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
        return name in parameters or (takes_any and name in self.arguments)

    def _setting(self, key: str, name: str, old: Any, new: Any) -> Any:
        if name == "scale" and name in vars(self):
            return _scale(key, new)
        return super()._setting(key, name, old, new)

    def needs_randomize(self, changes: Mapping[str, Any]) -> bool:
        return bool(changes.get("noise"))


class Reward(Term):
    """`function(task)` gives [N], which is multiplied by `weight`."""

    def __init__(self, function: Callable[..., Any], weight: float, **arguments: Any) -> None:
        super().__init__(function, **arguments)
        self.weight = weight


class TerminalReward(Reward):
    """Counts only in a step that terminates, and is added after the task's `total_reward`."""


class Termination(Term):
    """`function(task)` gives [N] bool: the environments whose episodes end for good."""


class Metric(Term):
    """`function(task)` gives [N], which is only logged."""


class Event(Term):
    """`function(task, mask)` changes the environments in `mask`: `at` the "start" of a run, at
    each "reset", or on average `every` so many seconds. `task.randomize=false` leaves only those
    that are `always` on. What it returns, if anything, is logged."""

    def __init__(
        self,
        function: Callable[..., Any],
        at: str | None = None,
        every: float | None = None,
        always: bool = False,
        **arguments: Any,
    ) -> None:
        super().__init__(function, **arguments)
        self.at, self.every, self.always = at, every, always
        self.check(f"The event {getattr(function, '__name__', function)}")

    def check(self, key: str) -> None:
        if self.at not in ("start", "reset", None):
            raise InputError(f"{key}: at={self.at} must be start, reset or null.")
        if self.every is not None and not (_is_number(self.every) and self.every > 0):
            raise InputError(f"{key}: every={self.every} must be seconds above 0, or null.")
        if self.at is None and self.every is None:
            raise InputError(f"{key} never happens: give it `at` or `every`.")
        if getattr(self.function, "start_only", False) and self.at != "start":
            raise InputError(f"{key} sets every environment's model at once, so it needs at=start.")
        if self.at == "start" and self.every is not None:
            raise InputError(f"{key} happens once, at the start, so it takes no `every`.")

    def needs_randomize(self, changes: Mapping[str, Any]) -> bool:
        return bool(set(changes) - {"always"}) and not changes.get("always", self.always)


class Curriculum(Term):
    """`function(task, mask)` runs before each reset, with the environments whose training episodes
    have just ended. In evaluation there are none. What it returns is logged."""


def configured(
    terms: Mapping[str, Term], changes: Any, optional: Mapping[str, Term] | None = None
) -> dict[str, Term]:
    """`changes` maps a term's name to new settings, or to None to leave the term out. An `optional`
    reward is there only if they give its weight."""
    if not isinstance(changes, (Mapping, type(None))):
        raise InputError(f"{KEY}={changes}: write {KEY}.NAME.SETTING=VALUE.")
    result, known = dict(terms), {**(optional or {}), **terms}
    for name, change in (changes or {}).items():
        if name not in known:
            hint = term_hint(str(name), known)
            raise InputError(f"{KEY}.{name}: the task has no such term. {hint}")
        if change is None:
            result.pop(name, None)
        elif isinstance(change, Mapping):
            result[name] = known[name].changed(f"{KEY}.{name}", change)
            if name not in terms and "weight" not in change:
                raise InputError(f"{KEY}.{name} is off until you give {KEY}.{name}.weight.")
        else:
            example = "weight" if isinstance(known[name], Reward) else "SETTING"
            raise InputError(
                f"{KEY}.{name}={change}: write {KEY}.{name}.{example}=VALUE, or null to remove it."
            )
    return result


def _is_number(value: Any) -> bool:
    return isinstance(value, (int, float)) and not isinstance(value, bool) and math.isfinite(value)


def _is_nested(value: Any) -> bool:
    return isinstance(value, (list, tuple)) and any(isinstance(x, (list, tuple)) for x in value)


def _scale(key: str, value: Any) -> Any:
    is_list = isinstance(value, (list, tuple))
    if not all(map(_is_number, value if is_list and value else [value])):
        raise InputError(f"{key}={value}: must be a number, or a list with one for each column.")
    return tuple(value) if is_list else value


def _like(key: str, old: Any, new: Any) -> Any:
    """`new`, if it is the same kind of value as `old`."""
    if isinstance(old, bool):
        if not isinstance(new, bool):
            raise InputError(f"{key}={new}: must be true or false.")
    elif _is_number(old):
        if not _is_number(new) and not (new is None and key.endswith(".every")):
            raise InputError(f"{key}={new}: must be a number.")
    elif isinstance(old, (tuple, list)) and all(map(_is_number, old)):
        is_range = key.endswith("range") and len(old) == 2
        new = (new, new) if is_range and _is_number(new) else new
        if not (isinstance(new, (tuple, list)) and len(new) == len(old)) or not all(
            map(_is_number, new)
        ):
            raise InputError(f"{key}={new}: must be {len(old)} numbers, such as {list(old)}.")
        if is_range and new[0] > new[1]:
            raise InputError(f"{key}={new}: the lower end must come first.")
        return tuple(new)
    return new
