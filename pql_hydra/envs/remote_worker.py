"""The process behind RemoteEnv."""

from __future__ import annotations

import contextlib
import sys
from multiprocessing.connection import Connection

from pql_hydra.core.errors import InputError, TrainingError


def serve(pipe: Connection) -> None:
    backend, num_envs, device = pipe.recv()
    backend.prepare()
    import torch

    env = backend.make(num_envs, device)
    pipe.send((env.spec, env.num_envs, env.max_episode_steps))
    while True:
        command, *arguments = pipe.recv()
        if command == "reset":
            pipe.send(env.reset(*arguments).cpu().numpy())
        elif command == "check":
            pipe.send(env.check())
        else:
            step = env.step(torch.from_numpy(arguments[0]).to(env.device))
            pipe.send(step.map(lambda value: value.cpu().numpy()))


if __name__ == "__main__":
    # The connection fails once the trainer has gone.
    with contextlib.suppress(EOFError, ConnectionError), Connection(int(sys.argv[1])) as trainer:
        try:
            serve(trainer)
        except (InputError, TrainingError) as error:
            trainer.send(error)
