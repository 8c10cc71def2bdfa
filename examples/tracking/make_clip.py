"""Writes a clip for the example humanoid: it squats, takes four steps forward, and waves.

    python examples/tracking/make_clip.py clip.csv

The feet and the trunk follow smooth paths, and the legs' angles are worked out to join them.
"""

from __future__ import annotations

import argparse

import numpy as np

FPS, SECONDS = 30, 10
THIGH = SHIN = 0.28  # the lengths of examples/legged/humanoid.xml, in metres
HIP_WIDTH, HIP_DROP, ANKLE_HEIGHT = 0.095, 0.06, 0.045
STANDING, SQUAT, SWAY, STRIDE, LIFT = 0.63, 0.2, 0.04, 0.2, 0.08
FIRST_STEP, STEP_SECONDS, STEPS = 4.0, 0.5, 4
LEG = ("hip_pitch", "hip_roll", "hip_yaw", "knee", "ankle_pitch", "ankle_roll")
ARM = ("shoulder_pitch", "shoulder_roll", "elbow")
SIDES = {"left": 1, "right": -1}


def ramp(time: float, start: float, end: float) -> float:
    """From 0 to 1, starting and ending at rest."""
    return 0.5 - 0.5 * np.cos(np.pi * np.clip((time - start) / (end - start), 0, 1))


def plateau(time: float, start: float, end: float, rise: float) -> float:
    return ramp(time, start, start + rise) - ramp(time, end - rise, end)


def ankle(time: float, side: int) -> np.ndarray:
    """The left foot goes first. The first and the last step are half strides."""
    position = np.array([0, side * HIP_WIDTH, ANKLE_HEIGHT])
    for step in range(side < 0, STEPS, 2):
        start = FIRST_STEP + step * STEP_SECONDS
        share = ramp(time, start + 0.1 * STEP_SECONDS, start + 0.9 * STEP_SECONDS)
        position[0] += share * STRIDE * (1 if step in (0, STEPS - 1) else 2)
        position[2] += LIFT * np.sin(np.pi * share)
    return position


def leg_angles(hip_to_ankle: np.ndarray, lean: float) -> list[float]:
    """With the foot flat. Exact while the trunk either leans or sways, but not both."""
    x, y, z = hip_to_ankle
    reach = np.linalg.norm(hip_to_ankle)
    bend, roll, swing = np.arccos(reach / (THIGH + SHIN)), np.arctan2(y, -z), np.arcsin(x / reach)
    return [-swing - bend - lean, roll, 0, 2 * bend, swing - bend, -roll]


def frame(time: float) -> list[float]:
    squat = plateau(time, 0.3, 3.3, 1.0)
    last_step = FIRST_STEP + STEPS * STEP_SECONDS
    walking = plateau(time, FIRST_STEP - 0.3, last_step + 0.3, 0.4)
    wave = plateau(time, 6.3, SECONDS, 0.8)
    stepping = np.sin(np.pi * (time - FIRST_STEP) / STEP_SECONDS)

    ankles = {side: ankle(time, side) for side in SIDES.values()}
    forward = STRIDE * (STEPS - 1) * ramp(time, FIRST_STEP - 0.1, last_step)
    height = STANDING - SQUAT * squat - 0.02 * walking - 0.08 * wave
    base = np.array([forward - 0.05 * squat, -SWAY * walking * stepping, height])
    lean = 0.4 * squat
    row = [*base, 0, np.sin(lean / 2), 0, np.cos(lean / 2)]
    for side in SIDES.values():
        hip = base - [HIP_DROP * np.sin(lean), -side * HIP_WIDTH, HIP_DROP * np.cos(lean)]
        row += leg_angles(ankles[side] - hip, lean)
    for side in SIDES.values():
        raised = wave * (2.0 + 0.4 * np.sin(2 * np.pi * time))
        pitch = -1.4 * squat + 0.4 * side * walking * stepping
        row += [pitch, side * (0.15 + raised), -0.4 * wave]
    return row


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("out")
    columns = ["x", "y", "z", "qx", "qy", "qz", "qw"]
    columns += [f"{side}_{joint}" for limb in (LEG, ARM) for side in SIDES for joint in limb]
    rows = [frame(index / FPS) for index in range(FPS * SECONDS + 1)]
    out = parser.parse_args().out
    np.savetxt(out, rows, fmt="%.6f", delimiter=",", header=",".join(columns), comments="")
    print(f"Wrote {out}: {SECONDS} s at {FPS} frames a second.")


if __name__ == "__main__":
    main()
