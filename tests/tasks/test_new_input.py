"""Each command refuses new input that would not do what it says, before it writes anything."""

from pathlib import Path

import pytest
from support.robots import HEXAPOD, HEXAPOD_FILE, WALKER
from support.runs import needs, train

from pql_hydra import InputError, evaluate_checkpoint, make_env

LEGGED = ["task=Velocity", *HEXAPOD]
PUSH = ["task.randomize=false", "task.kwargs.terms.push.range=1"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (["task.action_low=-3", "task.action_high=3"], "takes only"),
        (["logger=wandb", "logger.project=team/robots"], "logger.project"),
        pytest.param(
            [*LEGGED, "task.kwargs.terms.fell.angle=60"], "radians", marks=needs("mujoco")
        ),
        pytest.param([*LEGGED, *PUSH], "randomize=false", marks=needs("mujoco")),
    ],
)
def test_train_refuses(keys, message):
    with pytest.raises(InputError, match=message):
        train("run", *keys)
    assert not Path("run/config.yaml").exists()


def test_make_env_refuses():
    with pytest.raises(InputError, match="takes only"):
        make_env("Pendulum", 1, overrides=["device=cpu", "task.action_high=3"])


@needs("mujoco")
@pytest.mark.parametrize(
    ("keys", "message"),
    [(["task.kwargs.terms.fell.angle=60"], "radians"), (PUSH, "randomize=false")],
)
def test_evaluate_refuses(keys, message):
    with pytest.raises(InputError, match=message):
        evaluate_checkpoint(WALKER, 1, overrides=[f"task.kwargs.model={HEXAPOD_FILE}", *keys])
