"""A clip gives one motion however it was saved, or a message with the cause."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from support.clips import ROOT_NAMES, as_text, frames, joint_names, mjlab_arrays, turned, write
from support.robots import HUMANOID_FILE
from support.runs import needs

from pql_hydra import InputError

pytestmark = needs("mujoco", "scipy")


@pytest.fixture(scope="module")
def load():
    from pql_hydra.motions.keys import MotionKeys
    from pql_hydra.motions.loading import load_motions
    from pql_hydra.tasks.legged.model_task import LeggedModelTask

    model = LeggedModelTask.build_scene(model=str(HUMANOID_FILE)).model.compile()

    def motions(file, **keys):
        found = load_motions(MotionKeys(motion=str(file), **keys), model, 0.02)
        return found if Path(file).is_dir() else found[0]

    return motions


def assert_same(motion, other):
    np.testing.assert_allclose(motion.qpos, other.qpos, atol=1e-5)


def test_a_clip_is_resampled_to_the_control_rate_between_its_times(load):
    rows = frames(0, 10)
    motion = load(write(rows), start_time=4.1, end_time=5.1)
    assert len(motion.qpos) == 51
    np.testing.assert_allclose(motion.qpos[::5, 7:], rows[123:154:3, 7:], atol=1e-6)
    np.testing.assert_allclose(motion.qpos[1, 2], 0.4 * rows[123, 2] + 0.6 * rows[124, 2])
    assert motion.qpos[0, :2] == pytest.approx(0, abs=0.01)
    assert len(load("clip.csv", fps=60).qpos) == 251
    with pytest.raises(InputError, match="end_time=200 is in seconds"):
        load("clip.csv", end_time=200)


def test_velocities_are_the_rates_of_the_bodies_positions(load):
    bodies = load(write(turned(frames(), 1.0))).bodies
    rates = (bodies[2:, :, :3] - bodies[:-2, :, :3]) / 0.04
    assert abs(rates).max() > 1 and abs(bodies[1:-1, :, 7:10] - rates).max() < 0.02


def test_a_quaternion_may_change_its_sign_between_frames(load):
    rows = turned(frames(), 2.0)
    clean = load(write(rows))
    rows[1::2, 3:7] *= -1
    assert_same(load(write(rows)), clean)


def spreadsheet_forms():
    rows, header = frames(), [*ROOT_NAMES, *joint_names()]
    text, count = as_text(rows), len(header)
    counted = np.c_[np.arange(len(rows)), rows]
    shuffled = [1, 0, 2, 6, 3, 4, 5, *range(count - 1, 6, -1)]
    quoted = "".join(",".join(f'"{x:.6f}"'.replace(".", ",") for x in row) + "\n" for row in rows)
    return {
        "header, BOM and CRLF": as_text(rows, header=header, end="\r\n").encode("utf-8-sig"),
        "semicolons and decimal commas": "sep=;\n" + as_text(rows, ";").replace(".", ","),
        "quoted decimal commas": quoted,
        "UTF-16 with tabs": as_text(rows, "\t", header).encode("utf-16"),
        "spaces, as NumPy saves": f"# {' '.join(header)}\n{as_text(rows, ' ')}",
        "a space after each comma": as_text(rows, ", "),
        "a title and empty rows": f"Take 3,,\n\n{as_text(rows, end=',,' + chr(10) * 2)},,,\n",
        "pandas' index": as_text(counted, header=["", *header]),
        "pandas' numbered columns": ",".join(map(str, range(count))) + "\n" + text,
        "mere labels": as_text(rows, header=[*ROOT_NAMES, *(f"q{i}" for i in range(count - 7))]),
        "named in another order": as_text(
            rows[:, shuffled], header=[header[i] + "_joint" * (i > 6) for i in shuffled]
        ),
    }


def test_a_table_reads_the_same_as_people_save_it(load):
    clean = load(write(frames()))
    for name, content in spreadsheet_forms().items():
        file = Path(f"{name}.csv")
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        assert_same(load(file), clean)


def test_a_column_of_times_gives_the_rate_unless_a_frame_is_missing(load):
    rows, header = frames(), ["time", *ROOT_NAMES, *joint_names()]
    timed = np.c_[np.arange(len(rows)) / 60, rows]
    assert_same(load(write(timed, header=header)), load(write(rows, "plain.csv"), fps=60))
    with pytest.raises(InputError, match="even steps"):
        load(write(np.delete(timed, 9, 0), header=header))
    timed[:, 0] *= 60
    with pytest.raises(InputError, match="from 8 to 10"):
        load(write(np.delete(timed, 9, 0), header=["frame", *header[1:]]))


def test_the_files_of_mjlab_and_holosoma_give_the_tables_motion(load):
    rows = turned(frames(), 0.7)
    clean, arrays = load(write(rows)), mjlab_arrays(rows)
    np.savez("mjlab.npz", **arrays)
    assert_same(load("mjlab.npz"), clean)
    root = np.c_[arrays["body_pos_w"][:, 0], arrays["body_quat_w"][:, 0]]
    named = {"joint_pos": np.c_[root, rows[:, :6:-1]], "joint_names": joint_names()[::-1]}
    np.savez("holosoma.npz", **{**arrays, **named})
    assert_same(load("holosoma.npz"), clean)
    with pytest.raises(InputError, match="says 30"):
        load("mjlab.npz", fps=50)


def test_unnamed_joints_in_another_order_are_found_out_by_the_files_bodies(load):
    rows, order = frames(), [*range(6, 12), *range(6), *range(12, 18)]
    rows[:, 7 + 3] += 0.6  # one knee, so that the legs differ
    arrays = mjlab_arrays(rows)
    np.savez("lab.npz", **{**arrays, "joint_pos": arrays["joint_pos"][:, order]})
    with pytest.raises(InputError, match="another order, as Isaac Lab's"):
        load("lab.npz")
    names = [joint_names()[index] for index in order]
    assert_same(load("lab.npz", motion_joints=names), load(write(rows)))


@pytest.mark.parametrize("heading", [0, 1.5, np.pi])
def test_a_quaternion_in_the_other_order_is_refused_whichever_way_the_robot_faces(load, heading):
    rows = turned(frames(4.2, 5.8), heading)
    clean = load(write(rows))
    rows[:, 3:7] = np.roll(rows[:, 3:7], 1, axis=1)
    for header in (None, [*ROOT_NAMES, *joint_names()]):
        with pytest.raises(InputError, match="seem to be wxyz"):
            load(write(rows, header=header))
        assert_same(load("clip.csv", quaternion="wxyz"), clean)


def changed(columns, change):
    rows = frames()
    rows[:, columns] = change(rows[:, columns])
    return as_text(rows)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (lambda: as_text(frames()[:, :-1]), "17 angles after the root's 7 columns"),
        (lambda: as_text(frames()[:, 7:]), "11 angles"),
        (lambda: as_text(frames()) + "1,2,3,4\n", "line 77 has 4 columns"),
        (lambda: changed(9, lambda x: x * np.nan), "line 1, column 10 is 'nan'"),
        (lambda: "#N/A" + as_text(frames())[8:], "line 1, column 1 is '#N/A'"),
        (lambda: changed(slice(7, None), np.degrees), "in degrees"),
        (lambda: changed(10, np.negative), "far outside .* left_knee"),
        (lambda: changed(slice(3), lambda x: 100 * x), "in metres"),
        (lambda: changed(slice(3, 7), lambda x: 0 * x), "length of 0"),
        (lambda: changed(2, lambda x: x + 0.5), "above the floor.*height_offset=-0.50"),
        (lambda: as_text(frames()[:3]), "less than 0.2 s"),
        (lambda: as_text(frames(), header=[*ROOT_NAMES, *joint_names()[:-1], "a"]), "right_elbow"),
        (lambda: as_text(frames(), header=[*ROOT_NAMES, *["arm", "leg"] * 9]), "not the robot's"),
        (lambda: "NA," * 24 + "NA\n" + as_text(frames()), "line 1, column 1 is 'NA'"),
        (lambda: as_text(np.r_[frames(), frames()]), "jumps by 0.6 m after frame 75"),
        (lambda: as_text(frames()).replace("\n", "\n" + "," * 24 + "\n", 1), "line 2 has only"),
        (lambda: "", "no rows of numbers"),
        (lambda: "1,2,3\n" * 100_200, "over 100,000 frames"),
    ],
)
def test_a_faulty_table_is_refused_with_the_cause(load, text, cause):
    Path("clip.csv").write_text(text())
    with pytest.raises(InputError, match=f"clip.csv: .*{cause}"):
        load("clip.csv")


def test_too_long_a_motion_is_refused_before_any_of_it_is_worked_out(load, monkeypatch):
    monkeypatch.setattr("pql_hydra.motions.loading.motion_of", None)
    for name in "ab":
        write(np.tile(frames()[:1], (1200, 1)), f"clips/{name}.csv")
    with pytest.raises(InputError, match="100,000 control steps, which is 2,000 s"):
        load("clips", fps=1)


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


def test_no_pickle_is_loaded(load):
    for name in ("clip.pkl", "renamed.npz"):
        Path(name).write_bytes(pickle.dumps(Trap()))
    np.savez("objects.npz", **mjlab_arrays(frames()), joint_names=np.array([Trap()]))
    for name, cause in [("clip.pkl", "pickle"), ("objects.npz", "pickle"), ("renamed.npz", "npz")]:
        with pytest.raises(InputError, match=f": .*{cause}"):
            load(name)
    assert not Path("sprung").exists()


def test_a_folder_gives_each_clip_in_it(load):
    write(frames(0, 1), "clips/b.csv")
    np.savez("clips/a.npz", **mjlab_arrays(frames(0, 2)))
    for name in ("LICENSE.txt", "._b.csv"):
        Path("clips", name).write_text("not a clip")
    assert [(x.name, len(x.qpos)) for x in load("clips")] == [("a.npz", 101), ("b.csv", 51)]
