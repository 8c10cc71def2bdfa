"""Run folders under `sweep/` that hold only what a report reads."""

import csv
import json
from pathlib import Path

from pql_hydra.config.yaml_file import dump_yaml


def write_run(number, returns, seed=0, algo=None, status="finished", task="Ant", pace=10, **keys):
    """Each of `returns` is an evaluation's return, or its keys."""
    folder = Path("sweep") / number
    folder.mkdir(parents=True)
    config = {"seed": seed, "task": {"name": task}, "algo": algo or {"name": "tqc"}, **keys}
    (folder / "config.yaml").write_text(dump_yaml(config), encoding="utf-8")
    (folder / "summary.json").write_text(json.dumps({"status": status}))
    lines = []
    for i, x in enumerate(returns, 1):
        logged = x if isinstance(x, dict) else {"eval/return": x, "task/error": 1 / (3 + x)}
        lines.append(json.dumps({"env_steps": 100 * i, "seconds": pace * i, **logged}) + "\n")
    (folder / "metrics.jsonl").write_text("".join(lines) + '{"half')


def write_group(algo, *curves, **keys):
    for seed, returns in enumerate(curves):
        write_run(f"{algo}{seed}", returns, seed, {"name": algo}, **keys)


def read_csv(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))
