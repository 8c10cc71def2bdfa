"""MuJoCo on threads, and MuJoCo Warp, which runs here on a CPU."""

import contextlib
import sys
import time
from types import SimpleNamespace

import pytest
import torch
from support.fake_cuda import READ_VALUE
from support.runs import ROOT, config_of, latest, needs, resume, rows, small, summary, train
from support.toys import toy
from support.trace import Trace

from benchmarks.extremes import stress
from pql_hydra import TrainingError
from pql_hydra.envs.conformance import check_env
from pql_hydra.envs.factory import build_env
from pql_hydra.envs.registry import backend_of

pytestmark = needs("mujoco")
SIMS = ["mujoco", pytest.param("warp", marks=needs("mujoco_warp"))]


def env_of(sim, *overrides, task="Ant", worlds=4):
    config = config_of(
        *small(f"task={task}", f"sim={sim}", *overrides), config_dir=ROOT / "examples/own_robot/cfg"
    )
    return build_env(backend_of(config.task, config.sim), worlds, "cpu")


def poke(env, field, value):
    """Write into the engine's own state of world 1."""
    physics = env.physics
    (physics.batch.bind(field) if hasattr(physics, "batch") else physics.state_dict()[field])[1] = (
        value
    )


@needs("mujoco_warp")
@pytest.mark.parametrize("task", ["Ant", "Humanoid", "Reach"])
def test_warp_follows_mujoco_through_a_reset(task, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples" / "own_robot")
    ours, warp = env_of("mujoco", task=task), env_of("warp", task=task)
    torch.testing.assert_close(ours.reset(0), warp.reset(0))
    for env in (ours, warp):
        env.age[:2] = env.max_episode_steps - 8
    resets = 0
    for _ in range(20):
        action = 0.3 * (2 * torch.rand(4, ours.spec.action_dim) - 1)
        expected, step = ours.step(action), warp.step(action)
        torch.testing.assert_close(step, expected, atol=2e-3, rtol=1e-3)
        resets += int(step.truncated.sum())
    assert resets == 2


@pytest.mark.parametrize("sim", SIMS)
@pytest.mark.parametrize(
    ("field", "value"), [("qvel", 5e4), ("qvel", float("nan")), ("qpos", float("inf"))]
)
def test_an_exploding_world_is_flagged_and_recovers(sim, field, value):
    env, clean, still = env_of(sim), env_of(sim), torch.zeros(4, 8)
    for _ in range(10):  # until the feet touch, so that the solver runs
        env.step(still), clean.step(still)
    poke(env, field, value)
    poke(env, "qacc_warmstart", float("nan"))
    step, others = env.step(still), [0, 2, 3]
    assert step.bad.tolist() == [False, True, False, False] and not step.valid[1]
    assert all(x.isfinite().all() for x in (*step[:3], *step.info.values()))
    torch.testing.assert_close(step.obs[others], clean.step(still).obs[others])
    for _ in range(15):
        step = env.step(still)
        assert not step.bad.any()
    assert 0.3 < step.obs[1, 0] < 0.8


@pytest.mark.parametrize(("task", "steps"), [("Ant", 300), ("Humanoid", 100)])
def test_no_world_explodes_under_extreme_actions(task, steps):
    found = stress(env_of("mujoco", task=task, worlds=270), steps)
    assert found.exploded == found.impossible_rewards == 0 and found.top_speed < 15


def test_without_the_limit_on_its_spin_the_ant_does_explode(monkeypatch):
    monkeypatch.setattr("pql_hydra.tasks.locomotion.MAX_ANGULAR_SPEED", float("inf"))
    found = stress(env_of("mujoco", worlds=270), 150)
    assert found.exploded and found.impossible_rewards


def test_a_huge_but_finite_value_never_reaches_the_normaliser():
    train("run", *toy("Counter", "task.kwargs.explode_at=2", "task.kwargs.explode_to=5e4"))
    assert rows("run")[-1]["sim/bad_worlds"] > 0
    assert latest("run")["agent"]["normalizer.running_var"][2] < 10


@needs("mujoco_warp")
@pytest.mark.parametrize("key", ["sim.max_contacts", "sim.max_constraints"])
def test_warp_overflow_is_an_error_naming_the_setting(key):
    env = env_of("warp", f"{key}=1")
    for _ in range(25):
        env.step(torch.zeros(4, 8))
    env.reset(0)  # which clears Warp's own flags
    with pytest.raises(TrainingError, match=f"{key}=1"):
        env.check()


@needs("mujoco_warp")
@pytest.mark.parametrize("task", ["Ant", "Humanoid"])
def test_warp_conforms_and_has_room_under_random_actions(task):
    found = check_env(env_of("warp", task=task, worlds=8), 60)
    assert not found.problems and not found.bad and found.steps == 480


@needs("mujoco_warp")
def test_warp_trains_and_resumes_on_a_cpu_and_mujoco_takes_the_run_over(monkeypatch):
    monkeypatch.setattr("pql_hydra.tasks.locomotion.Ant.max_episode_steps", 20)
    resume(train("run", "task=Ant", "sim=warp", "checkpoint.replay=true"), "max_steps=240")
    assert summary("run")["value_updates"] == 52 and summary("run")["eval_return"] is not None
    assert summary(resume("run", "max_steps=280", "sim=mujoco"))["value_updates"] == 62


@needs("mujoco_warp")
def test_warp_names_every_other_overflow_and_saves_applied_forces(capsys):
    import mujoco_warp

    physics = env_of("warp").physics
    assert physics.compile_seconds > 0 and "Preparing MuJoCo Warp" in capsys.readouterr().err
    assert {"qfrc_applied", "xfrc_applied"} <= set(physics.state_dict())
    flags = mujoco_warp.OverflowType
    physics._flags_seen.fill_(int(flags.ITERATIONS | flags.LS_ITERATIONS | flags.BADQACC))
    physics.check()
    for name in ("CONTACT_MATCH", "TACTILE"):
        physics._flags_seen.fill_(int(flags[name]))
        with pytest.raises(TrainingError, match=name):
            physics.check()


@needs("mujoco_warp")
def test_warp_counts_dropped_contacts_and_goes_on(caplog):
    import mujoco_warp

    physics, flags = env_of("warp").physics, mujoco_warp.OverflowType
    physics._flags[0], physics._flags[2] = int(flags.HFIELD), int(flags.EPA_HORIZON)
    ctrl, traces = torch.zeros(4, 8), [Trace() for _ in range(3)]
    for trace in traces:
        with trace:
            physics.step(ctrl)
        physics.check()
    assert traces[0].operations == traces[1].operations  # so a step can be captured
    assert all(func is not READ_VALUE for func, _ in traces[0].operations)
    assert (physics.steps_with_drops, physics.steps) == (2, 12)
    assert caplog.text.count("dropped contacts") == 1 and "2 of 4" in caplog.text


@needs("mujoco_warp")
def test_warp_steps_without_a_graph_that_it_cannot_capture_or_build(monkeypatch, caplog):
    """Warp's capture and launch are stand-ins. They raise where its source does."""
    import warp

    def refuse(*arguments):
        raise RuntimeError("Graph creation error")

    env, other = env_of("warp"), env_of("warp")
    monkeypatch.setattr("pql_hydra.runtime.capture.failures", {})
    monkeypatch.setattr(warp, "capture_launch", refuse)
    env.physics._captures = True
    for scope in (refuse, lambda: contextlib.nullcontext(SimpleNamespace(graph=object()))):
        monkeypatch.setattr(warp, "ScopedCapture", scope)
        env.physics._warm_up(env.physics._step, env.physics._clear)
    assert env.reset(0).equal(other.reset(0))
    assert env.step(torch.ones(4, 8)).obs.equal(other.step(torch.ones(4, 8)).obs)
    assert caplog.text.count("Capturing a CUDA graph failed") == 1


@pytest.mark.skipif(sys.platform != "linux", reason="the clock is left alone elsewhere")
def test_a_step_stops_mujocos_own_clock_but_not_a_users():
    import mujoco

    from pql_hydra.physics.mujoco_threads import _stop_profiling

    def timed_seconds(act):
        data = mujoco.MjData(env.physics.model)
        act()
        mujoco.mj_step(env.physics.model, data)
        return data.timer[mujoco.mjtTimer.mjTIMER_STEP].duration

    env = env_of("mujoco", "sim.threads=1")
    assert timed_seconds(lambda: mujoco.set_mjcb_time(None)) > 0
    assert timed_seconds(lambda: env.step(torch.zeros(4, 8))) == 0
    mujoco.set_mjcb_time(time.perf_counter)
    try:
        assert timed_seconds(_stop_profiling) > 0
    finally:
        mujoco.set_mjcb_time(None)
