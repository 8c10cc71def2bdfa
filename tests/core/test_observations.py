"""Groups of terms: their place in a row, their stored forms, and terms that stay raw."""

import dataclasses

import numpy as np
import pytest
import torch
from support.robots import HEXAPOD, worlds
from support.runs import needs, train, trained_weights, trainer_of

from pql_hydra import (
    Agent,
    EnvSpec,
    InputError,
    Observation,
    evaluate_checkpoint,
    export,
    get_algorithm_spec,
    make_env,
)
from pql_hydra.observations.layout import ObservationGroup, ObservationLayout
from pql_hydra.runs.loading import load_saved
from pql_hydra.storage.migration import upgraded_checkpoint

SCANNER = ["task.target=support.scanner:Scanner", "task.history=2"]
RAW = [1, 2, 3, 4, 6, 7, 8, 9, 10]  # both steps' scans, and the mass
LAYOUT = ObservationLayout(
    ObservationGroup.of({"position": [1], "scan": [2, 2]}, unnormalized=["scan"]),
    ObservationGroup.of({"mass": [1]}, unnormalized=["mass"]),
)


def test_terms_are_packed_in_the_layouts_order_and_come_back_in_their_shapes():
    policy = {"scan": torch.tensor([[[2, 3], [4, 5]]]), "position": torch.tensor([[1.0]])}
    rows = LAYOUT.pack(policy, {"mass": torch.tensor([[6.0]])})
    assert rows.dtype == torch.float32 and rows.tolist() == [[1, 2, 3, 4, 5, 6]]
    with_history = torch.cat([torch.zeros(1, 5), rows], 1)
    newest = LAYOUT.with_history(2).unpack(with_history)
    assert {name: x.tolist() for name, x in newest.items()} == {
        "position": [[1]],
        "scan": [[[2, 3], [4, 5]]],
        "mass": [[6]],
    }


def test_a_task_gives_its_layout():
    spec = make_env("Pendulum", 2, overrides=["preset=cpu", *SCANNER]).spec
    assert spec.layout == LAYOUT.with_history(2)
    assert (spec.obs_dim, spec.privileged_dim) == (10, 1)
    assert [*spec.groups["policy"]] == ["position[t-1]", "scan[t-1]", "position", "scan"]
    assert EnvSpec.from_dict(dataclasses.asdict(spec)).layout == spec.layout


def test_mistakes_in_a_layout_are_named():
    with pytest.raises(InputError, match="add up to 5 and 1 columns, not obs_dim=4"):
        EnvSpec(4, (-1.0,), (1.0,), 1, LAYOUT)
    with pytest.raises(InputError, match=r"no observation scna\..*scan"):
        make_env("Pendulum", 2, overrides=["preset=cpu", *SCANNER, "task.kwargs.raw=[scna]"])


@pytest.mark.parametrize(
    ("terms", "policy", "privileged"),
    [
        (
            [("a[t-1]", 1), ("b[t-1][t-1]", 2), ("a", 1), ("b[t-1]", 2), ("none", 0), ("c", 4)],
            {"a": [1], "b[t-1]": [2]},
            {"c": [4]},
        ),
        ([], {"obs": [3]}, {"state": [4]}),
        ([("too_few", 5)], {"obs": [3]}, {"state": [4]}),
    ],
)
def test_a_format_2_spec_gets_its_groups_and_so_does_its_teachers(terms, policy, privileged):
    old = {"obs_dim": 6, "action_low": (-1,), "action_high": (1,), "privileged_dim": 4}
    old.update(history=2, terms=terms)
    content = upgraded_checkpoint({"format_version": 2, "spec": {**old}, "teacher": {"spec": old}})
    layout = ObservationLayout(ObservationGroup.of(policy), ObservationGroup.of(privileged))
    for stored in (content["spec"], content["teacher"]["spec"]):
        assert EnvSpec.from_dict(stored).layout == layout.with_history(2)


@pytest.mark.parametrize("algo", ["tqc", "ppo"])
def test_the_learners_get_raw_terms_as_they_are(algo, monkeypatch):
    trainer, seen = trainer_of(f"algo={algo}", *SCANNER), []
    critic = type(trainer.agent.algorithm.model.critic)
    forward = critic.forward

    def recording(self, obs, *others):
        seen.append(obs.detach().flatten(0, -2).clone())
        return forward(self, obs, *others)

    monkeypatch.setattr(critic, "forward", recording)
    trained_weights(trainer, 8)
    obs = seen[-1].float()
    assert obs[:, [0, 5]].abs().max() < 5  # raw, these are about 100
    expected = torch.tensor([6.0, 7, 8, 9, 6, 7, 8, 9, 20]).expand(len(obs), -1)
    torch.testing.assert_close(obs[:, RAW], expected, atol=1.6, rtol=0)


def test_raw_terms_stay_raw_in_a_checkpoint_and_no_other_choice_fits():
    run = train("run", *SCANNER)
    agent, obs = load_saved(run)[0], torch.full((1, 11), 50.0)
    assert agent.normalizer(obs).tolist() == [[50 if i in RAW else -5 for i in range(11)]]
    with pytest.raises(InputError, match=r"scan \(4, normalize=false\)\. This.*scan \(4\)"):
        evaluate_checkpoint(run, 1, overrides=["task.kwargs.raw=[mass]"])
    unnamed = Agent(get_algorithm_spec("tqc").build(EnvSpec(10, (-1.0,), (1.0,), 1)))
    with pytest.raises(InputError, match="terms differ in `normalize`"):
        unnamed.restore(run / "checkpoints/latest.pt")


@needs("onnx", "onnxruntime")
def test_raw_terms_stay_raw_in_onnx_and_in_one_compiled_graph():
    import onnxruntime

    spec = EnvSpec.of(LAYOUT, (-1.0,), (1.0,))
    agent = Agent(get_algorithm_spec("td3").build(spec, actor_hidden=[8], critic_hidden=[8]))
    rows = 7 + torch.randn(16, 6, generator=torch.Generator().manual_seed(0))
    agent.normalizer.update(rows, torch.ones(16, dtype=torch.bool))
    obs, position = rows[:, :5], rows[:, :1]
    by_hand = torch.cat([(position - position.mean()) / position.std(correction=0), obs[:, 1:]], 1)
    expected = agent.algorithm.predict(by_hand)
    session = onnxruntime.InferenceSession(export.to_onnx(agent))
    np.testing.assert_allclose(session.run(None, {"obs": obs.numpy()})[0], expected, atol=1e-5)
    compiled = torch.compile(agent.normalizer, backend="eager", fullgraph=True)
    torch.testing.assert_close(compiled(obs), by_hand)


@needs("mujoco")
def test_a_key_keeps_a_term_raw_in_every_step_of_its_history():
    keys = ["task.kwargs.terms.command.normalize=false", "task.history=2"]
    spec = worlds("Velocity", 1, *HEXAPOD, *keys).spec
    raw = [(slot.term.name, slot.age) for slot in spec.layout.slots() if not slot.term.normalize]
    assert raw == [("command", 1), ("command", 0)]


def test_normalize_is_the_terms_setting_unless_its_function_has_one():
    term = Observation(lambda task: task, normalize=False)
    assert not term.normalize and term("task") == "task"
    term = Observation(lambda task, normalize: normalize, normalize=False)
    assert term.normalize and term("task") is False
    with pytest.raises(InputError, match="normalize=no: must be true or false"):
        Observation(lambda task: task, normalize="no")
