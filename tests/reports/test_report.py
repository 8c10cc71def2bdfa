import json
import shutil
import subprocess
from pathlib import Path

import pytest
from support.runs import needs, train
from support.studies import read_csv, write_run

from pql_hydra import InputError, report
from pql_hydra.reports.study import band, find_runs, group_runs
from pql_hydra.reports.tables import csv_table, html_table, latex_table, text_table

pytestmark = needs("matplotlib", "scipy")


def test_the_table_by_hand():
    from pql_hydra.reports.summary import summarize, table

    for seed, returns in enumerate([[0, 50, 90], [60, 80, 100], [0, 10, 110]]):
        write_run(f"a{seed}", returns, seed, {"name": "tqc", "num_quantiles": 25})
    write_run("b0", [0, 20], 0, {"name": "sac"})
    write_run("b1", [], 1, {"name": "sac"}, status="failed")
    # The standard error is 10 / sqrt(3), and t is 4.303 with two degrees of freedom.
    assert table(summarize(group_runs(find_runs([Path("sweep")])), 50))[1:] == [
        ["algo=tqc", "1", "3 of 3", "100.0 ± 24.8", "3 of 3", "20", "200"],
        ["algo=sac", "2", "1 of 2", "20.0", "0 of 2", "not reached", "not reached"],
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


NAMES = ["=1+1", r"_a&b% $x^2$ #{c}~ \input{d}", "[é] <b>|-- ą«я»±λ"]


def paper(*arguments):
    for number, name in enumerate(NAMES * 2):
        write_run(str(number), [number, 10 + number], seed=number, name=name)
    report.main(
        ["sweep", "--metric", "task/error", "--lower-is-better", "--out", "out", *arguments]
    )


def test_any_metric_in_every_format_with_the_logged_numbers_and_names_as_text():
    paper("--x", "env_steps", "--format", "pdf,svg,csv", "--threshold", "0.08")
    endings = {"vs_env_steps.pdf", "vs_env_steps.svg", "points.csv", "table.csv"}
    assert {x.name for x in Path("out").iterdir()} == {
        "report.html",
        *(f"Ant_task_error_{x}" for x in endings),
    }
    points = read_csv("out/Ant_task_error_points.csv")
    assert len(points) == 12
    for point in points:
        lines = Path(point["run"], "metrics.jsonl").read_text().splitlines()
        row = json.loads(lines[int(point["env_steps"]) // 100 - 1])
        assert (float(point["task/error"]), float(point["seconds"])) == (
            row["task/error"],
            row["seconds"],
        )
    table = read_csv("out/Ant_task_error_table.csv")
    assert [row["group"] for row in table] == [NAMES[2], NAMES[1], "'=1+1"]  # the lowest first
    assert (
        float(table[2]["iqm"]) == (1 / 13 + 1 / 16) / 2
        and table[2]["seconds_to_threshold"] == "20.0"
    )
    assert "_a&amp;b%" in Path("out/Ant_task_error_vs_env_steps.svg").read_text(encoding="utf-8")
    with pytest.raises(InputError, match="mean task/error"):
        report.main(["sweep", "--metric", "task/eror"])


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_table_compiles():
    paper("--x", "seconds", "--format", "tex")
    body = r"\begin{document}\input{out/Ant_task_error_table}\end{document}"
    Path("paper.tex").write_text(r"\documentclass{article}" + body)
    result = subprocess.run(["pdflatex", "-halt-on-error", "paper"], input=b"", capture_output=True)
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize("threshold", ["nan", "inf"])
def test_a_threshold_must_be_finite(threshold):
    write_run("0", [1])
    with pytest.raises(InputError, match=f"--threshold {threshold}"):
        report.main(["sweep", "--threshold", threshold])


def test_a_spreadsheet_gets_numbers_as_numbers_and_all_else_as_text():
    cells = ["-1+2", "-1-2", "-e", "-", "-1.5", "-2e-3", -1.5]
    assert csv_table([cells]).strip() == "'-1+2,'-1-2,'-e,'-,-1.5,-2e-3,-1.5"


@needs("pylatexenc")
def test_latex_gets_minus_signs_in_numbers_and_hyphens_in_names():
    body = latex_table([["a", "b", "c"], ["Hopper-v5 run-2", "-1,017.5", "x=-1e-05"]])
    assert "{Hopper-{}v5 run-{}2} & {$-$1,017.5} & {x=$-$1e$-$05}" in body
    assert body.startswith(r"\begin{tabular}{lrr}")


def test_labels_that_look_like_numbers_or_markup_stay_as_they_are():
    rows = [["0.10", "<b>"], ["007", "1e3"], ["3e-4", "a\nb"]]
    assert text_table(rows) == "0.10  <b>\n007   1e3\n3e-4  'a\\nb'"
    assert "<th>0.10</th><th>&lt;b&gt;</th>" in html_table(rows)
    assert "<td>007</td><td>1e3</td>" in html_table(rows)
