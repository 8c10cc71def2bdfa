import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from pql_hydra import train as train_command
from pql_hydra.imports import child_environment


@pytest.mark.parametrize(
    ("line", "matches"),
    [
        ("algo=t", ["algo=td3", "algo=tqc"]),
        ("num_e", ["num_envs="]),
        ("algo=SAC algo.init", ["algo.initial_alpha="]),
        ("-m seed=0,1 algo=ppo algo.gae", ["algo.gae_lambda="]),
        ("--config-dir mine task=My", ["task=MyRobot"]),
        ("+experiment=he", ["+experiment=headline"]),
        ("--config ", []),
        ("algo=nothing alg", ["algo="]),
    ],
)
def test_what_is_offered(line, matches, monkeypatch, capsys):
    Path("mine/task").mkdir(parents=True)
    Path("mine/task/MyRobot.yaml").write_text("name: MyRobot")
    monkeypatch.setenv("COMP_LINE", f"python -m pql_hydra.train {line}")
    train_command.main(["-sc", "query=bash"])
    assert capsys.readouterr().out.split() == matches


def test_bash_gets_the_part_after_the_equals_sign_and_keeps_its_rule_for_other_programs(capsys):
    """Calls the function as readline does."""
    scripts = []
    for action in ("install", "uninstall"):
        train_command.main(["-sc", f"{action}=bash"])
        scripts.append(capsys.readouterr().out)
    program = f"""
        theirs() {{ COMPREPLY=(theirs); }}; complete -F theirs python
        {scripts[0]}{scripts[0]}
        for COMP_LINE in "python -m pql_hydra.train task=Pend" "python -m Pend"; do
            COMP_POINT=${{#COMP_LINE}}
            _pql_hydra_complete {shlex.quote(sys.executable)} Pend =
            echo "${{COMPREPLY[@]}}"
        done
        {scripts[1]}
        complete -p python
    """
    out = subprocess.check_output(["bash", "-c", program], env=child_environment(), text=True)
    assert out.splitlines() == ["Pendulum", "theirs", "complete -F theirs python"]
