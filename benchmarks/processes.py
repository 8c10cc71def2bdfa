"""One run on two processes, under torchrun.

    python -m benchmarks.processes traffic    # of a tick, at the GPU preset's sizes
    python -m benchmarks.processes kills      # one of the two, 20 times, and resume each time
    python -m benchmarks.processes machines   # in two network namespaces. This needs root

torchrun listens on every address, so on a shared network run this inside `unshare --net`.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Sequence

import psutil

from benchmarks.common import print_table
from pql_hydra.runs.metrics import read_rows

TORCHRUN = [sys.executable, "-m", "torch.distributed.run"]
KEYS = ["device=cpu", "logger=none"]
LONGEST_ENDING = 60  # seconds, after which the survivor of a kill counts as hung


def on_one_machine(keys: Sequence[str]) -> list[list[str]]:
    return [[*TORCHRUN, "--nproc-per-node=2", "-m", "pql_hydra.train", *keys]]


def on_two_machines(keys: Sequence[str], address: str = "127.0.0.1") -> list[list[str]]:
    """Each process has its own torchrun, so nothing but the run itself stops a survivor."""
    both = [*TORCHRUN, "--nnodes=2", f"--master-addr={address}"]
    return [[*both, f"--node-rank={rank}", "-m", "pql_hydra.train", *keys] for rank in (0, 1)]


def run_all(commands: Sequence[Sequence[str]]) -> None:
    processes = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for command in commands]
    if any([process.wait() for process in processes]):
        sys.exit("The run failed.")


def traffic(folder: Path) -> None:
    table = []
    sizes = {
        "tqc": ["topology.replay_capacity=100000", "max_steps=45000"],
        "sac": ["topology.replay_capacity=100000", "max_steps=45000"],
        "ppo": ["max_steps=200000"],
    }
    for algo, keys in sizes.items():
        keys = [*keys, f"algo={algo}", "task=Ant", "preset=gpu", "compile=false", "eval.episodes=0"]
        keys += ["log_every_seconds=0", f"hydra.run.dir={folder / algo}"]
        run_all(on_one_machine([*KEYS, *keys]))
        *_, before, row = read_rows(folder / algo / "metrics.jsonl")
        steps = row["env_steps"] - before["env_steps"]
        collectives, size = (row[f"processes/{x}_per_tick"] for x in ("collectives", "bytes"))
        table.append([algo, f"{steps:,}", f"{collectives:.0f}", f"{size / 1e6:.1f}"])
    print_table(["Algorithm", "Transitions in a tick", "Collectives", "MB"], table)


def last_row(folder: Path) -> dict[str, float]:
    return [{"env_steps": 0, "value_updates": 0}, *read_rows(folder / "metrics.jsonl")][-1]


def kill_one(commands: Sequence[Sequence[str]], folder: Path, rank: int, delay: float) -> float:
    """Waits until the run has learned some more. Returns the seconds that it took to end."""
    before = last_row(folder)["value_updates"]
    with tempfile.TemporaryFile("w+") as output:
        agents = [psutil.Popen(x, stdout=output, stderr=output) for x in commands]
        try:
            while last_row(folder)["value_updates"] <= before:
                if any(agent.poll() is not None for agent in agents):
                    output.seek(0)
                    sys.exit(f"A resume ended by itself:\n{output.read()}")
                time.sleep(0.1)
            time.sleep(delay)
            workers = [child for agent in agents for child in agent.children()]
            next(x for x in workers if x.environ().get("RANK") == str(rank)).kill()
            start = time.perf_counter()
            if psutil.wait_procs([*agents, *workers], LONGEST_ENDING)[1]:
                sys.exit("The survivor has hung.")
        finally:
            for agent in agents:
                with contextlib.suppress(psutil.NoSuchProcess):
                    agent.terminate()
        output.seek(0)
        if "Another of this run's processes has ended" not in (text := output.read()):
            sys.exit(f"The run did not say why it ended:\n{text}")
    return time.perf_counter() - start


def kills(folder: Path, count: int = 20) -> None:
    rng, endings = random.Random(0), []
    keys = [*KEYS, "task=Pendulum", "max_steps=1e9", "log_every_seconds=0.1", "eval.episodes=2"]
    keys += ["checkpoint.every_seconds=0.2", "checkpoint.replay=true", f"hydra.run.dir={folder}"]
    for number in range(count):
        layout = on_two_machines if number % 4 < 2 else on_one_machine
        endings.append(kill_one(layout(keys), folder, number % 2, rng.uniform(0, 1)))
        keys = [f"resume={folder}"]
    budget = f"max_steps={last_row(folder)['env_steps'] + 1}"
    run_all([[sys.executable, "-m", "pql_hydra.train", *keys, budget]])
    print(
        f"{count} kills: each run ended within {max(endings):.1f} s with a message, and resumed. "
        "It then finished on one process."
    )


def machines(folder: Path) -> None:
    names, address = ("pql_hydra0", "pql_hydra1"), "10.77.0.{}".format
    with contextlib.ExitStack() as stack:
        for name in names:
            ip("netns", "add", name)
            stack.callback(ip, "netns", "delete", name)
        ip("-n", names[0], "link", "add", "wire", "type", "veth", "peer", "wire", "netns", names[1])
        for number, name in enumerate(names, 1):
            ip("-n", name, "address", "add", f"{address(number)}/24", "dev", "wire")
            for link in ("wire", "lo"):
                ip("-n", name, "link", "set", link, "up")
        keys = [*KEYS, "task=Pendulum", "max_steps=30000", f"hydra.run.dir={folder}"]
        inside = [["ip", "netns", "exec", name, "env", "GLOO_SOCKET_IFNAME=wire"] for name in names]
        run_all([[*x, *y] for x, y in zip(inside, on_two_machines(keys, address(1)))])
    result = json.loads((folder / "summary.json").read_text())["eval_return"]
    print(f"Return {result:.0f}, with {last_row(folder)['processes/repairs']} repairs of weights.")


def ip(*arguments: str) -> None:
    subprocess.run(["ip", *arguments], check=True)


def main() -> None:
    checks = {"traffic": traffic, "kills": kills, "machines": machines}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("check", choices=checks)
    with tempfile.TemporaryDirectory() as folder:
        checks[parser.parse_args().check](Path(folder, "run"))


if __name__ == "__main__":
    main()
