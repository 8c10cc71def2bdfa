"""What `play` shows, and what its controls do, without a browser."""

import itertools

import numpy as np
import pytest
import torch
from support.play_page import eventually, page_of
from support.robots import HEXAPOD, worlds
from support.runs import needs
from support.toys import counter_reward, toy

pytestmark = needs("mjviser")


def session_of(task, *overrides):
    from pql_hydra.viewer.session import Session

    return Session(worlds(task, 1, *overrides), None, 0)


@pytest.fixture(scope="module")
def hexapod():
    session = session_of("Velocity", *HEXAPOD, "task.kwargs.max_command=[0.33,0,[-2,1]]")
    with page_of(session, "<b>Six</b>") as page:
        page.pause()
        yield session, page


def take_steps(page, count):
    """From the start of an episode."""
    for step in range(1, count + 1):
        page.set("Step")
        eventually(lambda step=step: page.reading("step") == str(step))


def test_the_page_says_how_the_last_episode_ended(hexapod):
    session, page = hexapod
    page.pause()
    take_steps(page, 2)
    earned = session.total
    session.physics.qpos[0, 2:7] = torch.tensor([1.0, 0, 1, 0, 0])  # on its back
    page.set("Step")
    eventually(lambda: page.reading("step") == "0")
    assert page.tables().get("Last episode") == {
        "ending": "terminated: fell",
        "length": "3 steps, 0.06 s",
        "its return": f"{earned + session.reward:.1f}",
    }


def test_an_explosion_is_shown_as_a_failure_and_its_terms_as_absent(hexapod):
    session, page = hexapod
    page.pause()
    take_steps(page, 1)
    session.physics.qvel[0, 6:] = 1e30
    page.set("Step")
    eventually(lambda: page.reading("step") == "0")
    assert page.tables().get("Last episode: failed", {}).get("ending") == "exploded"
    eventually(lambda: page.reading("reward") == "none")
    assert "Metrics" not in page.tables()


@needs("gymnasium")
@pytest.mark.parametrize("autoreset", ["next_step", "same_step"])
def test_a_step_that_only_resets_is_no_part_of_an_episode(autoreset):
    session = session_of(
        "gym", "task.id=support.gym_toys:Counter-v0", f"task.autoreset={autoreset}"
    )
    endings = set()
    for _ in range(40):
        before, (index, episode, step) = session.last_episode, session.obs[0].tolist()
        session.step()
        if session.last_episode is not before:
            rewards = [counter_reward(index, episode, x) for x in range(int(step) + 1)]
            assert session.last_episode[1:] == (len(rewards), pytest.approx(sum(rewards)))
            endings.add(session.last_episode.ending)
    assert endings == {"terminated", "time limit"}


def test_the_command_follows_the_sliders_while_paused_and_is_clamped(hexapod):
    session, page = hexapod
    page.set("Turn, rad/s", 0.5)
    eventually(lambda: page.reading("command") == "0.00 0.00 0.50")
    page.set("Turn, rad/s", 91)
    eventually(lambda: session.command[2] != 0.5)
    assert session.command[2] == page.control("Turn, rad/s").value == 1
    page.set("Push, m/s", 91)
    eventually(lambda: page.control("Push, m/s").value == 3)


def test_the_task_draws_a_command_as_soon_as_steer_is_unticked(hexapod):
    session, page = hexapod
    page.set("Forward, m/s", -0.33)
    eventually(lambda: session.command and session.command[0] == -0.33)
    page.pause()
    take_steps(page, 1)
    steered = page.reading("command")
    assert steered.startswith("-0.33")
    page.set("Steer", False)
    eventually(lambda: page.reading("command") not in (steered, "0.00 0.00 0.00"))
    assert page.reading("step") == "1" and not session.task.muted


def test_each_slider_spans_the_tasks_range_and_can_reach_zero(hexapod):
    _, page = hexapod
    for label in ("Forward, m/s", "Turn, rad/s", "Push, m/s"):
        slider = page.control(label)
        notches = -slider.min / slider.step
        assert notches >= 0 and notches == pytest.approx(round(notches))
    assert (page.control("Forward, m/s").max, page.control("Turn, rad/s").min) == (0.33, -2)
    assert page.control("Turn, rad/s").max == 1
    assert page.control("Left, m/s") is None
    assert session_of("Anymal").command_ranges == [(-2, 2), (-1, 1), (-1, 1)]


