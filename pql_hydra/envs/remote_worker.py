"""The process behind RemoteEnv."""

from __future__ import annotations

import contextlib
import importlib
import sys
from multiprocessing.connection import Connection

from pql_hydra.core.errors import InputError


def serve(pipe: Connection) -> None:
    importlib.import_module("isaacgym")  # before torch
    import torch

    from pql_hydra.envs.isaacgym import IsaacGymEnv

    try:
        env = IsaacGymEnv(*pipe.recv())
    except InputError as error:
        return pipe.send(error)
    pipe.send((env.spec, env.num_envs, env.max_episode_steps))
    while True:
        command, *arguments = pipe.recv()
        if command == "reset":
            pipe.send(env.reset(*arguments).cpu().numpy())
        else:
            step = env.step(torch.from_numpy(arguments[0]).to(env.device))
            pipe.send(step.map(lambda value: value.cpu().numpy()))


if __name__ == "__main__":
    with contextlib.suppress(EOFError, ConnectionError):  # the trainer has gone
        serve(Connection(int(sys.argv[1])))
