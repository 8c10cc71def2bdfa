"""Refuses `${...}` references that multiply, before anything follows them."""

from __future__ import annotations

import re
from typing import Any, Iterator, NamedTuple

from pql_hydra.errors import InputError

MAX_REFERENCES, MAX_CHARACTERS, MAX_CHAIN = 2000, 2**20, 32


class Cost(NamedTuple):
    """Of resolving one node."""

    followed: int  # references in all
    length: int  # characters that it gives
    depth: int  # references in its longest chain


def check_references(raw: Any) -> None:
    """`raw` is a config as plain, unresolved values."""
    nodes = dict(_nodes(raw, ()))
    costs: dict[tuple[str, ...], Cost] = {}

    def through_aliases(path: tuple[str, ...]) -> tuple[str, ...]:
        """`a.x` is `b.x` if `a` is `${b}`."""
        for _ in range(MAX_CHAIN):
            known = next(path[:n] for n in range(len(path), -1, -1) if path[:n] in nodes)
            if known == path or not isinstance(alias := nodes[known], str):
                break
            path = (*_target(known, alias.strip("${}")), *path[len(known) :])
        return path

    def cost(path: tuple[str, ...], chain: int) -> Cost:
        """`chain` references have led here."""
        if path in costs:
            return costs[path]
        costs[path], value = Cost(0, 0, 0), nodes[path]  # a cycle is for OmegaConf to name
        if isinstance(value, (dict, list)):
            own = Cost(0, 0, 0)
            parts = [cost((*path, key), chain) for key, _ in _children(value)]
        else:
            names = re.findall(r"[\w.\[\]-]+", " ".join(re.findall(r"\$\{([^}]*)", str(value))))
            targets = [
                x
                for x in (through_aliases(_target(path, name)) for name in names)
                if x and x in nodes
            ]
            own = Cost(len(targets), len(str(value)), 1 if targets else 0)
            _check_chain(path, chain + own.depth)  # before the recursion goes deeper
            parts = [cost(x, chain + 1) for x in targets]
        followed, length, depth = costs[path] = Cost(
            own.followed + sum(part.followed for part in parts),
            own.length + sum(part.length for part in parts),
            own.depth + max((part.depth for part in parts), default=0),
        )
        _check_chain(path, depth)
        if followed > MAX_REFERENCES or length > MAX_CHARACTERS:
            raise InputError(
                f"{'.'.join(path) or 'The config'}: its ${{...}} references multiply. A config may "
                f"follow {MAX_REFERENCES:,} of them, and come to {MAX_CHARACTERS:,} characters."
            )
        return costs[path]

    for key in sorted(map(str, raw), key="hydra".__eq__):  # Hydra's node repeats the user's keys
        cost((key,), 0)
    cost((), 0)


def _check_chain(path: tuple[str, ...], depth: int) -> None:
    if depth > MAX_CHAIN:
        raise InputError(f"{'.'.join(path)}: ${{...}} may chain {MAX_CHAIN} deep.")


def _children(value: Any) -> list[tuple[str, Any]]:
    pairs = value.items() if isinstance(value, dict) else enumerate(value)
    return [(str(key), item) for key, item in pairs]


def _nodes(value: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    yield path, value
    for key, item in _children(value) if isinstance(value, (dict, list)) else ():
        yield from _nodes(item, (*path, key))


def _target(source: tuple[str, ...], name: str) -> tuple[str, ...]:
    dots = len(name) - len(name.lstrip("."))  # each goes up a level
    return (*(source[:-dots] if dots else ()), *re.findall(r"[\w-]+", name))
