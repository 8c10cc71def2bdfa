"""A small URDF, with the quirks that exporters leave, and a way to see what a file becomes."""

from pathlib import Path

TETRAHEDRON = "v 0 0 0\nv .1 0 0\nv 0 .1 0\nv 0 0 .1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"
LIMIT = 'lower="-2.6" upper="2.6" effort="15" velocity="21"'
QUADRUPED = {"FL": (0.2, 0.1), "FR": (0.2, -0.1), "RL": (-0.2, 0.1), "RR": (-0.2, -0.1)}
BIPED = {"left": (0, 0.1), "right": (0, -0.1)}


def link(name, mass, shape, at="0 0 0", more="", inertia=None):
    moment = 0.004 * mass if inertia is None else inertia
    return f"""
  <link name="{name}">
    <inertial><origin xyz="{at}"/><mass value="{mass}"/>
      <inertia ixx="{moment}" iyy="{moment}" izz="{moment}" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="{at}"/><geometry>{shape}</geometry></collision>{more}
  </link>"""


def joint(name, kind, parent, child, at, more=""):
    return f"""
  <joint name="{name}" type="{kind}">
    <parent link="{parent}"/><child link="{child}"/><origin xyz="{at}"/><axis xyz="0 1 0"/>{more}
  </joint>"""


def mesh(kind, filename):
    return f'<{kind}><geometry><mesh filename="{filename}"/></geometry></{kind}>'


def urdf(
    file="dog.urdf", legs=QUADRUPED, top="", trunk="", limit=LIMIT, knee="", foot_inertia=None
):
    """Thighs and shins are 0.2 m long. On four legs it weighs 8.2 kg. Two legs get ankles."""
    limits, rod = f"<limit {limit}/>", '<cylinder radius="0.015" length="0.12"/>'
    text = top + link("trunk", 6, '<box size="0.3 0.1 0.1"/>', "0.02 0 0", trunk)
    for leg, (x, y) in legs.items():
        thigh, shin, foot = (f"{leg}_{part}" for part in ("thigh", "shin", "foot"))
        text += link(thigh, 0.3, rod, "0 0 -0.1") + link(shin, 0.2, rod, "0 0 -0.1")
        text += joint(f"{leg}_hip", "revolute", "trunk", thigh, f"{x} {y} 0", limits)
        text += joint(f"{leg}_knee", "revolute", thigh, shin, "0 0 -0.2", limits + knee.format(leg))
        if len(legs) == 2:
            text += link(foot, 0.2, '<box size="0.16 0.06 0.02"/>', "0.03 0 -0.03")
            text += joint(f"{leg}_ankle", "revolute", shin, foot, "0 0 -0.2", limits)
        else:
            text += link(foot, 0.05, '<sphere radius="0.02"/>', inertia=foot_inertia)
            text += joint(f"{leg}_sole", "fixed", shin, foot, "0 0 -0.2")
    return write(
        file, f'<?xml version="1.0" encoding="utf-8"?>\n<robot name="dog">{text}\n</robot>'
    )


def write(file, text):
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    Path(file).write_text(text, encoding="utf-8")
    return Path(file)


def prepared(file, revision=2, **keys):
    """The compiled model and its Layout. `file` may be the keys from `support.robots.robot`."""
    from pql_hydra.robot_models.keys import ModelKeys
    from pql_hydra.robot_models.layout import Layout
    from pql_hydra.tasks.legged.scene import legged_spec
    from pql_hydra.tasks.revision import building_at

    file = file[0].partition("=")[2] if isinstance(file, list) else file
    with building_at(revision):
        keys = ModelKeys.parse({"model": str(file), **keys}, "task.kwargs.")
        model = legged_spec(keys, 0.005).compile()
    return model, Layout.of(model)


def told(layout):
    return "\n".join(f"{note.kind}: {note.text}" for note in layout.notes)


def servo_names(model):
    return [model.actuator(index).name for index in range(model.nu)]


def standing(model):
    import mujoco

    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, 0)
    mujoco.mj_forward(model, data)
    return data
