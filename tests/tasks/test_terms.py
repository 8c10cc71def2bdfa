"""Tasks that are lists of terms, and what any task is told about its run."""

from pathlib import Path

import pytest
import torch
from support import clips
from support.robots import HEXAPOD, HUMANOID, worlds
from support.runs import latest, needs, resume, rows, train

from pql_hydra import (
    Curriculum,
    Event,
    InputError,
    Metric,
    Observation,
    Outcome,
    Reward,
    Task,
    Termination,
    TermTask,
    Velocity,
    report,
)

SLIDER = """<mujoco><option timestep="0.1"/><worldbody><body>
<joint name="x" type="slide" axis="1 0 0"/><geom size="0.1" mass="1"/></body></worldbody>
<actuator><motor joint="x" ctrlrange="-1 1"/></actuator></mujoco>"""


def position(task):
    return task.physics.qpos[:, 0]


def beyond(task, limit=1.0):
    return position(task) > limit


def launch(task, mask, range=(1.0, 1.0)):
    task.physics.qvel[:, 0] += mask * task.uniform(*range)


def count(task, mask):
    task.episodes = task.episodes + mask
    return task.episodes


class Slider(TermTask):
    mjcf = "slider.xml"
    terms = {
        "where": Observation(position),
        "secret": Observation(position, privileged=True),
        "distance": Reward(position, 2.0),
        "cost": Reward(lambda task: task.action[:, 0].abs(), -1.0),
        "metres": Metric(position),
        "out": Termination(beyond, limit=0.35),
        "launch": Event(launch, at="reset"),
        "episodes": Curriculum(count),
    }

    def __init__(self, physics, terms=None):
        super().__init__(physics, terms)
        self.episodes = torch.zeros(self.num_envs)


@pytest.fixture
def slider(monkeypatch):
    pytest.importorskip("mujoco")
    Path("slider.xml").write_text(SLIDER)
    monkeypatch.syspath_prepend(Path(__file__).parent)
    return ["task.target=test_terms:Slider"]


def episode(*keys):
    env, steps = worlds("Pendulum", 1, *keys), []
    while len(steps) < 9 and not (steps and steps[-1].terminated):
        steps.append(env.step(torch.zeros(1, 1)))
    return steps


def test_terms_make_the_observation_the_reward_and_the_end(slider):
    steps = episode(*slider)
    assert [float(step.reward) for step in steps] == pytest.approx([0.2, 0.4, 0.6, 0.8])
    assert steps[-1].next_obs[0].tolist() == pytest.approx([0.4, 0.4])
    logged = {name: float(value) for name, value in steps[-1].info.items()}
    expected = {"distance": 0.8, "cost": 0, "metres": 0.4, "out": 1, "episodes": 0}
    assert logged == pytest.approx(expected)


def test_keys_change_weights_ranges_and_arguments_and_remove_terms(slider):
    changes = ["distance.weight=-1", "launch.range=[2,2]", "out.limit=0.5", "secret=null"]
    steps = episode(*slider, *(f"task.kwargs.terms.{change}" for change in changes))
    assert [float(step.reward) for step in steps] == pytest.approx([-0.2, -0.4, -0.6])
    assert steps[0].obs.shape == (1, 1)
    assert len(episode(*slider)) == 4  # the class's own terms are as they were
    assert episode(*slider, "task.randomize=false")[-1].reward == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("distanse.weight=1", "Did you mean distance"),
        ("distance.wieght=1", "Did you mean weight"),
        ("distance=3", r"distance\.weight=VALUE"),
        ("distance.weight=much", "must be a number"),
        ("distance.weight=nan", "must be a number"),
        ("launch.range=[2,1]", "lower end"),
        ("launch.range=[1,2,3]", "2 numbers"),
        ("launch.every=0", "seconds above 0"),
        ("where=null", "no observation"),
    ],
)
def test_a_bad_change_is_named(slider, change, message):
    with pytest.raises(InputError, match=message):
        episode(*slider, f"task.kwargs.terms.{change}")


def test_the_changes_that_need_randomisation_are_named():
    changes = {"launch": {"range": 2}, "where": {"noise": 0.1}, "distance": {"weight": 1}}
    with pytest.raises(InputError, match=r"set in \S+\.launch, \S+\.where\. "):
        Slider.check_changes(changes, randomize=False)
    kept = {"launch": {"range": 2, "always": True}, "where": {"noise": 0}, "secret": None}
    Slider.check_changes(kept, randomize=False)


