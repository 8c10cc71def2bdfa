"""The range of a term's setting, declared as `width: Annotated[float, Field(gt=0)]`."""

from __future__ import annotations

import inspect
from types import SimpleNamespace
from typing import Any, Callable

from pydantic import ConfigDict, TypeAdapter, ValidationError
from typing_extensions import Annotated, get_args, get_origin, get_type_hints

from pql_hydra.errors import InputError


def declared_ranges(function: Callable[..., Any]) -> dict[str, Any]:
    """The types of the parameters that use `Annotated`. A plain type is only a hint."""
    plain = inspect.unwrap(getattr(function, "func", function))  # of a functools.partial
    scope = getattr(plain, "__globals__", None) or getattr(inspect.getmodule(plain), "__dict__", {})
    ranges = {}
    for name, parameter in inspect.signature(function).parameters.items():
        # One at a time, as another's type may be imported only for type checkers.
        holder = SimpleNamespace(__annotations__={name: parameter.annotation})
        try:
            hint = get_type_hints(holder, scope, include_extras=True)[name]
        except (AttributeError, NameError, SyntaxError, TypeError) as error:
            if "Annotated" in str(parameter.annotation):
                raise InputError(f"Cannot read the range of {name} in {plain}: {error}.") from None
            continue
        if _annotations(hint):
            ranges[name] = hint
    return ranges


def check_range(key: str, value: Any, hint: Any) -> None:
    try:
        TypeAdapter(hint, config=ConfigDict(arbitrary_types_allowed=True)).validate_python(value)
    except ValidationError as error:
        reason = error.errors()[0]["msg"].replace("Input should", "must")
        reason = reason.replace("Value error, ", "")
        units = [x.description for x in _annotations(hint) if getattr(x, "description", None)]
        if units:
            reason += f" ({units[0]})"
        shown = list(value) if isinstance(value, tuple) else value
        raise InputError(f"{key}={shown}: {reason}.") from None


def _annotations(hint: Any) -> list[Any]:
    """What each `Annotated` in `hint` adds, also inside a tuple or an Optional."""
    if get_origin(hint) is Annotated:
        return list(get_args(hint)[1:])
    return [x for inner in get_args(hint) for x in _annotations(inner)]
