"""Checkpoints to export, with no training."""

from pathlib import Path

import torch

from pql_hydra import Agent, get_algorithm_spec
from pql_hydra.storage.checkpoint import write_checkpoint
from support.robots import velocity
from support.runs import config_of

WHEEL = (
    '<body pos="0 0 -0.15"><joint name="axle{0}"/>'
    '<geom name="foot{0}" type="cylinder" size="0.04 0.01" zaxis="0 1 0"/></body>'
)


def untrained(*keys):
    """Writes agent.pt, whose random policy is sensitive to every column. Returns the agent, and one
    environment of its task."""
    keys = [*keys, "task.randomize=false"]
    env = velocity(*keys, count=1)
    config = config_of("task=Velocity", "algo=td3", "algo.actor_hidden=[16]", "preset=cpu", *keys)
    agent = Agent(get_algorithm_spec("td3").build(env.spec, actor_hidden=[16], critic_hidden=[4]))
    generator = torch.Generator().manual_seed(0)
    for weight in agent.parameters():
        weight.data = 0.15 * torch.randn(weight.shape, generator=generator)
    write_checkpoint("agent.pt", {**agent.checkpoint(), "config": config.model_dump()})
    return agent, env


def edit_robot(changes):
    text = Path("robot.xml").read_text()
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, new)
    Path("robot.xml").write_text(text)


def add_wheels():
    foot = '<geom name="foot{}" type="sphere" size="0.02" pos="0 0 -0.15"/>'
    motors = "".join(f'<motor joint="axle{i}" ctrlrange="-5 5"/>' for i in range(4))
    edit_robot({foot.format(i): WHEEL.format(i) for i in range(4)})
    edit_robot({"</actuator>": f"{motors}</actuator>"})
