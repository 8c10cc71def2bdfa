"""`export format=unitree`, against a Python stand-in for Unitree's runner and not the runner."""

import os
from pathlib import Path

import numpy as np
import pytest
import torch
from support.deployed import add_wheels, untrained
from support.robots import WALKER, robot
from support.runs import needs

from pql_hydra import InputError, export
from pql_hydra.runs.loading import load_saved
from pql_hydra.storage.checkpoint import read_checkpoint, write_checkpoint
from pql_hydra.tasks.legged.velocity import Velocity
from pql_hydra.tasks.terms import Observation

pytestmark = needs("onnx", "onnxruntime", "mujoco")
BLIND = "task.kwargs.terms.velocity.privileged=true"
# Neither the file's order nor the policy's, with an index that has no motor.
MOTORS = ["knee3", "hip1", "knee1", None, "hip0", "knee0", "hip3", "hip2", "knee2"]
LISTED = "motors=[knee3,hip1,knee1,null,hip0,knee0,hip3,hip2,knee2]"
NECK = "{angle: 0.3, stiffness: 7, damping: 0.5}"
LAB = [
    "task.kwargs.joints=[knee2,hip2,knee0,hip0,hip3,knee3,knee1]",  # and hip1 is held
    "task.kwargs.stiffness={hip:30,knee:45,hip1:60}",
    "task.kwargs.damping={hip:0.5,knee:1.5}",
    "task.kwargs.action_scale={hip:0.1,knee:0.2}",
    "task.kwargs.action_limit=3",
    "task.kwargs.max_command=[[0.2,0.9],0.5,0.8]",
    "task.kwargs.forward=-y",
    "task.kwargs.gait_period=0.2",  # so that the phase comes round to where it began
    "task.kwargs.terms.spin.scale=0.25",
    "task.kwargs.terms.command.scale=[2,1.5,0.25]",
    "task.kwargs.terms.joint_speeds.scale=0.05",
    "task.history=4",
]


class OwnGravity(Velocity):
    terms = {**Velocity.terms, "gravity": Observation(lambda task: -task.gravity)}


class Clamping(Velocity):
    def observe(self):
        return {name: x.clamp(-5, 5) for name, x in super().observe().items()}


def export_folder(*keys):
    export.main(["checkpoint=agent.pt", "format=unitree", "out=lab", *keys])


def change_checkpoint(change):
    content = read_checkpoint("agent.pt")
    change(content)
    write_checkpoint("agent.pt", content)


def low_state(task, imu):
    """What the robot would send, from MuJoCo's state and not from the task's observations."""
    import mujoco

    model = task.physics.model
    qpos, qvel = (x[0].double().numpy() for x in (task.physics.qpos, task.physics.qvel))
    quaternion, gyroscope = np.zeros(4), np.zeros(3)
    mujoco.mju_mulQuat(quaternion, qpos[3:7], np.array(imu))
    mujoco.mju_rotVecQuat(gyroscope, qvel[3:6], np.array(imu) * [1, -1, -1, -1])
    q, dq = np.full((2, 35), 9.0)
    for number, name in enumerate(MOTORS):
        if name:
            joint = model.joint(name)
            q[number], dq[number] = qpos[joint.qposadr[0]], qvel[joint.dofadr[0]]
    x, y, yaw = task.command[0].tolist()
    sticks = {"ly": x, "lx": -y, "rx": -yaw}
    return {"quaternion": quaternion, "gyroscope": gyroscope, "q": q, "dq": dq, **sticks}


def run_beside_the_task(agent, env, imu=(1.0, 0, 0, 0)):
    """The task follows its own policy, and the runner, which keeps its own last action, history and
    phase, must give each motor the target that MuJoCo's servo got. Returns the runner."""
    from support.unitree_runner import Runner

    runner, obs, task = Runner("lab"), env.reset(0), getattr(env, "env", env).task
    model, controls, step_physics = task.physics.model, [], task.physics.step
    task.physics.step = lambda ctrl: (controls.append(ctrl[0].numpy()), step_physics(ctrl))
    servos = [model.actuator(name).id for name in MOTORS if name]
    numbers = [number for number, name in enumerate(MOTORS) if name]
    assert task.command.norm() > 0.1
    runner.enter(low_state(task, imu))
    for step in range(40):
        targets = runner.step(low_state(task, imu))
        if step in (15, 25):  # to stand, and to go on
            task.command.copy_(torch.tensor([[0.05, 0, 0] if step == 15 else [0.7, -0.4, 0.6]]))
        result = env.step(torch.from_numpy(agent.predict(obs)))
        np.testing.assert_allclose(targets[numbers], controls[-1][servos], atol=1e-4)
        assert not result.terminated.any()
        obs = result.obs
    assert np.ptp(controls, axis=0).max() > 0.1
    np.testing.assert_allclose(runner.kp[numbers], model.actuator_gainprm[servos, 0])
    np.testing.assert_allclose(runner.kd[numbers], -model.actuator_biasprm[servos, 2])
    assert runner.cfg["step_dt"] == task.dt
    return runner


