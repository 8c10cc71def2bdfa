"""What a task remembers from one step to the next: checkpoints save it, and graphs update it."""

from __future__ import annotations

from typing import Any, ClassVar, Mapping

from torch import Tensor

from pql_hydra.errors import InputError


class TermState:
    """A term that remembers something. Give the class in place of a function, and write that
    function as `__call__`. Each task makes its own object of it."""

    #: The tensor attributes that change. Any other is a constant.
    state_names: ClassVar[tuple[str, ...]] = ()
    #: For other terms to find it by, as `task.states[name]`. By default, the term's name.
    name: ClassVar[str] = ""

    def __init__(self, task: Any, settings: Mapping[str, Any]) -> None:
        """`settings` are the keyword arguments that `__call__` will get."""

    def start(self, task: Any) -> None:
        """Every environment has just started, after the events at the start of a run."""

    def update(self, task: Any) -> None:
        """The physics has stepped, and rewards come next. Compiled with them, so it cannot draw."""

    def clear(self, task: Any, mask: Tensor) -> None:
        """The environments in `mask` have been reset, and the events at a reset come next."""


class LoggedValues:
    """The latest value of each event and curriculum that returns one, under its name."""


def declared_names(owner: Any) -> tuple[str, ...]:
    return tuple(vars(owner)) if isinstance(owner, LoggedValues) else owner.state_names


def state_slots(task: Any) -> dict[str, tuple[Any, str]]:
    """The object and the attribute that hold each tensor of `task`'s state, by its name in a
    checkpoint. Of the task itself, that is every tensor attribute."""
    slots = {name: (task, name) for name, x in vars(task).items() if isinstance(x, Tensor)}
    for prefix, owner in task.state_owners().items():
        slots.update({f"{prefix}.{name}": (owner, name) for name in declared_names(owner)})
    return slots


class Constants:
    """Notices a term that changes a tensor which it has not declared. A resume would lose that
    tensor, and a captured step would read a stale one."""

    def __init__(self, task: Any, shared: set[int]) -> None:
        """`shared` are the ids of the physics' own tensors."""
        self._terms = [x for x in task.state_owners().values() if isinstance(x, TermState)]
        self._shared = shared
        self._as_made = [self._undeclared(term) for term in self._terms]
        for term in self._terms:
            for name in term.state_names:
                if not isinstance(getattr(term, name, None), Tensor):
                    raise InputError(
                        f"{type(term).__name__}.state_names has {name}, so __init__ must make it "
                        "a tensor."
                    )

    def check(self) -> None:
        for term, as_made in zip(self._terms, self._as_made):
            now = self._undeclared(term)
            for name in {**as_made, **now}:  # one that has become a view is only in the first
                old, old_version = as_made.get(name, (None, 0))
                tensor, version = now.get(name, (None, 0))
                if tensor is not old or version != old_version:
                    raise InputError(
                        f"{type(term).__name__} changes its tensor {name}. Add it to state_names."
                    )

    def _undeclared(self, term: TermState) -> dict[str, tuple[Tensor, int]]:
        return {
            name: (x, 0 if x.is_inference() else x._version)
            for name, x in vars(term).items()
            if isinstance(x, Tensor) and name not in term.state_names
            if x._base is None and id(x) not in self._shared
        }
