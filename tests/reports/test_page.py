"""report.html in a real browser."""

import io
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.runs import needs
from support.studies import write_run

from pql_hydra import report

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


@needs("playwright", "matplotlib", "scipy")
@pytest.mark.skipif(not CHROMIUM, reason="needs chromium")
def test_the_first_screen_ranks_the_groups_and_shows_each_even_with_one_evaluation():
    from PIL import Image
    from playwright.sync_api import sync_playwright

    for seed in (0, 1):  # PPO's runs have one evaluation each, and at different times
        write_run(f"a{seed}", [-1160 - 50 * seed], seed, {"name": "ppo"}, pace=0.2 + seed / 10)
        write_run(f"b{seed}", [-1300, -600 + 90 * seed, -200 + seed], seed, {"name": "sac"})
    report.main(["sweep"])
    with sync_playwright() as driver:
        flags = ["--host-resolver-rules=MAP * ~NOTFOUND"]
        browser = driver.chromium.launch(executable_path=CHROMIUM, args=flags)
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        page.goto(Path("sweep/report.html").resolve().as_uri())
        screen = np.asarray(Image.open(io.BytesIO(page.screenshot())).convert("RGB")).astype(int)
        boxes = [picture.bounding_box() for picture in page.locator("img").all()]
        ranking = page.locator("table").first.locator("td:first-child").all_inner_texts()
        runs = page.locator("details tr").all_inner_texts()
        text = page.locator("body").inner_text()
        width = page.evaluate("document.documentElement.scrollWidth")

    assert len(boxes) == 2 and width <= 1280
    for box in boxes:
        left, top = int(box["x"]), int(box["y"])
        axes = screen[top : top + int(0.75 * box["height"]), left : left + int(box["width"])]
        for colour in ([31, 119, 180], [255, 127, 14]):  # at full strength, above the legend
            assert (np.abs(axes - colour).max(2) < 20).sum() > 50
        assert top + box["height"] < 800
    assert ranking == ["algo=sac", "algo=ppo"]
    assert [row.split("\t")[1] for row in runs] == ["Algorithm", "sac", "sac", "ppo", "ppo"]
    assert "Too few seeds to tell" in text and "The threshold is" in text
