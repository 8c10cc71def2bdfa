"""Collectives in captured and compiled ticks. The other process is a stand-in that has the same
data as this one, and CUDA is the fake: so this shows nothing about NCCL or real kernels."""

import contextlib
from collections import Counter
from types import SimpleNamespace

import pytest
import torch
from support.fake_cuda import FakeCuda
from support.runs import differing, trained_weights, trainer_of

from pql_hydra.distributed.place import Place
from pql_hydra.distributed.share import connected
from pql_hydra.runtime.capture import is_capturing
from pql_hydra.training import trainer as trainer_module

ENGINES = {"tqc": ["algo=tqc", "algo.warmup_steps=8"], "ppo": ["algo=ppo", "algo.epochs=1"]}


@pytest.fixture
def calls(monkeypatch):
    """Connects every trainer to the stand-in, and lists each collective's group."""
    groups = []

    def all_reduce(tensor, group):
        assert not is_capturing()
        groups.append(group)
        tensor.mul_(2)

    def all_gather(rows, own, group):
        assert not is_capturing()
        groups.append(group)
        for row in rows:
            row.copy_(own)

    def options(**fields):
        roles = iter(["actor", "value", "policy"])
        team = SimpleNamespace(
            place=Place(0, 2),
            set_patience=lambda seconds: None,
            new_group=lambda device: next(roles),
            new_traffic=Counter,
            communicating=contextlib.nullcontext,
        )
        half = SimpleNamespace(num_envs=1, algo={"batch_size": 16}, device="cpu")
        whole = SimpleNamespace(num_envs=2, algo={"batch_size": 32}, hang_seconds=None)
        return connected(plain(**fields), team, whole, half)

    plain = trainer_module.EngineOptions
    monkeypatch.setattr(trainer_module, "EngineOptions", options)
    monkeypatch.setattr(torch.distributed, "all_reduce", all_reduce)
    monkeypatch.setattr(torch.distributed, "all_gather", all_gather)
    return groups


@pytest.mark.parametrize("algo", ENGINES)
def test_they_run_between_graphs_in_the_order_of_an_uncaptured_tick(algo, calls, monkeypatch):
    cuda = FakeCuda().stand_in(monkeypatch)
    captured, plain = (trainer_of(*ENGINES[algo], f"cuda_graphs={x}") for x in (True, False))
    with cuda:
        calls.clear()
        expected, expected_calls = trained_weights(plain, 7), list(calls)
        calls.clear()
        found = trained_weights(captured, 7)
    assert len(cuda.graphs) > 3 and not cuda.races and not differing(found, expected)
    assert calls == expected_calls and set(calls) == {"actor", "value", "policy"}
