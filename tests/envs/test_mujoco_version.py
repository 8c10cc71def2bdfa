"""The message for an old MuJoCo, whose version is faked. test_mjlab.py meets a real one."""

import importlib.metadata

import pytest
from support.runs import config_of, needs

from pql_hydra import InputError
from pql_hydra.envs import registry

pytestmark = needs("mujoco")


@pytest.mark.parametrize(
    ("version", "beside", "ending"),
    [
        ("3.3.7", "", 'Run: pip install "mujoco>=4.2"'),
        ("4.1.0", "mujoco_warp", 'Run: pip install "mujoco>=4.2" "mujoco-warp>=4.2"'),
        ("3.11.0", "mjlab", "python -m venv .venv && .venv/bin/pip install ."),
    ],
)
def test_the_default_task_gives_one_command_that_works(version, beside, ending, monkeypatch):
    real = importlib.metadata.version
    monkeypatch.setattr(
        importlib.metadata, "version", lambda name: version if name == "mujoco" else real(name)
    )
    monkeypatch.setattr(registry, "installed", lambda module: module == beside)
    with pytest.raises(InputError, match=f"this environment has {version}") as error:
        config_of("device=cpu", "preset=cpu")
    assert str(error.value).endswith(ending)
