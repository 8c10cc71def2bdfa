"""Processes with the environment that torchrun gives them, around a store on loopback.

This stands in for torchrun's agent, whose own store listens on every address. Unlike the agent,
it does not stop the other processes when one dies.
"""

import socket

from torch.distributed import TCPStore

from support.runs import finish, start


class Ranks:
    def __init__(self, size, *arguments, launch=None):
        """`launch(**environment)` starts one. By default it is the train command."""
        listener = socket.create_server(("127.0.0.1", 0))
        port = listener.getsockname()[1]
        self._store = TCPStore(
            "127.0.0.1",
            port,
            is_master=True,
            wait_for_workers=False,
            master_listen_fd=listener.detach(),
            use_libuv=False,  # in torch 2.4, that backend takes no socket
        )
        shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}
        shared.update(WORLD_SIZE=str(size), LOCAL_WORLD_SIZE=str(size))
        shared.update(TORCHELASTIC_USE_AGENT_STORE="True", TORCHELASTIC_RESTART_COUNT="0")
        launch = launch or (lambda **environment: start("train", *arguments, **environment))
        self.processes = [launch(RANK=str(x), LOCAL_RANK=str(x), **shared) for x in range(size)]

    def finish(self, *statuses):
        """Each one's output and errors. Without `statuses`, all must succeed."""
        try:
            expected = statuses or [0] * len(self.processes)
            return [finish(process, status) for process, status in zip(self.processes, expected)]
        finally:
            for process in self.processes:
                process.kill()
