"""What docs/python.md shows of adding an algorithm: examples/own_algorithm, and td3.py."""

import ast
from collections import Counter

import pytest
import torch
from support.runs import ROOT, differing, latest, resume, rows, train

import pql_hydra
from pql_hydra import Batch, EnvSpec, InputError

EXAMPLE = ROOT / "examples" / "own_algorithm"
REDQ = [f"--config-dir={EXAMPLE / 'cfg'}", "algo=redq"]


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)


@pytest.mark.parametrize(
    "path", [EXAMPLE / "my_algorithm" / "__init__.py", ROOT / "pql_hydra" / "algorithms" / "td3.py"]
)
def test_it_needs_only_exported_names(path):
    imports = [x for x in ast.walk(ast.parse(path.read_text())) if isinstance(x, ast.ImportFrom)]
    names = {alias.name for x in imports if x.module.startswith("pql_hydra") for alias in x.names}
    assert names and names <= set(pql_hydra.__all__)


def test_redq_trains_and_resumes_exactly():
    whole = train("whole", *REDQ)
    assert len(latest(whole)["agent"]["algorithm.model.critic.head.weight"]) == 10
    assert rows(whole)[-1]["value/loss"] > 0
    train("halves", *REDQ, "max_steps=80", "checkpoint.replay=true")
    assert not differing(latest(whole)["agent"], latest(resume("halves", "max_steps=160"))["agent"])
    with pytest.raises(InputError, match="subset_size must be at most"):
        train("refused", *REDQ, "algo.subset_size=11")


def test_each_update_takes_the_minimum_over_a_new_random_pair():
    """Target critic i gives i. Of the six pairs from four, 3, 2 and 1 have minima 0, 1 and 2."""
    from my_algorithm import REDQ as algorithm_class

    settings = algorithm_class.Settings(
        num_critics=4, alpha=0, tau=1e-9, actor_hidden=[4], critic_hidden=[4]
    )
    model = algorithm_class.build_model(EnvSpec(1, (-1.0,), (1.0,)), settings)
    redq = algorithm_class(model, settings)
    redq.target_critic.head.weight.zero_()
    redq.target_critic.head.bias.copy_(torch.arange(4.0).view(4, 1, 1))
    zeros = torch.zeros(2, 1)
    batch = Batch(zeros, zeros, torch.zeros(2), torch.ones(2), zeros)
    minima = Counter(round(redq.update(batch)["value/target_mean"]) for _ in range(120))
    assert [minima[value] for value in range(4)] == pytest.approx([60, 40, 20, 0], abs=14)
    assert not minima[3]
