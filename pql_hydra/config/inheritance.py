"""What a new run takes from the one that it starts from, or is taught by, unless told otherwise."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Mapping, Sequence

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Transformer

from pql_hydra.config.overrides import key_of, leaves
from pql_hydra.config.yaml_file import escaped, read_saved_config
from pql_hydra.core.errors import InputError
from pql_hydra.core.migration import upgraded_config

#: The `algo.*` keys that weights only make sense with.
NETWORK_KEYS = (
    *("actor_hidden", "critic_hidden", "activation", "layer_norm", "normalize_obs"),
    *("num_critics", "num_quantiles", "critic_head", "num_atoms"),
)
#: Those that say what the critics' values mean.
OBJECTIVE_KEYS = (
    *("gamma", "horizon_growth_updates", "alpha", "value_range"),
    *("top_quantiles_to_drop_per_net", "teacher"),
)


def with_inherited(values: Mapping[str, Any], typed: Sequence[str]) -> dict[str, Any]:
    """A config file's `values`, on top of the other run's task and, for `init_from`, networks."""
    given = dict(leaves(values))
    for override in typed:
        if key_of(override) in ("init_from", "algo.teacher", "algo", "task", "resume"):
            parsed = OverridesParser.create().parse_override(override)
            swept = parsed.is_discrete_sweep() and key_of(override) not in ("algo", "task")
            lone = "" if parsed.is_sweep_override() else parsed.value()
            given[key_of(override)] = (
                next(parsed.sweep_iterator(Transformer.encode)) if swept else lone
            )
    source = given.get("init_from") or given.get("algo.teacher")
    saved = _config_of(Path(str(source)).expanduser()) if source and not given.get("resume") else {}
    taken: dict[str, Any] = {}
    if "task" in saved and not {"task", "task.name", "task.target"} & given.keys():
        taken["task"] = saved["task"]
        if saved.get("sim", {}).get("target") and not {"sim", "sim.name"} & given.keys():
            taken["sim"] = {key: x for key, x in saved["sim"].items() if key != "threads"}
    algo = saved.get("algo", {}) if given.get("init_from") else {}
    chosen = given.get("algo", given.get("algo.name", algo.get("name")))
    if algo and str(chosen).lower() == algo.get("name"):
        keys = {"name", *NETWORK_KEYS, *OBJECTIVE_KEYS}
        if "algo.gamma" in {*given, *map(key_of, typed)}:
            keys.remove("horizon_growth_updates")
        taken["algo"] = algo if algo.get("target") else {k: algo[k] for k in keys if k in algo}
        if "algo" in dict(leaves(values)):
            taken["algo"].pop("name")
    replaced = {*dict(leaves(values)), *map(key_of, typed)} - {"algo", "sim"}
    kept = {
        key: value
        for key, value in leaves(taken)
        if not any(f"{key}.".startswith(f"{other}.") for other in replaced)
    }
    return {**escaped(kept), **values}


def _config_of(path: Path) -> dict[str, Any]:
    """Empty for a checkpoint outside its run's folder."""
    folder = path if path.is_dir() else path.parent.parent
    if not path.exists() or not (path.is_dir() or path.parent.name == "checkpoints"):
        return {}
    try:
        return upgraded_config(read_saved_config(folder / "config.yaml"), unmarked=2)
    except InputError:
        return {}  # the checkpoint is judged later, against the keys that were given