def test_terms_are_grouped_and_named_with_their_units(hexapod):
    _, page = hexapod
    page.pause()
    take_steps(page, 1)
    eventually(lambda: page.reading("alive"))
    tables = page.tables()
    errors = ["tracking_error, m/s", "turning_error, rad/s"]
    assert list(tables.get("Metrics", ())) == [*errors, "rocking_speed, rad/s", "limp"]
    assert list(tables["Terminations"]) == ["fell"]
    assert "alive" in tables["Weighted rewards"] and "delay, s" in tables["Randomisation, events"]
    assert tables["Showing"]["task"] == "<b>Six</b>" and "<b>" not in page.html()
    assert "commanded velocity" in page.html()


def test_the_camera_stays_on_a_hand_and_its_goal_is_a_ghost():
    session = session_of("AllegroHand")
    with page_of(session) as page:
        page.pause()
        nodes = page.server.scene._handle_from_node_name
        assert not nodes["/fixed_bodies"].position.any()  # it is shifted to follow a body
        (ghost,) = (node for name, node in nodes.items() if "ghost" in name)
        assert ghost.opacity < 0.5
        assert not any(name.startswith("/bodies/goal/group") for name in nodes)  # no solid one
        goal = session.task.goal[0].numpy()
        eventually(lambda: np.allclose(ghost.wxyz, goal, atol=1e-5))


def test_the_robot_is_followed_and_not_a_loose_object_that_comes_first():
    import mujoco

    from pql_hydra.viewer.cameras import followed_body

    model = """<mujoco><worldbody>
      <body><freejoint/><geom size="1"/></body>
      <body>{}<geom size="1"/><body><joint name="knee"/><geom size="1"/></body></body>
    </worldbody><actuator><motor joint="knee"/></actuator></mujoco>"""
    for root, body in (("<freejoint/>", 2), ('<joint type="slide"/>', 2), ("", None)):
        assert followed_body(mujoco.MjModel.from_xml_string(model.format(root))) == body


def test_nothing_is_drawn_while_it_is_paused():
    session, pictures, turns = session_of("Pendulum", *toy("Constant")), [], []
    session.task.sketch = lambda: pictures.append(1) or [(0, 0, 1, 1)]
    with page_of(session) as page:
        page.pause()
        follow = session.follow
        session.follow = lambda: turns.append(len(pictures)) or follow()
        eventually(lambda: len(turns) > 15 and turns[-15] == turns[-1])


class Timed:
    """A pacer on a clock that only its steps, its pictures and its waits advance."""

    def __init__(self, dt, step_seconds, drawing_seconds):
        from pql_hydra.viewer.pacing import Pacer

        self.now, self.done = 0.0, []
        step, draw = self.taking("step", step_seconds), self.taking("draw", drawing_seconds)
        self.pacer = Pacer(dt, step, draw, lambda: self.now)

    def taking(self, name, seconds):
        def work():
            self.done.append(name)
            self.now += seconds

        return work

    def run(self, seconds, paused=False):
        """How many steps and pictures that makes."""
        self.done, end = [], self.now + seconds
        while self.now < end:
            wait = min(self.pacer.advance(paused), 1.0)
            self.now += wait + 1e-6
        return self.done.count("step"), self.done.count("draw")


@pytest.mark.parametrize(("drawing_seconds", "pictures"), [(0.001, 2500), (0.15, 300), (2, 20)])
def test_slow_pictures_are_skipped_to_keep_real_time(drawing_seconds, pictures):
    timed = Timed(0.008, 0.003, drawing_seconds)
    steps, drawn = timed.run(100)
    assert steps * 0.008 == pytest.approx(timed.now, rel=0.04)
    assert pictures <= drawn <= 3001


def test_a_simulation_that_is_slower_than_real_time_is_still_drawn():
    timed = Timed(0.008, 0.02, 0.001)
    timed.run(10)
    assert max(len(list(same)) for _, same in itertools.groupby(timed.done)) <= 2


def test_a_pause_is_not_made_up_for():
    timed = Timed(0.02, 0.001, 0.001)
    timed.run(1)
    assert timed.run(60, paused=True) in ((0, 0), (0, 1))
    assert timed.run(1)[0] == pytest.approx(50, abs=1)
