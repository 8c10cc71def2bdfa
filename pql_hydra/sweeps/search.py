"""What a search has beyond a grid: seeds to average, a direction, and a result to train from."""

from __future__ import annotations

from pathlib import Path
from typing import Sequence

from omegaconf import DictConfig

from pql_hydra.cli.hydra_access import parsed
from pql_hydra.cli.overrides import key_of, literal
from pql_hydra.config.yaml_file import dump_yaml, read_yaml
from pql_hydra.storage.files import write_text
from pql_hydra.sweeps.ablation import Ablation

RESULT_FILE = "optimization_results.yaml"
DIRECTION = "hydra.sweeper.direction"


def seeds_to_average(overrides: Sequence[str]) -> list[str]:
    """An override for each of several seeds. A search over them would only pick the luckiest."""
    seeds = [parsed(x) for x in overrides if key_of(x) == "seed"]
    if not seeds or not seeds[-1].is_discrete_sweep():
        return []
    return [f"seed={seed}" for seed in seeds[-1].sweep_string_iterator()]


def direction(master: DictConfig, overrides: Sequence[str]) -> list[str]:
    """The override that makes the search follow `eval.lower_is_better`, if it needs one."""
    is_open = "direction" in master.hydra.sweeper and DIRECTION not in map(key_of, overrides)
    return [f"{DIRECTION}=minimize"] if is_open and master.eval.lower_is_better is True else []


def complete_result(folder: Path, job: Sequence[str], ablation: Ablation) -> Path | None:
    """Adds `config` to the sweeper's file: the best values, with the keys of `job` that all trials
    shared. `--config` reads that entry."""
    path = folder / RESULT_FILE
    result = read_yaml(path) if path.is_file() else {}
    if "best_params" not in result or "config" in result:  # no trial of this search had a result
        return None
    best = [f"{key}={_as_the_sweeper_passed(x)}" for key, x in result["best_params"].items()]
    shared = [x for x in job if key_of(x) not in map(key_of, best)]
    kept = [x for x in ablation.fitted(shared + best) if not x.startswith("~")]
    config = {key_of(x): parsed(x).value() for x in kept if not key_of(x).startswith("hydra")}
    write_text(path, dump_yaml({**result, "config": config}))
    return path


def _as_the_sweeper_passed(value: object) -> str:
    """It keeps a choice of lists, such as [64,64], as text."""
    return value if isinstance(value, str) else literal(value)
