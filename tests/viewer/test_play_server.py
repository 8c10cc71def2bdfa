"""Whom `play` answers. Every request goes to the test's own server, on loopback."""

import contextlib
import http.client
import socket
from unittest import mock

import pytest
from support.play_page import eventually, page_of
from support.runs import needs

from pql_hydra import InputError, make_env

pytestmark = needs("mjviser")
WEBSOCKET = {
    "Upgrade": "websocket",
    "Connection": "Upgrade",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
    "Sec-WebSocket-Version": "13",
}


@pytest.fixture(scope="module")
def tunnel():
    with mock.patch("viser._viser.ViserTunnel", side_effect=RuntimeError("no tunnel")) as fake:
        yield fake


@pytest.fixture(scope="module")
def page(tunnel):
    from pql_hydra.viewer.session import Session

    with page_of(Session(make_env("Pendulum", 1, overrides=["device=cpu"]), None, 0)) as page:
        page.pause()
        yield page


def get(page, path="/", **headers):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", page.port)) as connection:
        connection.request("GET", path, headers=headers)
        return connection.getresponse()


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "null"},  # a sandboxed frame, or a file
        {"Host": "localhost:8080", "Origin": "http://localhost:8888"},  # another local server
        {"Host": "localhost:8080", "Origin": "http://localhost:8080.other.example"},
        {"Host": "other.example:8080", "Origin": "http://other.example:8080"},  # DNS rebinding
        {"Host": "other.example"},
        {"Host": "localhost.other.example"},
        {"Host": "192.0.2.1:8080"},
        {"Host": "[::1"},
        {"Host": ""},
    ],
)
def test_another_site_is_refused(page, headers):
    assert get(page, **headers).status == 403
    assert get(page, **headers, **WEBSOCKET).status == 403


@pytest.mark.parametrize("host", ["localhost:9000", "127.0.0.1:9000", "[::1]:9000", "LOCALHOST"])
def test_the_page_is_served_through_a_tunnel_from_any_local_port(page, host):
    assert get(page, Host=host).status == 200
    assert get(page, Host=host, Origin=f"http://{host}", **WEBSOCKET).status == 101


def test_a_users_own_host_is_answered_by_its_names_and_addresses(monkeypatch):
    """Only the rule, as a test must not listen beyond loopback."""
    from pql_hydra.viewer.server import Guard

    monkeypatch.setattr(socket, "gethostname", lambda: "Rig")
    monkeypatch.setattr(socket, "getfqdn", lambda: "rig.lab.example")
    guard = Guard("robots.example", is_loopback=False)
    for name in ("robots.example", "rig", "rig.lab.example", "192.0.2.1", "localhost"):
        assert guard.admits([f"{name}:8080"], [f"http://{name}:8080"])
        assert not guard.admits([f"{name}:8080"], ["http://other.example:8080"])
    assert not guard.admits(["other.example:8080"], ["http://other.example:8080"])
    assert Guard("rig", is_loopback=True).admits(["rig:8080"], [])  # Debian's 127.0.1.1


def test_sharing_cannot_be_asked_for(page, tunnel, monkeypatch):
    pool, asked = page.server._thread_executor, []
    submit = pool.submit

    def submitted(*arguments):
        asked.append(submit(*arguments))
        return asked[-1]

    monkeypatch.setattr(pool, "submit", submitted)
    page.send("ShareUrlRequest")
    eventually(lambda: asked and asked[0].done())
    tunnel.assert_not_called()


@pytest.mark.parametrize(
    "query", ["websocket=ws://other.example", "darkMode&playback%50ath=data:,"]
)
def test_a_link_cannot_choose_where_the_page_gets_its_scripts(page, query):
    response = get(page, f"/?{query}")
    assert (response.status, response.headers["Location"]) == (302, "/")


def test_the_browser_is_told_to_load_nothing_else_and_to_let_no_site_frame_the_page(page):
    policy = get(page, "/?darkMode").headers.get("Content-Security-Policy", "")
    assert "default-src 'self'" in policy and "frame-ancestors 'none'" in policy


def test_a_viser_that_listens_in_another_way_is_refused(monkeypatch):
    import viser

    from pql_hydra.viewer.server import private_server

    monkeypatch.setattr(viser.ViserServer, "__init__", lambda *_, **__: None)
    monkeypatch.setattr(viser.ViserServer, "stop", stop := mock.Mock())
    with pytest.raises(InputError, match="cannot keep other sites"), private_server("127.0.0.1", 0):
        pass
    stop.assert_called_once()
