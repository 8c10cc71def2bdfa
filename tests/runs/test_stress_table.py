import csv

from support.robots import robot
from support.runs import needs, small, train
from support.toys import Scripted

from pql_hydra import TQC, evaluate, evaluate_checkpoint


@needs("mujoco")
def test_a_row_whose_episodes_all_explode_has_no_figure_that_could_look_best(capsys):
    """The pushes of the second row give the base a speed beyond task.value_limit."""
    train("run", "task=Velocity", *robot(), "task.value_limit=50", "max_steps=8", "eval.episodes=0")
    push = ["task.kwargs.terms.push.every=0.001", "task.kwargs.terms.push.range=0.1,90"]
    capsys.readouterr()
    evaluate.main(["-m", "checkpoint=run", "episodes=2", "max_episode_steps=5", *push, "out=t.csv"])
    with open("t.csv", newline="") as file:
        calm, exploded = csv.DictReader(file)
    assert float(calm["mean_tracking_error"]) > 0 and float(calm["exploded_share"]) == 0
    assert exploded["mean_tracking_error"] == exploded["return_mean"] == ""
    assert float(exploded["terminated_share"]) == float(exploded["exploded_share"]) == 1
    header = capsys.readouterr().out.splitlines()[0].split()
    assert {"exploded_share", "share_fell"} <= {*header} and "mean_fell" not in header


def test_one_evaluation_whose_episodes_all_explode_has_no_return():
    """Each step costs 1, so a return of 0 would beat every episode that lasts."""
    keys = small("task.kwargs.pay=-1", "eval.episodes=0")[1:]
    TQC(Scripted, overrides=keys).save("agent.pt")
    assert evaluate_checkpoint("agent.pt", 2)["return_mean"] < 0
    result = evaluate_checkpoint("agent.pt", 2, overrides=["task.kwargs.explode=[1]"])
    assert result["exploded_share"] == 1 and not {"return_mean", "return_std"} & set(result)
