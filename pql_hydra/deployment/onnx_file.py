"""A policy as an ONNX file, with the metadata that docs/deployment.md lists."""

from __future__ import annotations

import io
import json
import logging
import warnings
from typing import TYPE_CHECKING, Any, Mapping, Sequence

from pql_hydra.imports import require

if TYPE_CHECKING:
    from torch import Tensor

    from pql_hydra.core.agent import Agent
    from pql_hydra.core.spec import EnvSpec
    from pql_hydra.envs.action_bounds import Limits

OPSET, IR_VERSION = 18, 8  # what onnxruntime has read since 1.14
UNCLIPPED = "unclipped_action"
ACTION_TERMS = ("action", "actions", "last_action")  # ours, and mjlab's and Isaac Lab's


def to_onnx(
    agent: Agent,
    limits: Limits | None = None,
    observes_unclipped: bool = False,
    batch: int | None = None,
    more_facts: Mapping[str, Any] | None = None,
) -> bytes:
    """The normaliser, the policy and the action scaling as one graph. With `limits`, it also clips
    as the task did, and has the action before that as a second output."""
    import torch

    rows = batch or 2  # the exporter would take a batch of 1 as fixed
    inputs, outputs = {"obs": torch.zeros(rows, agent.spec.obs_dim)}, ["action"]
    if limits is not None:
        outputs.append(UNCLIPPED)
    if agent.state_size:
        inputs["state"] = agent.initial_state(rows)
        outputs.append("next_state")
    facts = {**metadata(agent, limits, observes_unclipped), **(more_facts or {})}
    return converted(_graph(agent, limits), inputs, outputs, facts, any_batch=batch is None)


def converted(
    module: Any,
    inputs: Mapping[str, Tensor],
    outputs: Sequence[str],
    facts: dict[str, Any],
    any_batch: bool,
) -> bytes:
    """`inputs` has an example of each, by name. `facts` become the file's metadata."""
    import torch

    example = tuple(inputs.values())
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the exporters' notes on their own internals
        if torch.__version__ >= "2.9":  # which compares as a version
            require("onnxscript", "export")
            program = torch.onnx.export(
                module.eval(),
                example,
                input_names=list(inputs),
                output_names=outputs,
                dynamic_shapes=tuple({0: "batch"} for _ in inputs) if any_batch else None,
                dynamo=True,
                verbose=False,
                opset_version=OPSET,
            )
            assert program is not None
            return _finished(program.model_proto, facts)
        buffer = io.BytesIO()
        axes = {name: {0: "batch"} for name in (*inputs, *outputs)}
        torch.onnx.export(
            module.eval(),
            example,
            buffer,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes=axes if any_batch else None,
        )
        return _finished(require("onnx", "export").load_from_string(buffer.getvalue()), facts)


def _graph(agent: Agent, limits: Limits | None) -> Any:
    """A module with the file's inputs and outputs, in their order."""
    import torch

    if limits is None and not agent.state_size:
        return agent
    bounds = limits and torch.tensor([limits.low, limits.high], dtype=torch.float32).unbind()

    class Graph(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.agent = agent

        def forward(self, obs: Tensor, state: Tensor | None = None) -> tuple[Tensor, ...]:
            if state is None:
                action, after = self.agent(obs), []
            else:
                unscaled, next_state = self.agent.act(obs, state, reset=None)
                action, after = self.agent.to_task_units(unscaled), [next_state]
            if not bounds:
                return (action, *after)
            low, high = bounds
            return (action.maximum(low).minimum(high), action, *after)

    return Graph()


def metadata(
    agent: Agent, limits: Limits | None = None, observes_unclipped: bool = False
) -> dict[str, Any]:
    """What docs/deployment.md lists."""
    import numpy as np
    import torch

    from pql_hydra.envs.action_bounds import CLIPPED_AT, WITHIN_LIMITS

    spec, normalizer = agent.spec, agent.normalizer
    noise = torch.randn(spec.critic_dim, generator=torch.Generator().manual_seed(0))
    obs = spec.policy_obs(normalizer.shift + 0.5 * noise / normalizer.scale)[None]
    action, _ = agent.eval().act(obs, agent.initial_state(1), reset=None)
    facts = {
        **{key: x for key, x in spec.facts.items() if key not in (CLIPPED_AT, WITHIN_LIMITS)},
        "observation_layout": _layout(spec),
        "history": spec.layout.policy.history,
        "history_order": "oldest first; an episode's first observation fills every slot",
        "action_low": spec.action_low,
        "action_high": spec.action_high,
        "test_obs": obs.tolist(),
        "test_action": agent.to_task_units(action).tolist(),
    }
    if agent.state_size:
        facts["state_size"] = agent.state_size
    if limits is not None:
        for key in ("action_low", "action_high", "test_action"):
            facts[key] = np.clip(facts[key], limits.low, limits.high).tolist()
    if limits is not None and observes_unclipped:
        # By another name, so that a program that would feed `action` back stops instead.
        for term in facts["observation_layout"]:
            if term["name"] in ACTION_TERMS:
                term["name"] = UNCLIPPED
        settings = facts.get("observation_settings", {}).items()
        facts["observation_settings"] = {UNCLIPPED if k == "action" else k: x for k, x in settings}
    return facts


def _layout(spec: EnvSpec) -> list[dict[str, Any]]:
    return [
        {"name": term.name, "start": columns.start, "size": term.size, "age": age}
        for term, privileged, age, columns in spec.layout.slots()
        if not privileged
    ]


def _finished(model: Any, facts: dict[str, Any]) -> bytes:
    """Without the exporter's notes, which hold this machine's paths and need a newer runtime."""
    graph = model.graph
    for part in (
        graph,
        *graph.node,
        *graph.input,
        *graph.output,
        *graph.value_info,
        *graph.initializer,
    ):
        for field in {"doc_string", "metadata_props"} & set(part.DESCRIPTOR.fields_by_name):
            part.ClearField(field)
    model.ir_version = IR_VERSION
    for key, value in facts.items():
        model.metadata_props.add(key=key, value=json.dumps(value))
    return model.SerializeToString()
