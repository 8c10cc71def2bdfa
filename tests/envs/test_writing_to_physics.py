from pathlib import Path

import pytest
import torch
from support.runs import needs

from pql_hydra import InputError, MujocoTask, Outcome
from pql_hydra.envs.action_bounds import check_bounds
from pql_hydra.envs.task_env import TaskEnv

pytestmark = needs("mujoco")
MODEL = """<mujoco><option gravity="0 0 0" timestep="0.01"/><worldbody>
<body><joint name="x" type="slide" axis="1 0 0"/><geom size="0.1"/></body>
<body name="goal" mocap="true" pos="0 0 1"/></worldbody>
<sensor><framepos name="goal" objtype="xbody" objname="goal"/></sensor>{}</mujoco>"""


class Slider(MujocoTask):
    max_episode_steps = 5

    def reset(self, mask):
        self.physics.reset(mask, torch.zeros(2, 1), torch.zeros(2, 1))

    def step(self, action):
        self.physics.step(action)
        return Outcome(torch.zeros(2), torch.zeros(2, dtype=torch.bool))

    def observe(self):
        return torch.cat([self.physics.qpos, self.sensor("goal")], 1)


def slider(engine="threads", motors='<actuator><motor joint="x" ctrlrange="-1 1"/></actuator>'):
    Path("slider.xml").write_text(MODEL.format(motors))
    if engine == "warp":
        from pql_hydra.physics.warp import WarpPhysics

        physics = WarpPhysics("slider.xml", 2, 1, torch.device("cpu"), 4, 8)
    else:
        from pql_hydra.physics.mujoco_threads import MujocoPhysics

        physics = MujocoPhysics("slider.xml", 2, 1, 1)
    return TaskEnv(Slider(physics), 1e4)


@pytest.mark.parametrize("engine", ["threads", pytest.param("warp", marks=needs("mujoco_warp"))])
def test_writes_to_the_state_and_to_mocap_bodies_take_effect(engine):
    env = slider(engine)
    physics = env.physics
    physics.mocap_pos[1, 0, 0] = 3
    assert env.reset(0).tolist() == [[0, 0, 0, 1], [0, 3, 0, 1]]
    physics.qvel[0] += 2
    physics.qpos = torch.tensor([[0.0], [5.0]])
    physics.mocap_pos[0, 0, 2] = 7
    expected = torch.tensor([[0.02, 0, 0, 7], [5, 3, 0, 1]])
    torch.testing.assert_close(env.step(torch.zeros(2, 1)).obs, expected)


def test_a_pending_write_is_saved():
    first, second = slider(), slider()
    first.physics.qvel[0], first.physics.mocap_pos[0, 0, 0] = 2, 4
    second.load_state_dict(first.state_dict())
    assert second.step(torch.zeros(2, 1)).obs[0].tolist() == pytest.approx([0.02, 4, 0, 1])


@pytest.mark.parametrize("write", ["body_mass[1] = 9", "opt.timestep = 1", "body(1).mass[0] = 9"])
def test_a_write_to_the_model_raises(write):
    env = slider()
    exec(f"model.{write}", {"model": env.physics.model})
    with pytest.raises(InputError, match=r"physics\.model"):
        env.step(torch.zeros(2, 1))


def test_a_model_with_no_actuator_is_named():
    with pytest.raises(InputError, match="<actuator>"):
        check_bounds(slider(motors="").spec)
