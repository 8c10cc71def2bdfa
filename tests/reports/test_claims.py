"""What a report claims: its intervals, its ranking and winner, and its threshold."""

from pathlib import Path

import numpy as np
import pytest
from support.runs import needs
from support.studies import read_csv, write_group, write_run

from pql_hydra import report
from pql_hydra.reports.study import find_runs, group_runs

pytestmark = needs("matplotlib", "scipy")
EXPLODED = {"eval/exploded_share": 0.25}
EXPLODED_BEFORE = {"eval/bad_worlds": 2, "eval/episodes": 8}  # as older runs logged it


@pytest.fixture
def reported(monkeypatch, capsys):
    """Gives the table's rows and what was printed. Nothing is drawn."""

    def run(*arguments):
        report.main(["sweep", "--format=csv", *arguments])
        return read_csv(next(Path("sweep").glob("*_table.csv"))), capsys.readouterr().out

    monkeypatch.setattr("pql_hydra.reports.plots.learning_curves", lambda *_: {"png": b""})
    return run


@pytest.mark.parametrize("seeds", [3, 5])
def test_the_drawn_band_covers_the_true_mean_95_times_in_100(seeds, monkeypatch):
    """Each of the 300 evaluations is an independent experiment, whose true mean is 0."""
    from matplotlib.axes import Axes

    from pql_hydra.reports.appearance import Appearance
    from pql_hydra.reports.plots import Panel, learning_curves

    bands = []
    monkeypatch.setattr(Axes, "fill_between", lambda _, x, *edges, **__: bands.append(edges))
    write_group("sac", *np.random.default_rng(seeds).normal(size=(seeds, 300)).tolist())
    panel = Panel("Ant", group_runs(find_runs([Path("sweep")])), "eval/return")
    learning_curves([panel], "env_steps", [], Appearance())
    ((low, high),) = bands
    assert 0.92 < np.mean((low < 0) & (high > 0)) < 0.98


@pytest.mark.parametrize("seeds", [2, 3, 6, 10, 20])
def test_each_interval_in_a_row_covers_what_it_says_so_they_agree(seeds):
    from pql_hydra.reports.summary import summarize

    for seed in range(seeds):
        write_run(str(seed), [0], seed)
    runs, records = find_runs([Path("sweep")]), []
    for values in np.random.default_rng(seeds).normal(size=(300, seeds)):
        for run, value in zip(runs, values):
            run.values, run.final = np.array([value]), value
        records += summarize({"": runs}, 0)
    assert 0.91 < np.mean([abs(x["mean"]) < x["mean_ci95"] for x in records]) < 0.99
    if seeds < 10:
        assert records[0]["iqm_low"] is None
    else:
        assert 0.91 < np.mean([x["iqm_low"] < 0 < x["iqm_high"] for x in records]) < 0.99
        assert all(0.3 < (x["iqm_high"] - x["iqm"]) / x["mean_ci95"] < 2.5 for x in records)


def test_equal_groups_are_told_apart_at_most_5_times_in_100():
    from pql_hydra.reports.statistics import differ

    draws = np.random.default_rng(0).normal(size=(1000, 2, 3))
    assert 0.02 < np.mean([differ(*pair) for pair in draws]) < 0.05
    assert differ([1, 1, 1], [0, 0, 0]) and not differ([1, 1, 1], [1, 1, 1])


@pytest.mark.parametrize(
    ("finals", "arguments", "start"),
    [
        ([100, 101, 102], [], "Winner: algo=tqc"),
        ([100, 101, 102], ["--lower-is-better"], "Winner: algo=sac"),
        ([100, 101], [], "Too few seeds to tell: algo=tqc"),
        ([0, 30, 60], [], "Too few seeds to tell: algo=tqc"),
    ],
)
def test_groups_are_ranked_and_a_winner_needs_evidence(finals, arguments, start, reported):
    write_group("sac", [10], [11], [12])
    write_group("tqc", *([x] for x in finals))
    table, out = reported(*arguments)
    assert start in out and start.endswith(table[0]["group"])


