"""viser's server, closed to the other sites that are open in the user's browser.

Listening on loopback does not keep them out. A browser lets any page open a websocket to it, and
lets a site whose name is pointed at 127.0.0.1 (DNS rebinding) read it as its own.
"""

from __future__ import annotations

import contextlib
import io
import ipaddress
import json
import socket
from http import HTTPStatus
from typing import Any, Iterator
from unittest import mock
from urllib.parse import parse_qs, urlsplit

import viser
import websockets.asyncio.server
from viser._messages import RunJavascriptMessage

from pql_hydra.errors import InputError

# The page loads nothing from elsewhere, and no other page may frame it.
CONTENT_POLICY = (
    "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'; frame-ancestors 'none'"
)
# Others, such as `websocket` and `playbackPath`, let a link choose whose scripts the page runs.
QUERY_KEYS = {"fixedDpr", "darkMode"}
REFUSAL = (
    "play answers only its own page. Open the address that it printed, or an ssh tunnel to it as "
    "localhost. To use another name of this machine, start it with host=NAME.\n"
)


class Guard:
    """Which requests a server that listens on `host` answers."""

    def __init__(self, host: str, is_loopback: bool) -> None:
        self.is_loopback = is_loopback
        self.names = {"localhost", host.lower()}
        if not is_loopback:
            self.names |= {socket.gethostname().lower(), socket.getfqdn().lower()}

    def admits(self, hosts: list[str], origins: list[str]) -> bool:
        """By a request's Host and Origin headers. Any port will do, as a tunnel has its own."""
        if len(hosts) != 1 or not self._is_this_machine(hosts[0]):
            return False
        own = (f"http://{hosts[0]}".lower(), f"https://{hosts[0]}".lower())
        return all(origin.lower() in own for origin in origins)

    def _is_this_machine(self, host_and_port: str) -> bool:
        try:
            name = urlsplit(f"//{host_and_port}").hostname or ""
            if name in self.names:
                return True
            # An address cannot be rebound, and behind NAT ours is not known.
            return ipaddress.ip_address(name).is_loopback or not self.is_loopback
        except ValueError:
            return False

    def answer(self, connection: Any, request: Any) -> Any:
        """The response to a request that viser must not see, or None."""
        if not self.admits(request.headers.get_all("Host"), request.headers.get_all("Origin")):
            return connection.respond(HTTPStatus.FORBIDDEN, REFUSAL)
        query = parse_qs(request.path.partition("?")[2], keep_blank_values=True)
        if not QUERY_KEYS.issuperset(query):
            response = connection.respond(HTTPStatus.FOUND, "")
            response.headers["Location"] = "/"
            return response
        return None


class PrivateServer(viser.ViserServer):
    def __init__(self, host: str, port: int, guard: Guard) -> None:
        listen = websockets.asyncio.server.serve
        guarded = False

        def listen_guarded(*arguments: Any, process_request: Any, **options: Any) -> Any:
            nonlocal guarded
            guarded = True

            def process(connection: Any, request: Any) -> Any:
                response = guard.answer(connection, request) or process_request(connection, request)
                if response is not None:
                    response.headers["Content-Security-Policy"] = CONTENT_POLICY
                return response

            return listen(*arguments, process_request=process, **options)

        # viser has no hook for requests. It is listening by the time that it is made.
        with mock.patch.object(websockets.asyncio.server, "serve", listen_guarded):
            super().__init__(host, port, verbose=False)
        if not guarded:
            self.stop()
            raise InputError(
                f"play cannot keep other sites out of viser {viser.__version__}. "
                "Run: pip install viser==1.1.1"
            )

    def request_share_url(self, verbose: bool = True) -> None:
        """viser would open a public tunnel for any client that asks, even with no Share button."""

    def set_title(self, title: str) -> None:
        script = f"document.title = {json.dumps(title)}"
        self._websock_server.queue_message(RunJavascriptMessage(script))


@contextlib.contextmanager
def private_server(host: str, port: int) -> Iterator[PrivateServer]:
    """On the first free port from `port` on."""
    try:
        family, *_, address = socket.getaddrinfo(host, 0)[0]
        socket.create_server(address[:2], family=family).close()
    except (OSError, UnicodeError) as error:
        raise InputError(f"host={host} is not an address of this machine ({error}).") from None
    guard = Guard(host, ipaddress.ip_address(address[0]).is_loopback)
    with contextlib.redirect_stdout(io.StringIO()):  # its own banner
        server = PrivateServer(host, port, guard)
    try:
        yield server
    finally:
        with contextlib.redirect_stdout(io.StringIO()):
            server.stop()
