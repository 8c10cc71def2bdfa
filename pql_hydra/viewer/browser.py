"""The page of `play`: its layout, and the loop that serves it."""

from __future__ import annotations

import contextlib
import queue
import time
from typing import Callable, NoReturn

from pql_hydra.viewer.controls import Controls
from pql_hydra.viewer.pacing import Pacer
from pql_hydra.viewer.readouts import STYLE, legend_html, status_html, terms_html
from pql_hydra.viewer.server import PrivateServer, private_server
from pql_hydra.viewer.session import Session
from pql_hydra.viewer.stages import Stage, stage_for

READOUT, FOLLOW = 0.2, 1.0  # seconds between two readouts, and two looks at the checkpoint
TERMS_WIDTH = 250  # pixels


class Page:
    """The controls come first in their panel, and the terms have their own, so that no list
    pushes a control out of view."""

    def __init__(
        self,
        server: PrivateServer,
        session: Session,
        label: str,
        make_stage: Callable[[PrivateServer], Stage],
    ) -> None:
        self.session, self.label, gui = session, label, server.gui
        server.set_title(" · ".join(filter(None, [label, session.run_name, "pql_hydra"])))
        gui.configure_theme(show_logo=False, show_share_button=False)
        gui.set_panel_label(label)
        gui.main_panel.dock_right()
        self.controls = Controls(gui, session)
        self._status = gui.add_html("")
        stage = make_stage(server)
        gui.add_html(STYLE + legend_html(stage.legend))
        panel = gui.add_panel()
        with panel.add_tab("Terms"):
            self._terms = gui.add_html("")
        panel.dock_left()
        panel.set_width(TERMS_WIDTH)
        self._pacer = Pacer(session.env.dt, session.step, stage.draw)
        self._next_readout = self._next_follow = 0.0

    def update(self) -> float:
        """Do what is due, and return the seconds until more is."""
        while not self.controls.requests.empty():
            self._carry_out(self.controls.requests.get())
        if time.monotonic() >= self._next_follow:
            self.session.follow()
            self._next_follow = time.monotonic() + FOLLOW
        paused = self.controls.paused.value
        seconds = self._pacer.advance(paused)
        if paused or time.monotonic() >= self._next_readout:  # viser sends only what has changed
            self._status.content = status_html(self.session, self.label)
            self._terms.content = terms_html(self.session)
            self._next_readout = time.monotonic() + READOUT
        return min(seconds, FOLLOW)

    def run(self) -> NoReturn:
        while True:
            seconds = self.update()
            with contextlib.suppress(queue.Empty):
                self._carry_out(self.controls.requests.get(timeout=seconds))

    def _carry_out(self, request: Callable[[], None]) -> None:
        request()
        self._pacer.changed = True


def serve(session: Session, label: str, host: str, port: int) -> NoReturn:
    """Until it is interrupted."""
    make_stage = stage_for(session, label)
    with private_server(host, port) as server:
        page, port = Page(server, session, label, make_stage), server.get_port()
        print(f"Showing {label} at http://{f'[{host}]' if ':' in host else host}:{port}")
        print(f"From another machine, first: ssh -L {port}:localhost:{port} THIS_MACHINE")
        print("Ctrl-C ends it.", flush=True)
        page.run()
