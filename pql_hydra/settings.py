"""Validated settings: field types that take numbers as people type them."""

from __future__ import annotations

import contextlib
import reprlib
from typing import Any, Iterator, List, Literal, Mapping, TypeVar, Union

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError
from typing_extensions import Annotated

from pql_hydra.errors import InputError, suggest
from pql_hydra.errors.hints import other_name_hint

S = TypeVar("S", bound="Settings")


class Settings(BaseModel):
    """A frozen group of config keys that refuses unknown ones."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    @classmethod
    def parse(cls: type[S], values: Mapping[str, Any], prefix: str = "") -> S:
        """Validate `values`, or raise InputError naming each key, its value and what is allowed."""
        try:
            return cls.model_validate(dict(values))
        except ValidationError as error:
            lines = [cls._explain(problem, prefix) for problem in error.errors()]
            raise InputError("\n".join(dict.fromkeys(lines))) from None

    @classmethod
    def _explain(cls, problem: Any, prefix: str) -> str:
        path = [str(part) for part in problem["loc"]]
        key = prefix + ".".join(path)
        if problem["type"] == "extra_forbidden":
            owner: Any = cls
            for part in path[:-1]:
                owner = owner.model_fields[part].annotation
            hint = suggest(path[-1], owner.model_fields)
            if "algo" in cls.model_fields or prefix:  # a key of training, not of another command
                group = key.rpartition(".")[0]
                hint = other_name_hint(key, [f"{group}.{x}" for x in owner.model_fields]) or hint
            return f"Unknown key {key}. {hint}"
        if problem["type"] == "missing":
            return f"{key} needs a value."
        reason = problem["msg"].replace("Value error, ", "").replace("Input should", "must")
        if isinstance(problem["input"], dict) and problem["type"] == "value_error":
            return reason  # a rule over several keys, which names them itself
        return f"{key}={reprlib.repr(problem['input'])}: {reason}."


def _number(kind: type, limits: Any, rule: str, also: tuple[Any, ...]) -> BeforeValidator:
    """pydantic's check of `limits`, with one message that gives all that is allowed."""
    limited: Any = Annotated[kind, limits]
    adapter = TypeAdapter(limited)

    def check(value: Any) -> Any:
        if value in also:
            return value
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            if not isinstance(value, bool):
                return adapter.validate_python(float(value))
        words = "".join(f", or {'null' if word is None else word}" for word in also)
        raise ValueError(f"must be a {rule}{words}")

    return BeforeValidator(check)


def whole_number(low: int, high: int, also: tuple[Any, ...] = ()) -> BeforeValidator:
    """A whole number in [low, high], such as 1e6 or "5_000", or one of `also`."""
    return _number(int, Field(ge=low, le=high), f"whole number from {low:,} to {high:,}", also)


def real(
    low: float, high: float = 1e12, *, above: bool = False, also: tuple[Any, ...] = ()
) -> BeforeValidator:
    """A number in [low, high] (or (low, high] with `above`), or one of `also`."""
    limits = Field(gt=low, le=high) if above else Field(ge=low, le=high)
    rule = f"number {'above' if above else 'at least'} {low:g} and at most {high:g}"
    return _number(float, limits, rule, also)


def one_of(*options: str, or_class: bool = False) -> BeforeValidator:
    """One of `options`, in any letter case. With `or_class`, `package.module:Class` is too."""
    allowed = ", ".join(options) + (" or package.module:Class" if or_class else "")

    def check(value: Any) -> str:
        if or_class and isinstance(value, str) and ":" in value:
            return value
        if str(value).lower() not in options:
            raise ValueError(f"must be one of {allowed}")
        return str(value).lower()

    return BeforeValidator(check)


def flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each leaf of nested settings, with its dotted key."""
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def listed(value: Any) -> Any:
    return value if value is None or isinstance(value, (list, tuple)) else [value]


Names = Annotated[List[str], BeforeValidator(listed)]
Widths = Annotated[
    List[Annotated[int, whole_number(1, 16_384)]], Field(min_length=1, max_length=16)
]
Threads = Annotated[Union[int, Literal["auto"]], whole_number(1, 1024, also=("auto",))]
