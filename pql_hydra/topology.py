"""Print a validated topology as JSON. Imports no torch."""

from __future__ import annotations

import argparse
import json

from pql_hydra.cli.command import run_command
from pql_hydra.runtime.schedule import Sizes, Topology

DEFAULTS = {
    "num_envs": 4096,
    "n_step": 1,
    "replay_capacity": 1_000_000,
    "actor_steps_per_tick": 1,
    "policy_updates_per_tick": 4,
    "value_updates_per_tick": 8,
    "sync_interval": 1,
}


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("python -m pql_hydra.topology", description=__doc__)
    for key, default in DEFAULTS.items():
        parser.add_argument("--" + key.replace("_", "-"), default=default, help="(%(default)s)")
    values = vars(parser.parse_args(arguments))
    sizes = Sizes.parse({key: values.pop(key) for key in Sizes.model_fields})
    topology = Topology.parse(values, prefix="topology.")
    topology.check(sizes.num_envs, sizes.n_step)
    topology.warn_of_skipped_roles()
    print(json.dumps(topology.describe(sizes.num_envs), indent=2))


if __name__ == "__main__":
    run_command(main)
