"""The page of `play`: its controls, and the loop that keeps it in real time."""

from __future__ import annotations

import contextlib
import io
import queue
import socket
import time
from typing import Any, Callable, NoReturn

import viser

from pql_hydra.core.errors import InputError
from pql_hydra.reports.tables import html_table
from pql_hydra.viewer.session import Session
from pql_hydra.viewer.stages import stage_for

FRAME, READOUT, FOLLOW = 1 / 30, 0.2, 1.0  # seconds between two of each
STYLE = "<style>.readings td, .readings th {padding: 0 .7em; text-align: left}</style>"


class Controls:
    """viser calls back on its own threads, so what touches the world waits in `requests`."""

    def __init__(self, gui: Any, session: Session) -> None:
        self.session = session
        self.requests: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self.paused = gui.add_checkbox("Pause", False)
        self._button(gui, "Step", self._single_step)
        self._button(gui, "Reset", session.reset)
        if session.agent is None:
            random = gui.add_checkbox("Random actions", False)
            random.on_update(lambda _: setattr(session, "random_actions", random.value))
        if session.physics is not None:
            speed = gui.add_slider("Push, m/s", 0.1, 3.0, 0.1, 1.0)
            self._button(gui, "Push", lambda: session.push(speed.value))
        if session.takes_commands:
            self._steering(gui)
        self._readout = gui.add_html("")

    def show(self) -> None:
        terms = [[name, f"{value:.3f}"] for name, value in self.session.terms.items()]
        tables = [["Now", ""], *map(list, self.session.readings().items())], [["Terms", ""], *terms]
        body = "".join(map(html_table, tables))
        self._readout.content = f'{STYLE}<div class="readings" style="font-size:.8em">{body}</div>'

    def _button(self, gui: Any, label: str, action: Callable[[], None]) -> None:
        gui.add_button(label).on_click(lambda _: self.requests.put(action))

    def _single_step(self) -> None:
        self.paused.value = True
        self.session.step()

    def _steering(self, gui: Any) -> None:
        largest = self.session.env.spec.facts.get("max_command") or (1.0, 1.0, 1.0)
        steer = gui.add_checkbox("Steer", False, hint="Otherwise the task draws the commands.")
        sliders = [
            gui.add_slider(label, -1.5 * (abs(top) or 1), 1.5 * (abs(top) or 1), 0.05, 0.0)
            for label, top in zip(("Forward, m/s", "Left, m/s", "Turn, rad/s"), largest)
        ]

        def apply(event: Any) -> None:
            if event.target is not steer:
                steer.value = True
            self.session.command = [x.value for x in sliders] if steer.value else None

        for control in (steer, *sliders):
            control.on_update(apply)


def serve(session: Session, label: str, host: str, port: int) -> NoReturn:
    """Until it is interrupted."""
    stage = stage_for(session, label)
    try:
        family, *_, address = socket.getaddrinfo(host, 0)[0]
        socket.create_server(address[:2], family=family).close()
    except (OSError, UnicodeError) as error:
        raise InputError(f"host={host} is not an address of this machine ({error}).") from None
    with contextlib.redirect_stdout(io.StringIO()):  # its own banner
        server = viser.ViserServer(host, port, label="pql_hydra", verbose=False)
    try:
        server.gui.configure_theme(show_logo=False, show_share_button=False)
        server.gui.main_panel.dock_right()
        controls, draw, port = Controls(server.gui, session), stage(server), server.get_port()
        print(f"Showing {label} at http://{f'[{host}]' if ':' in host else host}:{port}")
        print(f"From another machine, first: ssh -L {port}:localhost:{port} THIS_MACHINE")
        print("Ctrl-C ends it.", flush=True)
        _run(controls, [(FRAME, draw), (READOUT, controls.show), (FOLLOW, session.follow)])
    finally:
        with contextlib.redirect_stdout(io.StringIO()):
            server.stop()


def _run(controls: Controls, jobs: list[tuple[float, Callable[[], None]]]) -> NoReturn:
    session, due, next_step = controls.session, [0.0] * len(jobs), time.monotonic()
    while True:
        while not controls.requests.empty():
            controls.requests.get()()
        if not controls.paused.value:
            session.step()
        for index, (period, job) in enumerate(jobs):
            if time.monotonic() >= due[index]:
                due[index] = time.monotonic() + period
                job()
        next_step = max(next_step + session.env.dt, time.monotonic() - 0.1)  # never a long sprint
        time.sleep(max(0.0, next_step - time.monotonic()))
