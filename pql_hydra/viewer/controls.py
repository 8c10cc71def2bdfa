"""The buttons and sliders of `play`."""

from __future__ import annotations

import math
import queue
from typing import Any, Callable

from pql_hydra.viewer.session import Session

COMMANDS = ("Forward, m/s", "Left, m/s", "Turn, rad/s")
NOTCHES = 20  # of a command's slider, on each side of 0
MAX_PUSH = 3.0


class Controls:
    """viser calls back on its own threads, so what touches the environment waits in `requests`."""

    def __init__(self, gui: Any, session: Session) -> None:
        self.gui, self.session = gui, session
        self.requests: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self.paused = gui.add_checkbox("Pause", False)
        self.paused.on_update(self._later(lambda: None))  # which wakes the loop
        gui.add_button("Step").on_click(self._later(self._single_step))
        gui.add_button("Reset").on_click(self._later(session.reset))
        if session.physics is not None:
            self._add_push()
        if session.agent is None:
            random = gui.add_checkbox("Random actions", False)
            random.on_update(lambda _: setattr(session, "random_actions", random.value))
        if session.takes_commands:
            self._add_steering()

    def _later(self, action: Callable[[], Any]) -> Callable[[Any], None]:
        return lambda _: self.requests.put(action)

    def _single_step(self) -> None:
        self.paused.value = True
        self.session.step()

    def _add_push(self) -> None:
        unit = "m/s" if self.session.has_free_body else "rad/s"
        speed = self.gui.add_slider(f"Push, {unit}", 0.0, MAX_PUSH, 0.1, 1.0)
        speed.on_update(self._later(lambda: _clamp(speed)))
        self.gui.add_button("Push").on_click(self._later(lambda: self.session.push(_clamp(speed))))

    def _add_steering(self) -> None:
        steer = self.gui.add_checkbox("Steer", False, hint="Otherwise the task draws the commands.")
        sliders = [
            self._add_command(label, *ends)
            for label, ends in zip(COMMANDS, self.session.command_ranges)
        ]

        def apply() -> None:
            command = [0.0 if slider is None else _clamp(slider) for slider in sliders]
            self.session.steer(command if steer.value else None)

        def take_over(event: Any) -> None:
            if event.client is not None:  # a person moved it, not `_clamp`
                steer.value = True
                self.requests.put(apply)

        steer.on_update(self._later(apply))
        for slider in filter(None, sliders):
            slider.on_update(take_over)

    def _add_command(self, label: str, low: float, high: float) -> Any:
        """None for a command that the task never gives. Zero is always in range, for standing."""
        if not (limit := float(f"{max(-low, high):.3g}")):
            return None
        notch = float(f"{limit / NOTCHES:.6g}")
        # Notches count from the left end, and must meet 0.
        low, high = (round(x / notch) * limit / NOTCHES for x in (min(low, 0), max(high, 0)))
        return self.gui.add_slider(label, round(low, 9), round(high, 9), notch, 0.0)


def _clamp(slider: Any) -> float:
    """Bring a slider's value into its range, and return it. viser takes any that is typed."""
    typed = slider.value
    value = 0.0 if math.isnan(typed) else min(max(typed, slider.min), slider.max)
    if value != typed:
        slider.value = value
    return value
