"""The manual's links, and the keys that docs/migrating.md shows."""

import re

from support.robots import HEXAPOD_FILE
from support.runs import ROOT, config_of, needs, trainer_of

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def anchors_of(page):
    """As GitHub makes them of headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_relative_link_has_its_target():
    broken = []
    for page in PAGES:
        for link in re.findall(r'(?:\]\(|src=")(?!https?:)([^)"]+)', prose_of(page)):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {link}")
    assert not broken


def keys_in_tables(heading):
    """Each KEY=VALUE in the last column of that section of docs/migrating.md."""
    section = prose_of(ROOT / "docs/migrating.md").split(f"\n## {heading}\n")[1].split("\n## ")[0]
    cells = [line.split("|")[-2] for line in section.splitlines() if line.startswith("|")]
    keys = re.findall(r"`([\w.]+=[^` ]+)`", " ".join(cells))
    assert keys
    return keys


def test_the_keys_beside_rsl_rls_compose():
    keys = [key for key in keys_in_tables("Commands") if not key.endswith("=RUN")]
    keys.remove("logger=tensorboard")  # which needs an extra, and has no project
    config = config_of("task=Pendulum", "algo=ppo", *keys, *keys_in_tables("PPO"))
    assert config.num_envs == 4096 and config.algo["horizon"] == 24


@needs("mujoco")
def test_the_keys_beside_legged_gyms_build_a_task():
    keys = keys_in_tables("The robot") + keys_in_tables("The task")
    keys = [f"task.kwargs.{key}" for key in (f"model={HEXAPOD_FILE}", *keys)]
    assert set(trainer_of("task=Velocity", *keys).spec.action_high) == {4}
