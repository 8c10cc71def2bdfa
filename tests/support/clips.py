"""The example clip, and the forms in which other programs save one."""

import functools
import runpy
from pathlib import Path

import numpy as np

from support.robots import HUMANOID, HUMANOID_FILE, worlds
from support.runs import ROOT

ROOT_NAMES = ["x", "y", "z", "qx", "qy", "qz", "qw"]
FPS = 30


@functools.lru_cache(maxsize=None)
def _example():
    frame = runpy.run_path(str(ROOT / "examples/tracking/make_clip.py"))["frame"]
    return np.array([frame(index / FPS) for index in range(10 * FPS + 1)]).round(6)


def frames(start=3.5, end=6.0):
    """Rows of the example clip. By default, those in which it steps."""
    return _example()[round(start * FPS) : round(end * FPS) + 1].copy()


def turned(rows, heading):
    """The same motion, towards another direction."""
    from scipy.spatial.transform import Rotation

    turn, rows = Rotation.from_euler("z", heading), rows.copy()
    rows[:, :3] = turn.apply(rows[:, :3])
    rows[:, 3:7] = (turn * Rotation.from_quat(rows[:, 3:7])).as_quat()
    return rows


def file_model():
    import mujoco

    return mujoco.MjModel.from_xml_path(str(HUMANOID_FILE))


def joint_names():
    model = file_model()
    return [model.joint(joint).name for joint in range(1, model.njnt)]


def as_text(rows, separator=",", header=None, end="\n"):
    lines = [header] if header else []
    lines += [[f"{x:.6f}" for x in row] for row in rows]
    return "".join(separator.join(line) + end for line in lines)


def write(rows, file="clip.csv", **form):
    Path(file).parent.mkdir(exist_ok=True)
    Path(file).write_text(as_text(rows, **form))
    return file


def mjlab_arrays(rows):
    import mujoco

    model, positions, quaternions = file_model(), [], []
    data = mujoco.MjData(model)
    for row in rows:
        data.qpos[:] = [*row[:3], row[6], *row[3:6], *row[7:]]
        mujoco.mj_kinematics(model, data)
        positions.append(data.xpos[1:].copy())
        quaternions.append(data.xquat[1:].copy())
    bodies = {"body_pos_w": np.array(positions), "body_quat_w": np.array(quaternions)}
    return {"fps": [FPS], "joint_pos": rows[:, 7:], **bodies}


def track(motion, *keys, count=2, robot=HUMANOID):
    return worlds("Track", count, *robot, f"task.kwargs.motion={motion}", *keys)
