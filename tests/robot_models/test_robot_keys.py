"""The keys that reproduce a lab's controller, and `doctor`'s account of them."""

from pathlib import Path

import pytest
import torch
from support.robot_files import BIPED, prepared, servo_names, urdf
from support.robots import robot, velocity
from support.runs import config_of, needs

from pql_hydra import InputError, doctor

pytestmark = needs("mujoco")


def test_joints_gives_the_policys_order_and_servos_hold_the_rest():
    model, layout = prepared(robot(), joints=["knee3", "knee", "hip1"])
    assert servo_names(model) == [
        "knee3",
        "knee0",
        "knee1",
        "knee2",
        "hip1",
        "hip0",
        "hip2",
        "hip3",
    ]
    assert layout.num_driven == 5 and layout.rest_ctrl[5:].tolist() == [0.6] * 3


def test_a_joint_that_no_pattern_names_keeps_the_models_value():
    model = prepared(
        robot(),
        stiffness={"hip": 50, "hip1": 60},
        damping={"knee[01]": 0.5},
        torque_limit={"knee0": 3},
        armature={"hip.": 0.2},
    )[0]
    assert model.actuator_gainprm[:, 0].tolist() == [50, 40, 60, 40, 50, 40, 50, 40]
    assert (-model.actuator_biasprm[:, 2]).tolist() == [1, 0.5, 1, 0.5, 1, 1, 1, 1]
    assert model.actuator_forcerange[:, 1].tolist() == [20, 3, *[20] * 6]
    assert model.dof_armature[6:].tolist() == [0.2, 0.01] * 4


def test_a_torque_limit_above_the_files_takes_effect():
    import mujoco

    model = prepared(urdf(), torque_limit=40)[0]
    data = mujoco.MjData(model)
    data.ctrl[:] = 100
    mujoco.mj_forward(model, data)
    assert data.qfrc_actuator[6:].tolist() == [40] * 8


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        *(
            ({key: {"elbow": 1}}, f"task.kwargs.{key}: elbow matches no joint.*hip0, knee0")
            for key in ("stiffness", "damping", "torque_limit", "armature", "pose")
        ),
        ({"joints": ["hip", "elbow"]}, "joints: elbow matches no joint.*hip0"),
        ({"joints": []}, "names no joint"),
        ({"stiffness": {"hip": -1}}, "stiffness.hip=-1: must be a number above 0"),
        ({"damping": [1, 2]}, "damping=.*must be one number, or"),
        ({"keyframe": "home"}, "keyframe=home: the model's keyframes are"),
        ({"forward": "z"}, "forward.*must be one of"),
    ],
)
def test_a_key_that_fits_nothing_is_refused_with_the_names(keys, message):
    with pytest.raises(InputError, match=message):
        prepared(robot(), **keys)


def test_doctor_shows_the_robot_and_writes_a_task_that_is_the_same(monkeypatch, capsys):
    from pql_hydra.envs.factory import build_env
    from pql_hydra.envs.registry import backend_of

    monkeypatch.setattr(doctor, "check_machine", list)
    monkeypatch.setattr(doctor, "STEPS", 3)
    keys = [
        f"task.kwargs.model={urdf(legs=BIPED)}",
        "task.kwargs.joints=[knee,hip]",
        "task.kwargs.stiffness={knee:77}",
        "task.kwargs.terms.push=null",
        "task.history=2",
    ]
    command = ["task=Velocity", "num_envs=2", *keys, "--write-task", "cfg/task/Biped.yaml"]
    assert doctor.main(command) == 0
    lines = [line.split() for line in capsys.readouterr().out.splitlines() if line]
    rows = {line[0]: line[1:] for line in lines}
    assert rows["left_knee"][:5] == ["0", "0.6", "-2.6", "2.6", "77"]
    assert rows["left_ankle"][0] == "held" and rows["left_ankle"][6:8] == ["15", "21"]
    assert (rows["mass"][0], rows["forward"][0], rows["foot"][0]) == ("7.400", "+x", "right_foot:")

    config = config_of("task=Biped", "device=cpu", config_dir="cfg")
    assert config.algo == config_of("task=Velocity", *keys, "device=cpu").algo
    assert config.task.kwargs["stiffness"]["right_knee"] == 77
    envs = velocity(*keys), build_env(backend_of(config.task, config.sim), 4, "cpu")
    assert envs[0].spec == envs[1].spec
    for env in envs:
        env.reset(0)
    for action in torch.rand(5, 4, 4):
        assert torch.equal(*(env.step(action).obs for env in envs))

    Path("cfg/task/Biped.yaml").write_text("edited")
    with pytest.raises(InputError, match="it exists"):
        doctor.main(command)
