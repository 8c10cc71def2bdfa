import gc
import getpass
import logging
import os
import signal
import tempfile

import pytest
import torch
from hydra.core.global_hydra import GlobalHydra
from hypothesis import settings
from support import fork_server

os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false")
os.environ.pop("WANDB_API_KEY", None)
# Not the user's own cache, which these small graphs would only fill.
os.environ.setdefault(
    "TORCHINDUCTOR_CACHE_DIR", f"{tempfile.gettempdir()}/pql_hydra-tests-{getpass.getuser()}"
)
# A shell's background jobs ignore Ctrl-C, and our children would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
fork_server.install()
gc.set_threshold(50_000)  # composing and tracing make so many objects that 700 costs a tenth
# pytest gives a handler to each logger that does not propagate. Dynamo then writes out its trace.
logging.getLogger("torch.__trace").propagate = True
logging.getLogger("torch.__trace").handlers.clear()


def pytest_runtest_setup(item):
    # Or every full collection, as before each capture, walks all that has been imported.
    gc.collect()
    gc.freeze()
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session", autouse=True)
def private_wandb_folders(tmp_path_factory):
    home = tmp_path_factory.mktemp("wandb")
    for name in ("WANDB_CONFIG_DIR", "WANDB_DATA_DIR", "WANDB_CACHE_DIR"):
        os.environ[name] = str(home)
    os.environ["NETRC"] = str(home / "netrc")


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.set_num_threads(1)
    torch.manual_seed(0)
    GlobalHydra.instance().clear()  # a sweep sets it, and expects a process of its own


@pytest.fixture
def new_interpreters(monkeypatch):
    """For a test about start-up or the order of imports: no child is forked."""
    monkeypatch.setattr(fork_server, "enabled", False)


@pytest.fixture
def graphs(monkeypatch):
    """Each graph that is traced. They run as they are, with no code generated."""
    found = []

    def backend(graph, inputs, device_type):
        found.append(graph)
        return graph.forward

    monkeypatch.setattr("pql_hydra.runtime.compiler.inductor", backend)
    return found
