"""The W&B client, set up to send only what we log. Import it through `import_wandb` only."""

from __future__ import annotations

import atexit
import contextlib
import gc
import inspect
import os
import threading
from typing import Any, Callable

TEARDOWN_SECONDS = 3.0
#: Against what the client collects by itself, each with the variable by which a user decides.
PRIVATE = {
    "console": ("off", "WANDB_CONSOLE"),
    "save_code": (False, "WANDB_SAVE_CODE"),
    "disable_git": (True, "WANDB_DISABLE_GIT"),  # the remote's address, the commit and the diff
    "x_save_requirements": (False, "WANDB_X_SAVE_REQUIREMENTS"),
    "x_disable_meta": (True, "WANDB_X_DISABLE_META"),  # user name, paths, arguments, hardware
    "x_disable_stats": (True, "WANDB_X_DISABLE_STATS"),  # the machine's load
    "host": ("", "WANDB_HOST"),
    "program": ("pql_hydra", "WANDB_PROGRAM"),
    "label_disable": (True, "WANDB_LABEL_DISABLE"),  # labels read from the program's source
}


def import_wandb() -> Any:
    """The variable stays set, as the client and its service process read it when they start."""
    if not os.environ.get("WANDB_ERROR_REPORTING"):
        os.environ["WANDB_ERROR_REPORTING"] = "false"
    import wandb

    return wandb


def private_settings() -> dict[str, Any]:
    return {key: value for key, (value, variable) in PRIVATE.items() if variable not in os.environ}


def own_mode() -> str:
    """`WANDB_MODE`, or else what `wandb offline` or `wandb disabled` has saved."""
    mode = os.environ.get("WANDB_MODE") or import_wandb().setup().settings.mode
    return {"dryrun": "offline", "run": "online"}.get(mode, mode)


def logged_in() -> bool:
    """Never prompts, and asks no server."""
    wandb = import_wandb()
    if wandb.run is not None:  # then `login` answers False, whoever asks
        return bool(wandb.run.settings.mode == "online" or wandb.run.settings.api_key)
    if "prompt" in inspect.signature(wandb.login).parameters:
        return bool(wandb.login(prompt=False, verify=False))
    return bool(wandb.api.api_key)  # clients for Python 3.8


def resumes_offline() -> bool:
    """Whether syncing appends an offline part to the run of its id. Older clients replace it."""
    major, minor = import_wandb().__version__.split(".")[:2]
    return (int(major), int(minor)) >= (0, 32)


def ends_within(seconds: float, action: Callable[[], Any]) -> bool:
    """An action that takes longer goes on in the background, and does not hold up the exit."""
    thread = threading.Thread(target=action, daemon=True)
    thread.start()
    thread.join(seconds)
    return not thread.is_alive()


def abandon_service() -> bool:
    """After a failed start the client's service goes on trying, holds that run's id and, in older
    clients, starts no other run. False if it has to stay, for a run of the calling program."""
    wandb = import_wandb()
    if wandb.setup().most_recent_active_run is not None:
        limit_wait_at_exit()
        return False
    gc.collect()  # the failed start's objects tell the service when they are freed
    _tear_down()
    os.environ.pop("WANDB_SERVICE", None)  # which stays set if a parent process owns the service
    return True


def limit_wait_at_exit() -> None:
    """The client's exit hook waits for uploads without limit. Ours runs first and replaces it."""
    atexit.unregister(_tear_down)
    atexit.register(_tear_down)


def _tear_down() -> None:
    def quietly() -> None:
        # Under a parent's service, teardown leaves running the thread that sends freed objects'
        # messages. It then raises, which can abort the process. Older clients have no such thread.
        with contextlib.suppress(AttributeError):
            import_wandb().sdk.wandb_setup.singleton()._connection._finalizer.close()
        with contextlib.suppress(Exception):  # the service may have ended already
            import_wandb().teardown()

    with contextlib.suppress(RuntimeError):  # Python 3.12 may start no thread at exit
        ends_within(TEARDOWN_SECONDS, quietly)
