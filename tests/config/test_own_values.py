"""A key changes only itself: nothing depends on whether a key was typed."""

import functools
import random

import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import given, settings
from hypothesis import strategies as st
from support.runs import ROOT, config_of

from pql_hydra import InputError
from pql_hydra.cli.overrides import literal
from pql_hydra.config.composer import CFG_DIR, Composer
from pql_hydra.config.resolve import resolve
from pql_hydra.config.yaml_file import read_yaml
from pql_hydra.core.algorithm import AUTO_ACTOR_LR
from pql_hydra.envs.backend import Backend
from pql_hydra.runtime.schedule import COUNTS
from pql_hydra.settings import flatten

TASKS = sorted(path.stem for path in (CFG_DIR / "task").iterdir())
EVERY_ALGO = sorted(path.stem for path in (CFG_DIR / "algo").iterdir())
CONDITIONS = [
    [f"preset={preset}", *budget]
    for preset in ("cpu", "gpu")
    for budget in ([], ["max_steps=20000"])
]


@pytest.fixture(scope="module")
def resolved():
    """Resolves a config as if every simulator were installed."""
    composer = Composer()

    @functools.lru_cache(maxsize=None)
    def values(*keys):
        return dict(
            flatten(resolve(composer.request(composer.overrides(keys)).values).model_dump())
        )

    def subclasses(cls):
        return [cls, *(x for child in cls.__subclasses__() for x in subclasses(child))]

    with pytest.MonkeyPatch.context() as patch:
        for cls in subclasses(Backend):
            for check in {"prepare", "check"} & set(vars(cls)):
                patch.setattr(cls, check, lambda *_, **__: None)
        yield values


def choose(algo, task):
    keys = [f"algo={algo}", f"task={task}"]
    if task in ("gym", "isaacgym", "isaaclab", "mjlab"):
        keys.append("task.id=Some-v0")
    if task in ("Velocity", "Track"):
        keys.append(f"task.kwargs.model={ROOT / 'examples/legged/hexapod.xml'}")
    if task == "Track":
        keys.append("task.kwargs.motion=clip.csv")
    return [*keys, "algo.teacher=run"] if algo == "distill" else keys


def typed(values, keys):
    return [f"{key}={literal(values[key])}" for key in keys]


@pytest.mark.parametrize("algo", EVERY_ALGO)
@pytest.mark.parametrize("task", TASKS)
def test_random_keys_set_to_their_own_values_change_nothing(algo, task, resolved):
    """Each algorithm and each task meets both presets, with and without a budget of steps."""
    condition = CONDITIONS[(EVERY_ALGO.index(algo) + TASKS.index(task)) % len(CONDITIONS)]
    base = [*choose(algo, task), *condition]
    values, draws = resolved(*base), random.Random(f"{algo} {task}")
    keys = draws.sample(sorted(values), len(values) // 3)
    assert resolved(*base, *typed(values, keys)) == values, keys


@settings(max_examples=15)
@given(
    task=st.sampled_from(["gym", "Pendulum"]), condition=st.sampled_from(CONDITIONS), data=st.data()
)
def test_nor_do_they_at_any_size(task, condition, resolved, data):
    """The keys of the schedule, which follow one another, beside one of them that is changed."""
    changes = ["num_envs=8", "num_envs=700", "topology.transitions_per_update=100"]
    changes += ["topology.value_updates_per_tick=5", "topology.policy_updates_per_tick=4"]
    base = [*choose("tqc", task), *condition, data.draw(st.sampled_from(changes))]
    values = resolved(*base)
    schedule = [key for key in values if "_per_" in key or key.startswith("max_")]
    keys = data.draw(st.lists(st.sampled_from(schedule), min_size=1, max_size=3, unique=True))
    assert resolved(*base, *typed(values, keys)) == values


@pytest.mark.parametrize("key", ["transitions_per_update", *COUNTS])
def test_nor_does_one_key_of_a_short_runs_schedule(key, resolved):
    base = [*choose("sac", "gym"), "preset=cpu", "max_steps=200000", "num_envs=4"]
    values = resolved(*base)
    assert resolved(*base, *typed(values, [f"topology.{key}"])) == values


@pytest.mark.parametrize(
    "key",
    [
        "algo.gamma=0.95",
        "algo.top_quantiles_to_drop_per_net=3",
        "algo.lr_decay_updates=500",
        "algo.lr_final_scale=1",
        "algo.alpha=0.2",
    ],
)
def test_another_value_changes_only_its_key(key, resolved):
    usual, changed = resolved("task=Pendulum"), resolved("task=Pendulum", key)
    assert [name for name in usual if usual[name] != changed[name]] == [key.partition("=")[0]]


def test_dropping_every_quantile_is_refused_by_both_names():
    with pytest.raises(InputError, match=r"drop_per_net=9 .* below algo\.num_quantiles=8"):
        config_of("task=Pendulum", "preset=cpu", "algo.top_quantiles_to_drop_per_net=9")


@pytest.mark.parametrize("preset", ["cpu", "gpu"])
def test_the_shipped_search_can_try_the_default_learner(preset, resolved):
    base = "task=Pendulum", f"preset={preset}"
    values, ranges = resolved(*base), read_yaml(CFG_DIR / "hydra/sweeper/search.yaml")["params"]
    for key, text in ranges.items():
        searched = OverridesParser.create().parse_override(f"{key}={text}").value()
        if hasattr(searched, "list"):
            assert values[key] in searched.list
        else:
            tried = AUTO_ACTOR_LR if values[key] == "auto" else [values[key]]
            assert searched.start <= min(tried) and max(tried) <= searched.end
    assert resolved(*base, *typed(values, ranges)) == values


def test_a_short_budget_may_be_given_as_text(resolved):
    base = choose("sac", "gym")
    assert resolved(*base, "max_steps='2e4'") == resolved(*base, "max_steps=20000")
