"""Validated settings: field types that take numbers as people type them."""

from __future__ import annotations

import math
import reprlib
from typing import Any, List, Literal, Mapping, TypeVar, Union

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError
from typing_extensions import Annotated

from pql_hydra.core.errors import InputError, suggest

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
            return f"Unknown key {key}. {suggest(path[-1], owner.model_fields)}"
        if problem["type"] == "missing":
            return f"{key} needs a value."
        reason = problem["msg"].replace("Value error, ", "").replace("Input should", "must")
        if isinstance(problem["input"], dict) and problem["type"] == "value_error":
            return reason  # a rule over several keys, which names them itself
        return f"{key}={reprlib.repr(problem['input'])}: {reason}."


def _as_number(value: Any) -> float:
    """`value` as a number, or NaN, which fails every range check."""
    if isinstance(value, bool):
        return math.nan
    try:
        return value if isinstance(value, int) else float(value)
    except (TypeError, ValueError):
        return math.nan


def whole_number(low: int, high: int, also: tuple[Any, ...] = ()) -> BeforeValidator:
    """A whole number in [low, high], such as 1e6 or "5_000", or one of `also`."""

    def check(value: Any) -> Any:
        if value in also:
            return value
        number = _as_number(value)
        if not (low <= number <= high and number == int(number)):
            raise ValueError(f"must be a whole number from {low:,} to {high:,}{_or(also)}")
        return int(number)

    return BeforeValidator(check)


def real(
    low: float, high: float = 1e12, *, above: bool = False, also: tuple[Any, ...] = ()
) -> BeforeValidator:
    """A number in [low, high] (or (low, high] with `above`), or one of `also`."""

    def check(value: Any) -> Any:
        if value in also:
            return value
        number = _as_number(value)
        if not low <= number <= high or (above and number == low):
            start = f"above {low:g}" if above else f"at least {low:g}"
            raise ValueError(f"must be a number {start} and at most {high:g}{_or(also)}")
        return float(number)

    return BeforeValidator(check)


def one_of(*options: str) -> BeforeValidator:
    """One of `options`, in any letter case."""

    def check(value: Any) -> str:
        if str(value).lower() not in options:
            raise ValueError(f"must be one of {', '.join(options)}")
        return str(value).lower()

    return BeforeValidator(check)


def listed(value: Any) -> Any:
    return value if value is None or isinstance(value, (list, tuple)) else [value]


def _widths(value: Any) -> list[int]:
    numbers = [_as_number(item) for item in value] if isinstance(value, (list, tuple)) else []
    if not 1 <= len(numbers) <= 16 or not all(1 <= x <= 16_384 and x % 1 == 0 for x in numbers):
        raise ValueError("must be a list of 1 to 16 widths from 1 to 16,384, such as [256,256]")
    return [int(number) for number in numbers]


def _or(also: tuple[Any, ...]) -> str:
    return "".join(f", or {'null' if word is None else word}" for word in also)


whole = whole_number  # which users' copies of tqc.py import
Names = Annotated[List[str], BeforeValidator(listed)]
Widths = Annotated[List[int], BeforeValidator(_widths)]
Threads = Annotated[Union[int, Literal["auto"]], whole_number(1, 1024, also=("auto",))]
