"""Module paths that format 1 could store, or that a copy of one of its files imports."""

import importlib

import pytest
import torch

from pql_hydra import Algorithm, Task, tqc_loss
from pql_hydra.algorithms.quantiles import truncated_quantile_loss
from pql_hydra.core.imports import import_target

IMPORTS = {
    "algorithms.quantiles": "truncated_quantile_loss",
    "algorithms.sac": "SACAlgorithm SACSettings",
    "core.algorithm": "Algorithm AlgorithmSettings Loss Metrics frozen_copy saturation",
    "core.batch": "Batch",
    "core.model": "track",
    "core.optimizer": "Adam",
    "core.settings": "one_of real whole",
    "core.spec": "EnvSpec",
    "models.actor_critic": "MLPSACModel MLPTD3Model MLPTQCModel",
    "tasks.base": "MujocoTask Outcome Task",
}


@pytest.mark.parametrize(
    "target",
    [
        *("algorithms.sac:SACAlgorithm", "algorithms.td3:TD3Algorithm"),
        *("algorithms.tqc:TQCAlgorithm", "tasks.cartpole:Cartpole", "tasks.pendulum:Pendulum"),
        *("tasks.locomotion:Ant", "tasks.locomotion:Humanoid"),
    ],
)
def test_a_stored_target_loads(target):
    base = Task if target.startswith("tasks") else Algorithm
    assert import_target("target", f"pql_hydra.{target}", base).__name__ == target.split(":")[1]


@pytest.mark.parametrize("module", IMPORTS)
def test_what_a_copied_algorithm_or_task_imports_is_there(module):
    assert set(IMPORTS[module].split()) <= set(dir(importlib.import_module(f"pql_hydra.{module}")))


def test_the_quantile_loss_keeps_the_layout_that_a_copy_of_tqc_passes():
    quantiles, atoms = torch.randn(6, 2, 5), torch.randn(6, 2, 5)
    loss, _ = truncated_quantile_loss(quantiles.transpose(0, 1), atoms.flatten(1), 6)
    assert loss == tqc_loss(quantiles, atoms, 2)["value/loss"]
