import json
from pathlib import Path

import pytest
from support.runs import needs, train

from pql_hydra import InputError, report
from pql_hydra.config.yaml_file import dump_yaml
from pql_hydra.reports.study import band, find_runs, group_runs, table

pytestmark = needs("matplotlib", "scipy")


def write_run(name, returns, seed=0, algo=None, status="finished", task="Ant", pace=10):
    folder = Path("sweep") / name
    folder.mkdir(parents=True)
    config = {"seed": seed, "task": {"name": task}, "algo": algo or {"name": "tqc"}}
    (folder / "config.yaml").write_text(dump_yaml(config), encoding="utf-8")
    (folder / "summary.json").write_text(json.dumps({"status": status}))
    lines = [
        {"env_steps": 100 * i, "seconds": pace * i, "eval/return": x}
        for i, x in enumerate(returns, 1)
    ]
    (folder / "metrics.jsonl").write_text(
        "".join(json.dumps(line) + "\n" for line in lines) + '{"half'
    )


def test_the_table_by_hand():
    for seed, returns in enumerate([[0, 50, 90], [60, 80, 100], [0, 10, 110]]):
        write_run(f"a{seed}", returns, seed, {"name": "tqc", "num_quantiles": 25})
    write_run("b0", [0, 20], 0, {"name": "sac"})
    write_run("b1", [], 1, {"name": "sac"}, status="failed")
    # The standard error is 10 / sqrt(3), and t is 4.303 with two degrees of freedom.
    assert table(group_runs(find_runs([Path("sweep")])), 50)[1:] == [
        ["algo=tqc", "3 of 3", "100.0 ± 24.8", "3 of 3", "20", "200"],
        ["algo=sac", "1 of 2", "20.0", "0 of 2", "not reached", "not reached"],
    ]


def test_groups_are_named_by_what_varied_and_bands_cover_only_shared_time():
    write_run("0", [0, 10, 20], 0, {"name": "tqc", "gamma": 0.9})
    write_run("1", [0, 40], 1, {"name": "tqc", "gamma": 0.9}, pace=20)
    write_run("2", [5], 0, {"name": "tqc", "gamma": 0.8})
    groups = group_runs(find_runs([Path("sweep"), Path("sweep/0")]))
    assert list(groups) == ["algo.gamma=0.9", "algo.gamma=0.8"]
    points, returns = band(groups["algo.gamma=0.9"], "seconds")
    assert points.tolist() == [20, 30] and returns.tolist() == [[10, 20], [0, 20]]


def test_the_page_is_self_contained_and_users_text_stays_text():
    write_run("0", [1, 2], algo={"name": r"<script>$\bad{$"}, task="../<i>x")
    report.main(["sweep"])
    page = Path("sweep/report.html").read_text(encoding="utf-8")
    assert "<script>" not in page and "<i>" not in page and "&lt;script&gt;" in page
    assert (
        page.count("src=")
        == page.count('src="data:image/png')
        == len(list(Path("sweep").glob("*.png")))
        == 2
    )


def test_a_real_run_and_an_empty_folder(capsys):
    report.main([str(train("run")), "--threshold", "-5000"])
    assert (
        "1 of 1" in capsys.readouterr().out and Path("run/Pendulum_return_vs_seconds.png").exists()
    )
    with pytest.raises(InputError, match="holds no run"):
        report.main(["nowhere"])


def test_thread_counts_split_groups_only_if_the_sweep_set_them():
    for seed, threads in enumerate([2, 4]):
        write_run(str(seed), [1], seed)
        with Path(f"sweep/{seed}/config.yaml").open("a") as file:
            file.write(f"threads: {threads}\n")
    assert list(group_runs(find_runs([Path("sweep")]))) == ["algo=tqc"]
    Path("sweep/0/job.json").write_text('{"overrides": ["threads=2"]}')
    assert list(group_runs(find_runs([Path("sweep")]))) == ["threads=2", "threads=4"]