def test_the_runner_gives_the_tasks_targets_with_a_labs_controller(capsys):
    agent, env = untrained(*robot(), BLIND, *LAB)
    Path("motors.yaml").write_text(
        "\ufeff" + "".join(f"- {name or 'null'}\r\n" for name in [*MOTORS, NECK]), "utf-8"
    )
    export_folder("motors=motors.yaml", "imu=[0.5,0.5,-0.5,0.5]")
    runner = run_beside_the_task(agent, env, imu=(0.5, 0.5, -0.5, 0.5))
    assert (runner.kp[3], runner.kd[3]) == (0, 0) and np.isnan(runner.kp[10:]).all()
    assert (runner.q[9], runner.kp[9], runner.kd[9]) == (pytest.approx(0.3), 7, 0.5)
    assert runner.cfg["commands"]["base_velocity"]["ranges"]["lin_vel_x"] == [0, 0.9]
    assert ["1", "hip1", "held", "0.6", "60", "0.5"] in map(
        str.split, capsys.readouterr().out.splitlines()
    )


def test_so_it_does_with_the_first_releases_facts_and_wide_bounds():
    terms = ["task.kwargs.terms.clock.stops=false", "task.kwargs.terms.spin=null"]
    _, env = untrained(*robot(), BLIND, *terms, "task.kwargs.action_scale=0.15")

    def widen(content):
        facts = content["spec"]["facts"]
        content["spec"]["facts"] = {x: facts[x] for x in read_checkpoint(WALKER)["spec"]["facts"]}
        for key, bound in (("action_low", -4.0), ("action_high", 4.0)):
            content["spec"][key], content["agent"][key] = (bound,) * 8, torch.full((8,), bound)

    change_checkpoint(widen)
    export_folder(LISTED)
    runner = run_beside_the_task(load_saved("agent.pt")[0], env)
    assert abs(runner.action).max() > 1


def test_motors_are_never_guessed():
    untrained(*robot(), BLIND, "task.kwargs.joints=[hip]")
    Path("table.yaml").write_text("hip0: 0")
    for keys, message in (
        ([], "needs motors=.*hip0, hip1"),
        (["motors=[hip0,hip1,hip2,hip3]"], "Add knee0, knee1"),
        ([LISTED.replace("null", "hip2")], "hip2 is both motor 3 and 7"),
        ([LISTED.replace("hip2", "hipp2")], "no servo on hipp2.*hip2"),
        ([LISTED.replace("null", "{angle: 0}")], r"motors\[3\]\.stiffness"),
        (["motors=[3,1,2,0,4,5,6,7]"], "no servo on 3"),
        (["motors=hip0,hip1"], "in brackets"),
        (["motors=[hip0"], "not YAML"),
        (["motors=table.yaml"], "one list"),
        ([LISTED, "imu=[0,0,90]"], "unit quaternion"),
        ([LISTED, "batch=4"], "only to format=onnx"),
        ([LISTED, "out=agent.pt"], "writes a folder"),
    ):
        with pytest.raises(InputError, match=message):
            export_folder(*keys)
    assert not Path("lab").exists()


def test_what_the_runner_cannot_supply_is_refused_with_the_remedy(monkeypatch):
    keys = robot(key="0.6 -1.2 0")
    add_wheels()
    agent, _ = untrained(*keys)
    with pytest.raises(InputError, match=f"(?s){BLIND}.*wheels .axle0.*task.kwargs.joints"):
        export_folder(LISTED)

    agent, _ = untrained(*robot(), BLIND)
    for target, message in (
        (f"{__name__}:OwnGravity", "observes gravity"),
        (f"{__name__}:Clamping", "its own observe"),
        ("pql_hydra.tasks.legged.anymal:Anymal", "takes a policy of task=Velocity"),
    ):
        change_checkpoint(lambda content, x=target: content["config"]["task"].update(target=x))
        with pytest.raises(InputError, match=message):
            export_folder(LISTED)

    agent.save("agent.pt")
    with pytest.raises(InputError, match="names no task"):
        export_folder(LISTED)

    agent, _ = untrained(*robot(), BLIND)
    agent.state_size = 2
    monkeypatch.setattr(export, "load_saved", lambda path, _: (agent, read_checkpoint(path)))
    with pytest.raises(InputError, match=r"has a state.*task\.history"):
        export_folder(LISTED)


def test_a_folder_loses_nothing_when_the_disk_fills(monkeypatch):
    """The conversion is stubbed, and the second file's write fails."""
    untrained(*robot(), BLIND)
    before = {"params/deploy.yaml": b"old", "exported/policy.onnx": b"older", "notes": b"mine"}
    for name, content in before.items():
        Path("lab", name).parent.mkdir(parents=True, exist_ok=True)
        Path("lab", name).write_bytes(content)
    written = []

    def fsync(descriptor):
        written.append(descriptor)
        if len(written) == 2:
            raise OSError(28, "No space left on device")

    def contents():
        files = [file for file in Path("lab").rglob("*") if file.is_file()]
        return {file.relative_to("lab").as_posix(): file.read_bytes() for file in files}

    monkeypatch.setattr("pql_hydra.deployment.unitree.folder.converted", lambda *_, **__: b"new")
    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(InputError, match="No space left"):
        export_folder(LISTED)
    assert contents() == before
    export_folder(LISTED)
    assert (contents()["exported/policy.onnx"], contents()["notes"]) == (b"new", b"mine")
