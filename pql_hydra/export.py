"""python -m pql_hydra.export checkpoint=PATH out=policy.onnx

checkpoint  A checkpoint, or a run folder for its latest one
format      onnx, or unitree for the folder that Unitree's runner loads (onnx)
out         The ONNX file (policy.onnx) or the folder (policy) to write
batch       With onnx: a fixed batch size, such as 1 (any)
out_model   A FILE.mjb to write too: a Velocity or Track run's robot, as MuJoCo simulated it
motors      With unitree: the joint of each motor, in the order of the robot's SDK, as [a,b,c]
            or a YAML file of that list
imu         With unitree: the IMU's orientation in the model's root body, as [w,x,y,z] ([1,0,0,0])
action_low, action_high  Only if asked for: the range to which the task clipped actions

The ONNX file's input `obs` is [batch, observations], raw. The output `action` is [batch, actions],
in the task's own units. Both are float32. Its metadata describes them, and has a test vector.
"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, Optional

from typing_extensions import Annotated

from pql_hydra.cli.arguments import command_parser, parse_keys, read_command_line
from pql_hydra.cli.command import run_command
from pql_hydra.deployment.onnx_file import UNCLIPPED, to_onnx
from pql_hydra.errors import InputError
from pql_hydra.imports import require
from pql_hydra.runs.folder import find_checkpoint
from pql_hydra.runs.loading import load_saved
from pql_hydra.settings import Settings, one_of, whole_number
from pql_hydra.storage.files import write_together

if TYPE_CHECKING:
    from pql_hydra.core.agent import Agent
    from pql_hydra.core.spec import EnvSpec
    from pql_hydra.envs.action_bounds import Limits

ONLY_FOR = {"batch": "onnx", "motors": "unitree", "imu": "unitree"}


class ExportKeys(Settings):
    checkpoint: str
    format: Annotated[str, one_of("onnx", "unitree")] = "onnx"
    out: Optional[str] = None
    batch: Optional[Annotated[int, whole_number(1, 65536)]] = None
    out_model: Optional[str] = None
    motors: Optional[str] = None
    imu: Optional[str] = None
    action_low: Optional[str] = None
    action_high: Optional[str] = None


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


def _checked_out(keys: ExportKeys) -> Path:
    """Refuses keys that do not go together, and names that could overwrite other files."""
    for key, only in ONLY_FOR.items():
        if getattr(keys, key) is not None and keys.format != only:
            raise InputError(f"{key} applies only to format={only}.")
    if keys.out_model is not None and Path(keys.out_model).suffix.lower() != ".mjb":
        raise InputError(f"out_model={keys.out_model}: must end in .mjb.")
    if keys.format == "onnx":
        out = Path("policy.onnx" if keys.out is None else keys.out).expanduser()
        if out.suffix.lower() != ".onnx":
            raise InputError(f"out={out}: must end in .onnx.")
        return out
    out = Path(keys.out or "policy").expanduser()
    if out.is_file() or out.suffix.lower() == ".onnx":
        raise InputError(f"out={out}: format=unitree writes a folder, so name one.")
    return out


def _describe_onnx(agent: Agent, limits: Limits | None, batch: Any) -> str:
    spec = agent.spec
    lines = [f"obs [{batch}, {spec.obs_dim}] to action [{batch}, {spec.action_dim}]."]
    if agent.state_size:
        lines.append(
            f"It also takes state [{batch}, {agent.state_size}]: zeros at an episode's start, and "
            "then the last step's next_state."
        )
    if limits is not None:
        lines.append(
            "The run's action bounds are wider than its task applied, so `action` is clipped as in "
            f"training. Where the policy observes {UNCLIPPED}, give it the output of that name."
        )
    return "\n".join(lines)


def main(arguments: list[str]) -> None:
    args = read_command_line(command_parser("export", __doc__), arguments)
    keys = parse_keys(ExportKeys, args.overrides)
    out = _checked_out(keys)
    require("onnx", "export")
    agent, content = load_saved(keys.checkpoint, "python -m pql_hydra.export checkpoint=")
    from pql_hydra.runs.clipping import observes_unclipped_action, saved_limits

    spec, file = agent.spec, find_checkpoint(keys.checkpoint)
    told = keys.action_low or keys.action_high
    limits = _given_limits(keys, spec) if told else saved_limits(content, file, spec)
    files = {}
    if keys.out_model:
        from pql_hydra.deployment.robot_model import simulated_robot

        files[Path(keys.out_model).expanduser()] = simulated_robot(content, file)
    if keys.format == "unitree":
        from pql_hydra.deployment.unitree.folder import UnitreeFolder

        folder = UnitreeFolder(agent, content, limits, keys.motors, keys.imu)
        files.update({out / name: data for name, data in folder.files().items()})
        description = folder.describe()
    else:
        observes_unclipped = limits is not None and observes_unclipped_action(content)
        clips = {}
        if "clip_sha256" in spec.facts:
            from pql_hydra.deployment.clips import clip_facts

            clips = clip_facts(content, file)
        files[out] = to_onnx(agent, limits, observes_unclipped, keys.batch, clips)
        description = _describe_onnx(agent, limits, keys.batch or "batch")
    try:
        write_together(files)
    except OSError as error:
        raise InputError(
            f"out={out}: cannot write there ({error.strerror}: {error.filename})."
        ) from None
    print(f"Wrote {out}: {description}")
    if keys.out_model:
        print(f"Wrote {keys.out_model}: the robot as it was simulated, on level ground.")


if __name__ == "__main__":
    run_command(main)
