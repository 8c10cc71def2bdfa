"""A command's arguments: KEY=VALUE in any order, and a few flags."""

from __future__ import annotations

import argparse
import re
from typing import Sequence, TypeVar

from pql_hydra.errors import InputError
from pql_hydra.settings import Settings

S = TypeVar("S", bound=Settings)
# As `wandb agent` passes a key. The exceptions are flags.
DASHED_KEY = re.compile(r"--(?!(?:config|cfg|package|info)=)([\w.+/]+)=(.*)", re.DOTALL)


def undashed(argument: str) -> str:
    """`--KEY=VALUE` as `KEY=VALUE`."""
    found = DASHED_KEY.fullmatch(argument)
    if not found:
        return argument
    return f"{found[1]}={'null' if found[2] == 'None' else found[2]}"


def command_parser(command: str, usage: str | None) -> argparse.ArgumentParser:
    """For `read_command_line`. A command adds its flags to it."""
    parser = argparse.ArgumentParser(f"python -m pql_hydra.{command}", usage=usage)
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    return parser


def read_command_line(
    parser: argparse.ArgumentParser, arguments: Sequence[str]
) -> argparse.Namespace:
    return parser.parse_intermixed_args([undashed(argument) for argument in arguments])


def parse_keys(keys: type[S], arguments: Sequence[str]) -> S:
    """A command's own keys. Values are taken as typed, so a path needs only the shell's quotes."""
    values = {}
    for argument in arguments:
        key, equals, value = argument.partition("=")
        if not equals:
            raise InputError(f"Cannot read {argument!r}: write KEY=VALUE. --help lists the keys.")
        values[key] = value
    return keys.parse(values)
