"""python -m pql_hydra.export checkpoint=PATH out=policy.onnx

checkpoint  A checkpoint, or a run folder for its latest one
out         The ONNX file to write (policy.onnx)
action_low, action_high  Only if asked for: the range to which the task clipped actions

The input `obs` is [batch, observations], raw. The output `action` is [batch, actions], in the
task's own units. Both are float32. The file's metadata describes them, and has a test vector.
"""

from __future__ import annotations

import io
import json
import logging
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any, Optional

from pql_hydra.cli.arguments import command_parser, parse_keys, read_command_line
from pql_hydra.cli.command import run_command
from pql_hydra.core.settings import Settings
from pql_hydra.errors import InputError
from pql_hydra.imports import require
from pql_hydra.runs.folder import find_checkpoint
from pql_hydra.runs.loading import load_saved
from pql_hydra.storage.files import atomic_write

if TYPE_CHECKING:
    from torch import Tensor

    from pql_hydra.core.agent import Agent
    from pql_hydra.core.spec import EnvSpec
    from pql_hydra.envs.action_bounds import Limits

OPSET, IR_VERSION = 18, 8  # what onnxruntime has read since 1.14
UNCLIPPED = "unclipped_action"
ACTION_TERMS = ("action", "actions", "last_action")  # ours, and mjlab's and Isaac Lab's


class ExportKeys(Settings):
    checkpoint: str
    out: str = "policy.onnx"
    action_low: Optional[str] = None
    action_high: Optional[str] = None


def to_onnx(agent: Agent, limits: Limits | None = None, observes_unclipped: bool = False) -> bytes:
    """The normaliser, the policy and the action scaling as one graph. With `limits`, it also clips
    as the task did, and has the action before that as a second output."""
    import torch

    given, outputs = {"obs": torch.zeros(2, agent.spec.obs_dim)}, ["action"]
    if limits is not None:
        outputs.append(UNCLIPPED)
    if agent.state_size:
        given["state"] = agent.initial_state(2)
        outputs.append("next_state")
    inputs, example = list(given), tuple(given.values())
    policy = _graph(agent, limits).eval()
    facts = metadata(agent, limits, observes_unclipped)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the exporters' notes on their own internals
        if torch.__version__ >= "2.9":  # which compares as a version
            require("onnxscript", "export")
            program = torch.onnx.export(
                policy,
                example,
                input_names=inputs,
                output_names=outputs,
                dynamic_shapes=tuple({0: "batch"} for _ in inputs),
                dynamo=True,
                verbose=False,
                opset_version=OPSET,
            )
            assert program is not None
            return _finished(program.model_proto, facts)
        buffer = io.BytesIO()
        axes = {name: {0: "batch"} for name in inputs + outputs}
        torch.onnx.export(
            policy,
            example,
            buffer,  # type: ignore[arg-type]
            input_names=inputs,
            output_names=outputs,
            dynamic_axes=axes,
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


def _given_limits(keys: ExportKeys, spec: EnvSpec) -> Limits | None:
    from pql_hydra.envs.action_bounds import Limits, for_each_action

    bounds = []
    for key in ("action_low", "action_high"):
        text = getattr(keys, key)
        try:
            numbers = (
                [float(x) for x in text.strip("[]").split(",")] if text else getattr(spec, key)
            )
        except ValueError:
            raise InputError(f"{key}={text}: must be a number, or a list such as [1,2].") from None
        bounds.append(for_each_action(key, numbers, spec.action_dim))
    if not all(low < high for low, high in zip(*bounds)):
        raise InputError("Each of action_low must be below its action_high.")
    limits = Limits(bounds[0], bounds[1])
    return limits if limits.exceeded_by(spec) else None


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


def main(arguments: list[str]) -> None:
    args = read_command_line(command_parser("export", __doc__), arguments)
    keys = parse_keys(ExportKeys, args.overrides)
    out = Path(keys.out).expanduser()
    if out.suffix.lower() != ".onnx":
        raise InputError(f"out={out}: must end in .onnx.")
    require("onnx", "export")
    agent, content = load_saved(keys.checkpoint, "python -m pql_hydra.export checkpoint=")
    from pql_hydra.runs.clipping import observes_unclipped_action, saved_limits

    spec, file = agent.spec, find_checkpoint(keys.checkpoint)
    told = keys.action_low or keys.action_high
    limits = _given_limits(keys, spec) if told else saved_limits(content, file, spec)
    model = to_onnx(agent, limits, limits is not None and observes_unclipped_action(content))
    try:
        with atomic_write(out) as written:
            written.write(model)
    except OSError as error:
        raise InputError(f"out={out}: cannot write there ({error.strerror}).") from None
    print(f"Wrote {out}: obs [batch, {spec.obs_dim}] to action [batch, {spec.action_dim}].")
    if agent.state_size:
        print(
            f"It also takes state [batch, {agent.state_size}]: zeros at an episode's start, and "
            "then the last step's next_state."
        )
    if limits is not None:
        print(
            "The run's action bounds are wider than its task applied, so `action` is clipped as in "
            f"training. Where the policy observes {UNCLIPPED}, give it the output of that name."
        )


if __name__ == "__main__":
    run_command(main)
