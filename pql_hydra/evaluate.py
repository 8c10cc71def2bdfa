"""python -m pql_hydra.evaluate checkpoint=PATH [KEY=VALUE ...]

checkpoint  A checkpoint, or a run folder for its latest one
episodes    How many deterministic episodes, one in each world (64)
seed        Of the starting states (0)
device      auto, cpu or cuda:N (auto)
sim         Another simulator than the one it was trained on (auto)
video       An .mp4 or .gif file to record one more episode to

The last line printed is JSON, with return_mean, return_std and episodes.
"""

from __future__ import annotations

import json

from pql_hydra.core.command import parse_arguments, run_command
from pql_hydra.runs.loading import EvaluateKeys, evaluate_checkpoint


def main(arguments: list[str]) -> None:
    keys = parse_arguments(EvaluateKeys, arguments, __doc__)
    print(json.dumps(evaluate_checkpoint(**keys.model_dump())))


if __name__ == "__main__":
    run_command(main)
