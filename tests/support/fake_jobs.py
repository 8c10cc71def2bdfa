"""A stand-in for the process of a sweep's job. It writes a run's summary, and trains nothing."""

import io
import json
import pickle
import subprocess
from pathlib import Path
from types import SimpleNamespace

from pql_hydra import train as train_command
from pql_hydra.config.loader import Loader

COMPOSED = {}


def compose_once(monkeypatch):
    """A sweep composes each job several times, which would be most of these tests' time."""
    load = Loader.load_configuration

    def cached(loader, config_name, overrides, run_mode, *_, **__):
        key = *(x for x in overrides if not x.startswith("hydra.sweep.dir=")), run_mode
        if key not in COMPOSED:
            COMPOSED[key] = pickle.dumps(load(loader, config_name, overrides, run_mode))
        cfg = pickle.loads(COMPOSED[key])
        cfg.hydra.sweep.dir = str(Path("sweep").resolve())  # this test's
        return cfg

    monkeypatch.setattr(Loader, "load_configuration", cached)


class Workers:
    """`started` gets each job's folder name and keys. `ending` gives its summary, or raises."""

    def __init__(self, monkeypatch):
        self.started, self.ending = [], lambda values: {"eval_return": 1.0}
        module = SimpleNamespace(Popen=self.start, PIPE=subprocess.PIPE)
        monkeypatch.setattr("pql_hydra.sweeps.job.subprocess", module)
        compose_once(monkeypatch)

    def start(self, command, **_):
        folder = Path(command[-1]).parent
        values = json.loads(Path(command[-1]).read_text())["values"]
        summary = {"status": "finished", **self.ending(values)}
        self.started.append((folder.name, values["algo"]["name"], values["seed"]))
        (folder / "summary.json").write_text(json.dumps(summary))
        rows = summary.get("rows", [])
        (folder / "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        status = int(summary["status"] != "finished")
        return SimpleNamespace(poll=lambda: status, wait=lambda: status, stdin=io.BytesIO())


def sweep(*keys):
    shared = ["task=Pendulum", "preset=cpu", "hydra.sweep.dir=sweep"]
    return train_command.main(["-m", *shared, *keys])
