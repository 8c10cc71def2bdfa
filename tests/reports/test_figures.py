"""Labels, order and size, and what spans several tasks."""

from pathlib import Path

import pytest
from support.runs import needs
from support.studies import read_csv, write_group, write_run

from pql_hydra import InputError, report

pytestmark = needs("matplotlib", "scipy")


@pytest.fixture
def drawn(monkeypatch):
    figures = []
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda x, *_, **__: figures.append(x))
    return figures


def legend_of(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def two_tasks():
    for task, scale in (("Ant", 1), ("Humanoid", 10)):
        for algo, final in (("ppo", 3), ("sac", 1), ("tqc", 2)):
            for seed in range(0 if (task, algo) == ("Humanoid", "ppo") else 3):
                returns = [0, scale * (final + seed)]
                write_run(f"{task}{algo}{seed}", returns, seed, {"name": algo}, task=task)


def test_one_figure_and_one_table_have_every_task_with_the_users_labels_in_their_order(drawn):
    two_tasks()
    labels = ["--label", "tqc", "_Ours $1", "--label", "algo=sac", "SAC", "--label", "ppo", "PPO"]
    report.main(["sweep", *labels, "--x", "env_steps", "--format", "csv", "--y-label", "Score"])
    figure = drawn[-1]
    assert [plot.get_title() for plot in figure.axes] == ["Ant", "Humanoid"]
    assert legend_of(figure) == ["_Ours $1", "SAC", "PPO"]
    assert [plot.get_ylabel() for plot in figure.axes] == ["Score", ""]
    colours = [[x.get_color() for x in plot.lines if x.get_lw() == 2] for plot in figure.axes]
    assert colours == [["C0", "C1", "C2"], ["C0", "C1"]]
    assert [list(row.values()) for row in read_csv("sweep/all-tasks_table.csv")] == [
        ["_Ours $1", "3.0 ± 2.5", "30.0 ± 24.8"],
        ["SAC", "2.0 ± 2.5", "20.0 ± 24.8"],
        ["PPO", "4.0 ± 2.5", "not run"],
    ]


def test_a_size_is_that_of_the_file():
    write_group("tqc", [0, 1], [0, 2])
    report.main(["sweep", "--size", "3.5x2.5", "--x", "seconds", "--format", "pdf"])
    assert b"/MediaBox [ 0 0 252 180 ]" in Path("sweep/Ant_return_vs_seconds.pdf").read_bytes()


def test_a_label_does_not_hide_a_missing_run(drawn):
    write_group("sac", [0, 1])
    write_group("tqc", [0, 2])
    write_run("late", [0], 1, {"name": "tqc"}, status="failed")
    report.main(["sweep", "--label", "tqc", "Ours", "--order", "sac", "--no-threshold"])
    assert legend_of(drawn[0]) == ["algo=sac (1 run)", "Ours (1 of 2 runs)"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--label", "tcq", "Ours"], "no such group"),
        (["--label", "tqc", "A", "--label", "sac", "A"], "two groups"),
        (["--order", "td3"], "no such group"),
        (["--size", "900x600"], "inches"),
        (["--size", "wide"], "inches"),
    ],
)
def test_a_bad_flag_writes_nothing(flags, message):
    write_group("sac", [0, 1])
    write_group("tqc", [0, 2])
    with pytest.raises(InputError, match=message):
        report.main(["sweep", *flags])
    assert not list(Path("sweep").glob("*.*"))


def test_the_report_leads_with_the_runs_own_metric_unless_they_differ(drawn, capsys):
    own = {"metric": "mean_error", "lower_is_better": True}
    write_group("sac", [{"eval/return": 9, "eval/mean_error": 0.5}], eval=own)
    write_group("tqc", [{"eval/return": 1, "eval/mean_error": 0.2}], eval=own)
    report.main(["sweep"])
    assert "algo=tqc has the lowest mean final eval/mean_error" in capsys.readouterr().out
    write_group("td3", [5])
    report.main(["sweep"])
    assert "algo=sac has the highest mean final return" in capsys.readouterr().out


def test_a_row_of_the_table_across_tasks_is_one_experiment(drawn):
    for task, algo in (("A", "sac"), ("B", "tqc"), ("C", "tqc")):
        for gamma in (0.9, 0.99)[: 1 if task == "C" else 2]:
            write_run(f"{task}{gamma}", [0, 1], 0, {"name": algo, "gamma": gamma}, task=task)
    report.main(["sweep", "--format", "csv"])
    assert [list(row.values()) for row in read_csv("sweep/all-tasks_table.csv")] == [
        ["algo=sac, algo.gamma=0.9", "1.0", "not run", "not run"],
        ["algo=sac, algo.gamma=0.99", "1.0", "not run", "not run"],
        ["algo=tqc, algo.gamma=0.9", "not run", "1.0", "1.0"],
        ["algo=tqc, algo.gamma=0.99", "not run", "1.0", "not run"],
    ]