@needs("matplotlib")
def test_terms_reach_the_console_the_log_and_the_report(slider, capsys):
    train("run", *slider)
    row = rows("run")[-1]
    assert row["eval/mean_distance"] == pytest.approx(2 * row["eval/mean_metres"])
    assert row["eval/mean_distance"] * row["eval/length_mean"] + row["eval/mean_cost"] * row[
        "eval/length_mean"
    ] == pytest.approx(row["eval/return"], rel=1e-4)
    assert row["task/episodes"] > 1 and row["eval/mean_episodes"] == 0
    assert f"distance {row['eval/mean_distance']:.3g}" in capsys.readouterr().out
    report.main(["run"])
    cells = f"<td>metres (mean over steps)</td><td>{row['eval/mean_metres']:.4g}"
    assert cells in Path("run/report.html").read_text()


class Aware(Task):
    max_episode_steps, action_low, action_high = 5, (-1,), (1,)
    constant = 1.0

    def __init__(self, num_envs, device):
        super().__init__(num_envs, device)
        self.best, self.weight = torch.zeros(()), torch.tensor(self.constant)

    def reset(self, mask):
        pass

    def observe(self):
        return torch.zeros(self.num_envs, 1)

    def step(self, action):
        self.best, run = self.best + 1, self.run_info
        info = {"steps": run.steps.clone(), "evaluating": run.evaluating, "weight": self.weight}
        return Outcome(action[:, 0], action[:, 0] > 2, {**info, "best": self.best})


def test_a_plain_task_sees_the_run_and_keeps_its_state_but_not_its_constants(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent)
    train("run", "task.target=test_terms:Aware", "log_every_seconds=0")
    monkeypatch.setattr("test_terms.Aware.constant", 2.0)
    last = rows(resume("run", "max_steps=168"))[-1]  # after a refill of 56 steps
    assert (last["task/steps"], last["task/best"], last["task/weight"]) == (216, 28, 2)
    assert (last["task/evaluating"], last["eval/mean_evaluating"]) == (0, 1)
    assert last["eval/mean_steps"] == 224 and set(latest("run")["engine"]["lasting"]) == {"best"}


EVERYTHING = [
    *(f"task.kwargs.terms.{name}.weight=-1e-9" for name in Velocity.optional_terms),
    "task.kwargs.terms.hip_pos.joints=.*",
    "task.kwargs.terms.commands.heading=true",
    "task.kwargs.terms.spin.scale=[1,2,3]",
]


@needs("mujoco")
@pytest.mark.parametrize(
    "keys",
    [
        ["Velocity", *HEXAPOD, "task.kwargs.terrain=all"],
        pytest.param(["Velocity", *HEXAPOD, *EVERYTHING], id="every option"),
        pytest.param(["Velocity", *HUMANOID], id="biped"),
        ["Track", *HUMANOID, "task.kwargs.motion=clip.csv"],
        ["Anymal"],
        ["ShadowHand"],
        ["FrankaCubeStack"],
    ],
    ids=lambda keys: keys[0],
)
def test_a_step_could_be_captured(keys):
    """Consecutive steps have the same operations, scalars and addresses, and read no value. The
    physics is left out, as on CUDA it is Warp's own graph."""
    from support.trace import Trace

    clips.write(clips.frames())
    env, traces = worlds(keys[0], 3, *keys[1:]), []
    env.capturable_with = [env.task.generator]  # as on a GPU
    action = torch.zeros(3, env.spec.action_dim)
    env.step(action)
    for name in ("step", "reset", "limit_speed"):
        setattr(env.physics, name, lambda *args: None)
    for _ in range(3):
        with Trace() as trace:
            env.step(action)
        traces.append(trace)
    assert traces[0].operations == traces[1].operations == traces[2].operations
    names = {str(function) for function, _ in traces[0].operations}
    waiting = ("_local_scalar_dense", "nonzero", "lift_fresh", "linalg_inv", "masked_select")
    assert len(names) > 20 and not [x for x in names if any(word in x for word in waiting)]
