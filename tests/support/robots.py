"""Small legged models, written in the ways that people write theirs."""

from pathlib import Path

import torch

from pql_hydra import make_env
from support.runs import ROOT

HEXAPOD_FILE = ROOT / "examples/legged/hexapod.xml"
HEXAPOD = [f"task.kwargs.model={HEXAPOD_FILE}", "task.kwargs.feet=foot"]
HUMANOID_FILE = ROOT / "examples/legged/humanoid.xml"
HUMANOID = [f"task.kwargs.model={HUMANOID_FILE}"]
WALKER = ROOT / "tests/fixtures/hexapod_student.pt"  # a small student, with task.history=2
LEG = """
<body name="thigh{i}" pos="{x} {y} 0">
  <joint name="hip{i}" range="-1.5 1.5"/><geom size="0.02" fromto="0 0 0 0 0 -0.15"/>
  <body name="calf{i}" pos="0 0 -0.15">
    <joint name="knee{i}" range="-2.5 2.5"/><geom size="0.01" fromto="0 0 0 0 0 -0.12"/>
    <geom name="foot{i}" type="sphere" size="0.02" pos="0 0 -0.15"/>
  </body>
</body>"""
MODEL = """
<mujoco>
  <compiler angle="radian"/>
  <default><joint axis="0 1 0" armature="0.01"/><geom type="capsule"/></default>
  {top}
  <worldbody>
    {scenery}
    <body name="trunk" pos="0 0 0.5" {placing}>
      {root}<geom name="trunk" type="box" size="0.2 0.1 0.04" mass="5"/>{trunk}{legs}
    </body>
  </worldbody>
  <actuator>{actuators}</actuator>
  {key}
</mujoco>"""
POSITION = '<position joint="{}" kp="40" kv="1" forcerange="-20 20"/>'


def robot(file="robot.xml", legs=4, actuator=POSITION, key="0.6 -1.2", **parts):
    """Writes a model, and returns the keys that train it."""
    rows = legs // 2
    places = [
        (0.18 * (2 * r / max(rows - 1, 1) - 1), y) for r in range(rows) for y in (0.12, -0.12)
    ]
    joints = [f"{kind}{i}" for i in range(legs) for kind in ("hip", "knee")]
    keyframe = f'<keyframe><key qpos="1 2 3 1 0 0 0 {f"{key} " * legs}"/></keyframe>'
    defaults = {"top": "", "scenery": "", "placing": "", "root": "<freejoint/>", "trunk": ""}
    Path(file).write_text(
        MODEL.format(
            legs="".join(LEG.format(i=i, x=x, y=y) for i, (x, y) in enumerate(places)),
            actuators="".join(actuator.format(joint) for joint in joints),
            key=keyframe if key else "",
            **{**defaults, **parts},
        )
    )
    return [f"task.kwargs.model={file}", "task.kwargs.feet=foot"]


def worlds(task, count, *overrides):
    return make_env(task, count, overrides=["device=cpu", "preset=cpu", *overrides])


def velocity(*overrides, count=4):
    return worlds("Velocity", count, *overrides)


def idle(env, steps):
    """The last of so many steps with no action."""
    return [env.step(torch.zeros(env.num_envs, env.spec.action_dim)) for _ in range(steps)][-1]
