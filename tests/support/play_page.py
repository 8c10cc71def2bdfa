"""`play`'s server on a thread of this process, and a client in place of the browser.

The client sends what viser's page sends. It shows nothing about how the page looks.
"""

import contextlib
import html
import re
import threading
import time
from unittest import mock

CAMERA = {
    "wxyz": (1.0, 0.0, 0.0, 0.0),
    "position": (0.0, 0.0, 1.0),
    "look_at": (0.0, 0.0, 0.0),
    "up_direction": (0.0, 1.0, 0.0),
    "fov": 1.0,
    "near": 0.1,
    "far": 10.0,
    "image_height": 8,
    "image_width": 8,
}


def eventually(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Page:
    def __init__(self, server, session):
        self.server, self.port, self.session = server, server.get_port(), session
        self.socket = None

    def connect(self, origin):
        import viser
        from websockets.sync.client import connect

        return connect(
            f"ws://127.0.0.1:{self.port}",
            origin=origin,
            subprotocols=[f"viser-v{viser.__version__}"],
            proxy=None,
            max_size=None,
            max_queue=None,
        )

    def send(self, kind, **fields):
        import msgspec

        self.socket.send(msgspec.msgpack.encode({"type": kind, **fields}))

    def control(self, label):
        handles = list(self.server.gui._gui_input_handle_from_uuid.values())
        return next((x for x in handles if x.label == label), None)

    def set(self, label, value=True):
        self.send("GuiUpdateMessage", uuid=self.control(label)._impl.uuid, updates={"value": value})

    def html(self):
        def under(container):
            for child in list(getattr(container, "_children", {}).values()):
                yield getattr(child, "content", "")

        containers = list(self.server.gui._container_handle_from_uuid.values())
        return "".join(text for container in containers for text in under(container))

    def tables(self):
        """{heading: {name: its values}}"""
        found = {}
        for table in re.findall("<table.*?</table>", self.html()):
            head, *rows = (
                [html.unescape(cell) for cell in re.findall("<t[dh]>(.*?)</t[dh]>", row)]
                for row in re.findall("<tr>.*?</tr>", table)
            )
            found[head[0]] = {name: " ".join(values) for name, *values in rows}
        return found

    def reading(self, name):
        return next((x[name] for x in self.tables().values() if name in x), None)

    def pause(self):
        """Returns at step 0 of an episode."""
        self.set("Pause")
        eventually(lambda: self.control("Pause").value)
        seed = self.session.seed
        self.set("Reset")
        eventually(lambda: self.session.seed != seed and self.reading("step") == "0")


@contextlib.contextmanager
def page_of(session, label="Task"):
    import viser

    from pql_hydra.viewer import browser

    servers, leave, make = [], threading.Event(), viser.ViserServer.__init__

    def made(server, *arguments, **options):
        make(server, *arguments, **options)
        servers.append(server)

    def follow():
        if leave.is_set():
            raise KeyboardInterrupt

    def serve():
        with contextlib.suppress(KeyboardInterrupt):
            browser.serve(session, label, "127.0.0.1", 0)

    session.follow, thread = follow, threading.Thread(target=serve, daemon=True)
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(viser.ViserServer, "__init__", made))
        stack.enter_context(mock.patch.object(browser, "FOLLOW", 0.02))
        thread.start()
        stack.callback(thread.join)
        stack.callback(leave.set)
        eventually(lambda: servers or not thread.is_alive())
        page = Page(servers[0], session)
        eventually(lambda: page.reading("step") or not thread.is_alive())
        page.socket = stack.enter_context(page.connect(f"http://127.0.0.1:{page.port}"))
        page.send("ViewerCameraMessage", **CAMERA)
        eventually(page.server.get_clients)
        yield page
