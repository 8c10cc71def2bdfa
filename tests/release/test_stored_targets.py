"""Module paths that stored runs name."""

import pytest

from pql_hydra import Algorithm, Task
from pql_hydra.imports import import_target


@pytest.mark.parametrize(
    "target",
    [
        *("algorithms.sac:SACAlgorithm", "algorithms.td3:TD3Algorithm"),
        *("algorithms.tqc:TQCAlgorithm", "tasks.cartpole:Cartpole", "tasks.pendulum:Pendulum"),
        *("tasks.locomotion:Ant", "tasks.locomotion:Humanoid"),
        *("tasks.legged.velocity:Velocity", "tasks.legged.anymal:Anymal"),
        *("tasks.manipulation.hands:ShadowHand", "tasks.manipulation.hands:AllegroHand"),
        "tasks.manipulation.franka:FrankaCubeStack",
    ],
)
def test_a_stored_target_loads(target):
    base = Task if target.startswith("tasks") else Algorithm
    assert import_target("target", f"pql_hydra.{target}", base).__name__ == target.split(":")[1]
