"""`play`, in a real headless browser, and its session without one."""

import contextlib
import io
import os
import re
import shutil
import signal
import time

import numpy as np
import psutil
import pytest
import torch
from support.play_page import eventually
from support.robots import HEXAPOD, HEXAPOD_FILE, WALKER
from support.runs import finish, needs, resume, start, train
from support.toys import toy

from pql_hydra import InputError, make_env, play
from pql_hydra.runs.loading import read_agent, saved_backend

pytestmark = needs("mjviser")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = ["--enable-unsafe-swiftshader", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
# With no GPU, drawing every frame takes all the cores. So the page runs 10 frames a second, and
# WebGL draws only those that `drawFrame` asks for. What it drew last stays on the canvas.
DRAW_ON_REQUEST = """
let drawing = false;
const gl = WebGL2RenderingContext.prototype;
for (const name of Object.keys(gl).filter((x) => /^(draw(Arrays|Elements)|clear$|blit)/.test(x))) {
  const call = gl[name];
  gl[name] = function (...values) { if (drawing) call.apply(this, values); };
}
const waiting = new Map(), request = requestAnimationFrame;
let count = 0, onDrawn = null;
window.requestAnimationFrame = (callback) => { waiting.set(++count, callback); return count; };
window.cancelAnimationFrame = (number) => waiting.delete(number);
window.drawFrame = () => new Promise((resolve) => { onDrawn = resolve; });
function frame(time) {
  const callbacks = [...waiting.values()];
  waiting.clear();
  setTimeout(() => request(frame), 100);
  drawing = onDrawn !== null;
  callbacks.forEach((callback) => callback(time));
  onDrawn?.();
  drawing = false;
  onDrawn = null;
}
request(frame);
"""


@contextlib.contextmanager
def playing(*arguments):
    process = start("play", *arguments)
    try:
        found = re.search(r"http://\S+", process.stdout.readline())
        assert found, process.communicate()
        listening = [
            x for x in psutil.Process(process.pid).net_connections() if x.status == "LISTEN"
        ]
        assert {x.laddr.ip for x in listening} == {"127.0.0.1"}
        yield found[0]
        process.send_signal(signal.SIGINT)
        finish(process, 130)
    finally:
        process.kill()


@needs("playwright")
@pytest.mark.skipif(not CHROMIUM, reason="needs chromium")
def test_the_robot_is_drawn_and_walks_where_it_is_told_until_it_is_paused():
    from PIL import Image
    from playwright.sync_api import sync_playwright

    def reading(name):
        cells = page.locator(f".readings tr:has(td:text-is('{name}')) td + td")
        cells.first.wait_for()
        return " ".join(cells.all_inner_texts())

    def position():
        return np.array(reading("position, m").split(), float)

    def picture(name):
        page.evaluate("drawFrame()")
        image = page.screenshot(
            path=f"{name}.png", clip={"x": 260, "y": 200, "width": 250, "height": 250}
        )
        return np.asarray(Image.open(io.BytesIO(image)).convert("RGB")).astype(int)

    def control(label, kind):
        return page.get_by_text(label).first.locator(f"xpath=following::input[@type='{kind}'][1]")

    def walk(speed):
        control("Forward, m/s", "text").fill(str(speed))
        control("Forward, m/s", "text").press("Enter")
        eventually(lambda: reading("command") == f"{speed:.2f} 0.00 0.00")
        begin = position()
        eventually(lambda: np.linalg.norm(position() - begin) > 1)
        # In the robot's own frame, as its heading drifts while the browser is busy.
        eventually(lambda: float(reading("velocity").split()[0]) / speed > 0.6)

    keys = [f"checkpoint={WALKER}", f"task.kwargs.model={HEXAPOD_FILE}", "task.randomize=false"]
    with playing(*keys) as address, sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=CHROMIUM, args=FLAGS)
        page = browser.new_page(viewport={"width": 840, "height": 500})
        page.set_default_timeout(30_000)
        page.add_init_script(DRAW_ON_REQUEST)
        requested, refused = [], []
        page.on("request", lambda request: requested.append(request.url))
        page.on("console", lambda x: "Content Security" in x.text and refused.append(x.text))
        page.goto(f"{address}?fixedDpr=0.3")  # as there is no GPU to draw with
        assert float(reading("track_velocity")) > 0
        assert page.title() == "Velocity · hexapod_student.pt · pql_hydra"
        eventually(
            lambda: (np.ptp(picture("drawn"), axis=2) > 60).mean() > 0.003
        )  # the ground is grey
        walk(0.7)
        moving = picture("forward")
        walk(-0.7)
        assert (picture("backward") != moving).any(2).mean() > 0.01

        def is_still():
            before = picture("paused"), reading("step")
            time.sleep(0.7)
            return (picture("paused") == before[0]).all() and reading("step") == before[1]

        control("Pause", "checkbox").check()
        eventually(is_still)
        control("Forward, m/s", "text").fill("91")
        eventually(lambda: reading("command") == "1.00 0.00 0.00")
        step = int(reading("step"))
        page.get_by_role("button", name="Step", exact=True).click()
        eventually(lambda: int(reading("step")) == (step + 1) % 1000)
        page.set_viewport_size({"width": 1280, "height": 800})
        for text in ("Pause", "Push", "Last episode", "actual velocity", "collision", "fell"):
            box = page.get_by_text(text).last.bounding_box()
            assert 0 <= box["y"] <= 800 - box["height"], text
        page.get_by_role("button", name="Reset", exact=True).click()
        eventually(lambda: reading("step") == "0" and not position().any())
        assert requested and all(url.startswith((address, "data:", "blob:")) for url in requested)
        assert not refused  # so it does not even try
        browser.close()


def test_a_session_follows_a_run_and_keeps_its_weights_over_a_bad_file():
    from pql_hydra.viewer.session import Session

    file = train("run", "max_steps=80") / "checkpoints/latest.pt"
    session = Session(make_env("Pendulum", 1), file, 0, saved_backend(read_agent(file), file))
    before = session.agent(session.obs)
    resume("run", "max_steps=160")  # and a refill of 32
    session.follow()
    assert session.policy == "after 192 steps" and not torch.equal(
        session.agent(session.obs), before
    )
    file.with_name("bad").write_bytes(b"PK")
    os.replace(file.with_name("bad"), file)
    session.follow()
    session.step()
    assert (session.policy, session.steps) == ("after 192 steps", 1)


def test_a_push_moves_an_untrained_robot():
    from pql_hydra.viewer.session import Session

    session = Session(make_env("Ant", 1, overrides=["device=cpu"]), None, 0)
    session.push(2.0)
    session.step()
    assert session.physics.qvel[0, :2].norm() == pytest.approx(2, abs=0.3)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (["task=Pendulum", *toy("Counter")], "cannot be drawn"),
        ([], "checkpoint=RUN, or task=NAME"),
        (["task=Pendulum", "port=80000"], "port"),
        (["task=Velocity", *HEXAPOD, "task.action_low=-2", "task.action_high=2"], "action_"),
    ],
)
def test_what_cannot_be_shown_gets_a_message(keys, message):
    with pytest.raises(InputError, match=message):
        play.main(keys)
