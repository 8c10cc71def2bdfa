"""python -m pql_hydra.export checkpoint=PATH out=policy.onnx

checkpoint  A checkpoint, or a run folder for its latest one
out         The ONNX file to write (policy.onnx)

The input `obs` is [batch, observations], raw. The output `action` is [batch, actions], in the
task's own units. Both are float32. The file's metadata describes them, and has a test vector.
"""

from __future__ import annotations

import io
import json
import logging
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pql_hydra.core.command import parse_arguments, run_command
from pql_hydra.core.errors import InputError
from pql_hydra.core.imports import require
from pql_hydra.core.settings import Settings
from pql_hydra.core.storage import atomic_write
from pql_hydra.runs.loading import load_saved

if TYPE_CHECKING:
    from pql_hydra.core.agent import Agent

OPSET, IR_VERSION = 18, 8  # what onnxruntime has read since 1.14


class ExportKeys(Settings):
    checkpoint: str
    out: str = "policy.onnx"


def to_onnx(agent: Agent) -> bytes:
    """The normaliser, the policy and the action scaling as one graph."""
    import torch

    example = (torch.zeros(2, agent.spec.obs_dim),)
    inputs, outputs = ["obs"], ["action"]
    agent.eval()
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the exporters' notes on their own internals
        if torch.__version__ >= "2.9":  # which compares as a version
            require("onnxscript", "export")
            program = torch.onnx.export(
                agent, example, input_names=inputs, output_names=outputs,
                dynamic_shapes=({0: "batch"},), dynamo=True, verbose=False, opset_version=OPSET,
            )  # fmt: skip
            assert program is not None
            return _finished(program.model_proto, agent)
        buffer = io.BytesIO()
        axes = {name: {0: "batch"} for name in inputs + outputs}
        torch.onnx.export(
            agent, example, buffer,  # type: ignore[arg-type]
            input_names=inputs, output_names=outputs, dynamic_axes=axes,
        )  # fmt: skip
        return _finished(require("onnx", "export").load_from_string(buffer.getvalue()), agent)


def metadata(agent: Agent) -> dict[str, Any]:
    """What docs/deployment.md lists."""
    import torch

    spec, normalizer, layout = agent.spec, agent.normalizer, []
    for term, columns in spec.groups["policy"].items():
        name, _, age = term.rstrip("]").partition("[t-") if spec.history > 1 else (term, "", "")
        size = columns.stop - columns.start
        layout.append({"name": name, "start": columns.start, "size": size, "age": int(age or 0)})
    noise = torch.randn(spec.critic_dim, generator=torch.Generator().manual_seed(0))
    obs = (normalizer.shift + 0.5 * noise / normalizer.scale)[None, : spec.obs_dim]
    return {
        **spec.facts,
        "observation_layout": layout,
        "history": spec.history,
        "history_order": "oldest first; an episode's first observation fills every slot",
        "action_low": spec.action_low,
        "action_high": spec.action_high,
        "test_obs": obs.tolist(),
        "test_action": agent(obs).tolist(),
    }


def _finished(model: Any, agent: Agent) -> bytes:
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
    for key, value in metadata(agent).items():
        model.metadata_props.add(key=key, value=json.dumps(value))
    return model.SerializeToString()


def main(arguments: list[str]) -> None:
    keys = parse_arguments(ExportKeys, arguments, __doc__)
    out = Path(keys.out).expanduser()
    if out.suffix.lower() != ".onnx":
        raise InputError(f"out={out}: must end in .onnx.")
    require("onnx", "export")
    agent, _ = load_saved(keys.checkpoint, "python -m pql_hydra.export checkpoint=")
    model = to_onnx(agent)
    try:
        with atomic_write(out) as file:
            file.write(model)
    except OSError as error:
        raise InputError(f"out={out}: cannot write there ({error.strerror}).") from None
    spec = agent.spec
    print(f"Wrote {out}: obs [batch, {spec.obs_dim}] to action [batch, {spec.action_dim}].")


if __name__ == "__main__":
    run_command(main)