def test_a_group_does_not_win_on_the_seeds_that_did_not_fail(reported):
    write_group("sac", [10], [11], [12])
    write_group("tqc", [100], [101], [102])
    write_run("diverged", [5], seed=3, status="failed")
    assert "No winner" in reported()[1]


@pytest.mark.parametrize("sign", [1, -1])
def test_the_default_threshold_is_out_of_an_untrained_groups_reach(sign, reported):
    write_group("ppo", [sign * -1160], [sign * -1210], pace=1)
    write_group("sac", *(sign * np.array([[-1285, -400, -180], [-1285, -200, -190]])).tolist())
    table, out = reported(*([] if sign > 0 else ["--lower-is-better"]))
    assert {x["group"]: x["reached"] for x in table} == {"algo=sac": "2", "algo=ppo": "0"}
    # 90% of the way from -1,285 to -185 is -295, which is rounded to tens.
    assert float(table[0]["threshold"]) == sign * -300 and "90% of the way" in out


def test_a_seed_counts_once(reported):
    write_group("sac", [1, 10], [1, 20])
    write_run("again", [1, 20], 1, {"name": "sac"})
    write_run("begun", [99], 0, {"name": "sac"}, status="interrupted")
    (row,), out = reported()
    assert (row["runs"], row["mean"]) == ("2", "15.0") and out.count("repeats seed") == 2


@pytest.mark.parametrize("exploded", [EXPLODED, EXPLODED_BEFORE])
def test_an_explosion_is_a_failure_however_good_its_numbers(exploded, reported):
    def row(error, **more):
        return {"eval/return": 1, "eval/mean_error": error, **more}

    write_group("ddpg", [row(0.1), row(0, **exploded)], [row(0.1), row(0.1)])
    write_group("sac", [row(0, **exploded), row(0.5)], [row(0.9), row(0.5)])
    write_group("td3", [{**exploded}])  # with no mean at all
    table, out = reported("--metric=eval/mean_error", "--lower-is-better", "--threshold=0.2")
    assert [(x["group"], x["mean"], x["reached"]) for x in table] == [
        ("algo=sac", "0.5", "0"),
        ("algo=ddpg", "0.1", "1"),
        ("algo=td3", "", "0"),
    ]
    assert [x["exploded"] for x in table] == ["0", "1", "1"] and out.count("exploded in 25%") == 2
    assert "survivors only: 0.1" in out
    points = read_csv("sweep/Ant_eval_mean_error_points.csv")
    assert [x["eval/mean_error"] for x in points if x["exploded"] == "True"] == [""] * 3


def test_a_study_in_which_everything_exploded_still_has_a_report(capsys):
    write_group("sac", [EXPLODED], [{"eval/return": 0, **EXPLODED}])
    report.main(["sweep", "--x=seconds"])
    assert "2 of 2" in capsys.readouterr().out


def test_an_earlier_value_does_not_stand_in_for_one_that_the_last_evaluation_lacks(reported):
    write_run("0", [{"eval/return": 1, "eval/mean_error": 0.1}, {"eval/return": 1}])
    (row,), out = reported("--metric=eval/mean_error")
    assert row["mean"] == "" and "last evaluation has no eval/mean_error" in out


def test_a_flag_is_shown_as_a_share_of_episodes(reported):
    terms = {"eval/mean_success": 0.0124, "eval/share_success": 0.44, "eval/mean_speed": 1.5}
    write_run("0", [{"eval/return": 1, **terms}])
    lines = [" ".join(line.split()) for line in reported()[1].splitlines()]
    assert {"success (share of episodes) 0.44", "speed (mean over steps) 1.5"} <= {*lines}
    assert "0.0124" not in Path("sweep/report.html").read_text(encoding="utf-8")
