"""The overrides that a `--config` file stands for."""

from __future__ import annotations

from typing import Any, Mapping, Sequence

from pql_hydra.cli.overrides import GROUPS, Options, key_of, leaves, literal
from pql_hydra.config.per_joint import partly_changed_key
from pql_hydra.errors import InputError, suggest


def from_mapping(values: Mapping[str, Any], options: Options, typed: Sequence[str]) -> list[str]:
    """Less those that the command line, `typed`, replaces."""
    flat: dict[str, Any] = {}
    for key, value in leaves(values):
        if key in flat:
            raise InputError(f"The config file sets {key} twice.")
        flat[key] = value
    typed_keys = {key_of(override) for override in typed}
    picks, added = [], []
    for group in GROUPS:
        for key in (group, f"{group}.name"):
            if key in flat and flat[key] in (None, ""):
                raise InputError(
                    f"{key} is empty in the config file. {suggest('', options(group))}"
                )
        name = flat.pop(group, None) if group in flat else flat.pop(f"{group}.name", None)
        if name is None:
            continue
        known = str(name).lower() in (option.lower() for option in options(group))
        own_keys = [
            f"{group}.target",
            f"{group}.library",
        ]
        if group == "task":
            own_keys.append("sim.target")
        if group in typed_keys:
            if f"{group}={name}".lower() not in (override.lower() for override in typed):
                for key in ("target", "engine", "library", "id"):  # which say what the option is
                    flat.pop(f"{group}.{key}", None)
        elif not known and any(map(flat.get, own_keys)):
            # The user's own option, spelled out in full, as in a run's saved config.
            picks += [f"~{group}", f"++{group}.name={literal(name)}"]
            added.append(f"{group}.")
        else:
            picks.append(f"{group}={name}")
            if group != "task" and flat.get(f"{group}.target"):  # whose class may add keys
                added.append(f"{group}.")
    # Under another key than the typed one, as a sweep keeps only the last override of each key.
    partly = [key for key in flat if key in map(partly_changed_key, typed)]
    if kept := {key.rpartition(".")[2]: flat.pop(key) for key in partly}:
        picks.append(f"++task.kwargs={literal(kept)}")
    settings = [
        f"{'++' if key.startswith(tuple(added)) else ''}{key}={literal(value)}"
        for key, value in flat.items()
        if key not in typed_keys
    ]
    return picks + settings
