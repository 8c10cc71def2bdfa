"""The doctor's comparison of modes. No test here shows anything about a real GPU."""

import getpass
import platform
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from support.fake_cuda import FakeCuda
from support.runs import small, trainer_of

from benchmarks.gpu import refreshes, ticks
from pql_hydra import doctor
from pql_hydra.training import mode_report, modes
from pql_hydra.training.mode_comparison import compare_modes, run_in_child
from pql_hydra.training.modes import Trial, run_trial, warm_up

QUICK = ["algo.warmup_steps=8", "algo.n_step=1", "algo.optimizer=adam"]
GOOD = Trial(compiled=True, digest="a", updates=10, loss=1.0, weight_change=1.0)


@pytest.fixture(autouse=True)
def few_ticks(monkeypatch):
    monkeypatch.setattr(modes, "TICKS", 1)


def test_on_a_cpu_the_doctor_compares_threads_with_a_serial_run(monkeypatch, capsys):
    monkeypatch.setattr(doctor, "run_in_child", run_trial)
    monkeypatch.setattr(doctor, "STEPS", 2)
    assert doctor.main(["--modes", *small(*QUICK)]) == 0
    block = capsys.readouterr().out.split("```")[1]
    assert "the same bits as eager" in block and block.count("ms a tick") == 2
    assert "skipped: compile=false" in block and "skipped: needs a GPU" in block


@pytest.mark.parametrize("failing", [{}, {1: 5}])
def test_on_the_fake_a_failed_capture_is_named_and_the_next_mode_still_runs(failing, monkeypatch):
    cuda = FakeCuda().stand_in(monkeypatch)
    cuda.failing = failing
    keys = small("algo=ppo", "algo.optimizer=adam")
    keys = [key for key in keys if "horizon" not in key and "epochs" not in key]
    with cuda:
        outcomes = compare_modes([*keys, "algo.horizon=1", "algo.epochs=1"], True, run_trial)
        _, _, captured, concurrent = (outcome.verdict for outcome in outcomes)
    if failing:
        assert captured.startswith("FELL BACK: RuntimeError: CUDA error: operation not permitted")
        assert concurrent == "ok, the same bits as eager"
    else:
        assert captured == "ok, the same bits as eager"
        assert concurrent == "ok, the same bits as captured" and len(cuda.graphs) == 8


@pytest.mark.parametrize(
    ("key", "change", "verdicts"),
    [
        ("compile=true", {"digest": "b", "loss": 1.05}, "ok ok ok ok"),
        ("compile=true", {"digest": "b", "loss": 2.0}, "ok DIFFERS ok ok"),
        ("compile=true", {"digest": "b", "updates": 11}, "ok DIFFERS ok ok"),
        ("compile=true", {"compiled": False}, "ok FELL ok ok"),
        ("compile=true", {"error": "no Triton"}, "ok FAILED: ok ok"),
        ("compile=false", {"loss": float("nan")}, "FAILED: ok ok ok"),
        ("cuda_graphs=true", {"digest": "b", "weight_change": 0.1}, "ok ok DIFFERS ok"),
        ("topology=pql", {"digest": "b"}, "ok ok ok DIFFERS"),  # a race changes few bits
    ],
)
def test_a_fault_is_blamed_on_its_own_mode_alone(key, change, verdicts):
    def run(keys):
        return GOOD._replace(**change) if key in keys else GOOD

    found = [outcome.verdict.split()[0].rstrip(",") for outcome in compare_modes([], True, run)]
    assert found == verdicts.split()


def test_a_simulator_that_never_repeats_its_bits_is_judged_by_its_numbers():
    digests = iter("abcdef")
    outcomes = compare_modes([], True, lambda keys: GOOD._replace(digest=next(digests)))
    assert all(outcome.ok for outcome in outcomes)


def test_a_trial_runs_in_a_child_whose_death_is_an_outcome(monkeypatch):
    keys = small(*QUICK)
    monkeypatch.undo()  # the child makes the usual number of ticks
    assert run_in_child(keys).digest == run_trial(keys).digest != ""
    monkeypatch.setattr("sys.executable", "false")
    assert run_in_child(keys).error == "the process ended with status 1"


@pytest.mark.parametrize(("mujoco", "tasks"), [(False, 1), (True, 2)])
def test_device_cuda_is_enough_and_the_block_names_nobody(mujoco, tasks, monkeypatch, capsys):
    """The card and the trials are stand-ins."""
    monkeypatch.setattr(Path, "home", lambda: Path("/home/Ada King"))
    monkeypatch.setattr(getpass, "getuser", lambda: "aking")
    monkeypatch.setattr(platform, "node", lambda: "lab7.example.org")
    error = "```/home/Ada King/robots/a.py on lab7: '/scratch/grant/torchinductor_aking' 1/2"
    card = SimpleNamespace(name="A Card", total_memory=24e9, major=8, minor=9)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: card)
    monkeypatch.setattr(mode_report, "_driver", lambda: "555.1")
    monkeypatch.setattr("pql_hydra.config.resolve.resolve_device", lambda key, device: "cuda:0")
    for module in ("doctor", "envs.registry"):
        monkeypatch.setattr(
            f"pql_hydra.{module}.mujoco_problem", lambda: None if mujoco else "none"
        )
    monkeypatch.setattr(doctor, "installed", lambda module: False)
    monkeypatch.setattr(
        doctor,
        "run_in_child",
        lambda keys, config_dir: Trial(error=error) if "compile=true" in keys else GOOD,
    )
    assert doctor.main(["device=cuda"]) == 1
    _, block, rest = capsys.readouterr().out.split("```")
    assert "A Card, 24 GB, sm_89" in block and "555.1" in block and "torch 2." in block
    assert block.count("FAILED: '''.../a.py on HOST: '.../torchinductor_USER' 1/2") == tasks
    assert block.count("the same bits as captured") == tasks
    assert "the compiled mode did not pass" in rest


def test_the_benchmarks_tick_without_the_actor_leaves_out_a_captured_one_too(monkeypatch):
    cuda = FakeCuda().stand_in(monkeypatch)
    trainer = trainer_of(*QUICK)
    with cuda:
        warm_up(trainer)
        age = trainer.env.age.clone()
        ticks(trainer, with_actor=False)()
        refreshes(trainer)()
        assert trainer.env.age.equal(age)
        ticks(trainer, with_actor=True)()
        assert not trainer.env.age.equal(age)
