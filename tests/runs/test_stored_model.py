"""A run holds its robot, and works wherever it is moved."""

import shutil
from pathlib import Path

import pytest
from support.robots import robot
from support.runs import ROOT, config_of, differing, latest, needs, resume, summary, train

from pql_hydra import TQC, InputError, evaluate_checkpoint
from pql_hydra import train as train_command

pytestmark = needs("mujoco")
BRIEF = ["task=Velocity", "max_steps=48", "eval.episodes=0", "checkpoint.replay=true"]
TETRAHEDRON = "v 0 0 0\nv .1 0 0\nv 0 .1 0\nv 0 0 .1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"
MEGABYTE = 10**6


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def lab_robot(absolute=False):
    """lab/mjcf/scene.xml, with an include, a large mesh beside its folder, and one far away."""
    for folder in ("lab/mjcf/parts", "lab/meshes", "elsewhere"):
        Path(folder).mkdir(parents=True)
    Path("lab/meshes/head.obj").write_text(TETRAHEDRON + "# padding\n" * (MEGABYTE // 10))
    Path("lab/meshes/unused.obj").write_text(TETRAHEDRON)
    Path("elsewhere/tail.obj").write_text(TETRAHEDRON)
    meshes, tail = Path("../meshes"), Path("../../elsewhere/tail.obj")
    if absolute:
        meshes, tail = Path("lab/meshes").resolve(), Path("elsewhere/tail.obj").resolve()
    Path("lab/mjcf/parts/assets.xml").write_text(
        f'<mujoco><compiler meshdir="{meshes}"/>'
        f'<asset><mesh file="head.obj"/><mesh file="{tail}"/></asset></mujoco>'
    )
    geoms = '<geom type="mesh" mesh="head"/><geom type="mesh" mesh="tail"/>'
    return robot("lab/mjcf/scene.xml", top='<include file="parts/assets.xml"/>', trunk=geoms)


def evaluated(checkpoint, *overrides):
    return evaluate_checkpoint(checkpoint, 2, max_episode_steps=5, overrides=overrides)


@pytest.mark.parametrize("absolute", [False, True])
def test_a_run_works_after_it_has_moved_and_its_robots_files_have_gone(absolute):
    keys = [*BRIEF, *lab_robot(absolute)]
    whole, before = train("whole", *keys, "max_steps=64"), evaluated(train("run", *keys))
    run = Path(shutil.copytree("run", "another machine/run"))
    for folder in ("run", "lab", "elsewhere"):
        shutil.rmtree(folder)
    assert not list(run.rglob("unused.obj"))
    assert evaluated(run) == before
    assert train_command.main([f"--config={run}/config.yaml", "hydra.run.dir=again"]) == 0
    assert not differing(latest("again")["agent"], latest(run)["agent"])
    assert Path(config_of(f"init_from={run}").task.kwargs["model"]).is_file()
    TQC.load(run, run_dir="continued").learn(max_steps=16)
    resume(run, "max_steps=64")
    for other in (run, "continued"):
        assert not differing(latest(whole)["agent"], latest(other)["agent"])
    shutil.rmtree(run)
    assert evaluated("continued") == evaluated(whole)


def test_an_edit_to_the_original_does_not_reach_the_run_and_is_pointed_out(caplog):
    before = evaluated(train("run", *BRIEF, *lab_robot()))
    assert "has changed" not in caplog.text
    with open("lab/meshes/head.obj", "r+") as mesh:  # in place, as a link would share
        mesh.write(TETRAHEDRON.replace(".1", ".4"))
    assert evaluated("run") == before and "scene.xml has changed" in caplog.text
    assert summary(resume("run", "max_steps=56"))["env_steps"] == 56


def test_runs_share_their_large_files_and_each_outlasts_the_others():
    keys = [*BRIEF, *lab_robot(), "max_steps=8"]
    runs = [train(folder, *keys) for folder in ("sweep/0", "sweep/1", "another/day/run")]
    files = [file.stat() for run in runs for file in (run / "model").rglob("*.*")]
    assert MEGABYTE < sum({x.st_ino: x.st_size for x in files}.values()) < 1.1 * MEGABYTE
    before = evaluated(runs[2])
    for folder in ("sweep", "lab"):
        shutil.rmtree(folder)
    assert evaluated(runs[2]) == before


def test_an_older_run_takes_a_new_path_if_the_robot_fits_and_then_keeps_it():
    run = shutil.copytree(ROOT / "tests/fixtures/format2_velocity", "run")
    with pytest.raises(InputError, match="give that key its new path"):
        resume(run, "max_steps=104")
    text = (ROOT / "tests/fixtures/format2_robot.xml").read_text()
    Path("moved.xml").write_text(text.replace('kp="40"', 'kp="30"'))
    with pytest.raises(InputError, match="of hip0"):
        resume(run, "max_steps=104", "task.kwargs.model=moved.xml")
    Path("moved.xml").write_text(text)
    resume(run, "max_steps=104", "task.kwargs.model=moved.xml")
    Path("moved.xml").unlink()
    assert summary(resume(run, "max_steps=112"))["env_steps"] == 112


def test_a_folder_of_the_users_called_model_is_left_alone():
    Path("run/model").mkdir(parents=True)
    keys = robot("run/model/robot.xml")
    with pytest.raises(InputError, match="where a run keeps its robot"):
        train("run", *BRIEF, *keys)
    assert [path.name for path in Path("run").glob("model*/*")] == ["robot.xml"]
