"""`algo.hindsight`, against a plain loop over whole episodes."""

from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.fake_cuda import FakeCuda
from support.goal_toys import EFFORT
from support.runs import (
    ALGOS,
    differing,
    latest,
    needs,
    resume,
    train,
    trained_weights,
    trainer_of,
)

from pql_hydra import InputError
from pql_hydra.buffers.episode_ring import EpisodeRing
from pql_hydra.buffers.ring import pack
from pql_hydra.core.parts import VALUE

LINE = ["task.target=support.goal_toys:Line", "algo.hindsight=0.5"]
GAMMA = 0.5  # so that every sum is exact


def gym(name):
    return ["task=gym", f"task.id=support.gym_toys:{name}-v0", "algo.hindsight=0.5"]


def watched(trainer):
    """Each environment's episodes as they are played: lists of (obs, action, next_obs)."""
    episodes, env = [[[]] for _ in range(trainer.env.num_envs)], trainer.engine.actor.env
    step, actor = env.step, trainer.engine.actor

    def watch(command):
        result = step(command)
        for index, own in enumerate(episodes):
            if result.valid[index]:
                columns = actor.obs, actor.action, result.next_obs
                own[-1].append([column[index].tolist() for column in columns])
            if result.starts_episode()[index]:
                own.append([])
        return result

    env.step = watch
    return episodes


def plain_rows(episodes, spec, n_step, kept, goals_end):
    """Every row that may be drawn: each of an environment's `kept` newest steps, with each goal
    that it or a later step of its episode has reached."""
    slots, rows = spec.layout.slots(), set()
    (place,) = [x.columns.start for x in slots if x.term.name == "achieved_goal" and not x.age]
    aims = [x.columns.start for x in slots if x.term.name == "desired_goal"]
    for own in episodes:
        steps = [episode[first:] for episode in own for first in range(len(episode))]
        for rest in steps[-kept:]:
            for goal in {next_obs[place] for _, _, next_obs in rest}:
                reward, discount = 0.0, 1.0
                for obs, _, next_obs in rest[:n_step]:
                    reached, fell = next_obs[place] == goal, next_obs[place] >= 3
                    really_ended = fell or next_obs[place] == obs[aims[-1]]
                    reward += discount * (reached - EFFORT)
                    discount *= 0 if fell or (reached and (goals_end or really_ended)) else GAMMA
                first, last = (
                    [goal if column in aims else x for column, x in enumerate(obs)]
                    for obs in (rest[0][0], rest[:n_step][-1][2])
                )
                rows.add((*first, *rest[0][1], reward, discount, *last))
    return rows


def relabelled_rows(trainer, draws):
    batches, generator = trainer.engine.batches[VALUE], torch.Generator().manual_seed(0)
    (share,), rows = batches.shares, set()
    for _ in range(draws):
        share.sample(generator)
        rows.update(map(tuple, pack(batches.unpack())[-share.count :].tolist()))
    return rows


def compare(keys, n_step, kept, ticks, goals_end=True):
    keys = [*keys, f"algo.n_step={n_step}", f"topology.replay_capacity={3 * kept}", "num_envs=3"]
    keys += [f"algo.gamma={GAMMA}", "algo.horizon_growth_updates=null", "algo.replay_recency=1"]
    keys += ["algo.batch_size=2000", "algo.warmup_steps=1e6", "topology.actor_steps_per_tick=2"]
    trainer = trainer_of(*keys, "eval.episodes=0")
    episodes = watched(trainer)
    trained_weights(trainer, ticks)
    expected = plain_rows(episodes, trainer.spec, n_step, kept, goals_end)
    assert relabelled_rows(trainer, 8) == expected


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 99), st.integers(1, 4), st.integers(4, 12), st.integers(1, 14), st.booleans())
def test_relabelled_rows_are_those_of_a_plain_loop(seed, n_step, kept, ticks, history):
    """Over falls, goals, time-outs, episodes still running, and those partly overwritten."""
    compare([*LINE, f"seed={seed}", f"task.history={1 + history}"], n_step, kept, ticks)


@needs("gymnasium")
@pytest.mark.parametrize("autoreset", ["same_step", "next_step"])
@pytest.mark.parametrize(("name", "goals_end"), [("GymLine", False), ("GymLineOneAtATime", True)])
def test_so_are_those_of_gymnasium(name, goals_end, autoreset):
    compare([*gym(name), f"task.autoreset={autoreset}"], 3, 15, 14, goals_end)


def test_a_later_step_is_a_uniform_draw():
    ring, everywhere = EpisodeRing(9, 1, 1, torch.device("cpu")), torch.ones(4, 1, dtype=torch.bool)
    ring.add(torch.arange(4.0)[:, None, None], everywhere, torch.arange(4)[:, None] == 0)
    stretch, _, later = ring.sample(40_000, 1, torch.Generator().manual_seed(0))
    shares = later[stretch[0] == 1].long().bincount() / (stretch[0] == 1).sum()
    assert shares.tolist() == pytest.approx([0, 1 / 3, 1 / 3, 1 / 3], abs=0.02)


@pytest.mark.parametrize("algo", ALGOS)
def test_a_resume_is_exact_and_threads_change_nothing(algo):
    keys = [*LINE, f"algo={algo}", "checkpoint.replay=true"]
    whole = latest(train("whole", *keys, "topology=serial"))["agent"]
    halves = resume(train("halves", *keys, "max_steps=88"), "max_steps=160")
    assert not differing(whole, latest(halves)["agent"])


@needs("gymnasium")
def test_episodes_that_a_resume_restarts_are_not_joined_to_the_stored_ones():
    keys = [*gym("GymLine"), "checkpoint.replay=true", "topology.replay_capacity=800"]
    ring = latest(resume(train("run", *keys, "max_steps=80"), "max_steps=160"))["engine"]
    slots = ring["episode_ring"]["episode_slot"]
    assert (slots[:, 10] == slots[:, 9] + 1).all() and (slots[:, 11] == slots[:, 10]).any()


def test_it_is_captured_with_the_update(monkeypatch):
    """On the fake CUDA."""
    cuda = FakeCuda().stand_in(monkeypatch)
    keys = [*LINE, "algo.warmup_steps=8", "algo.n_step=2", "algo.optimizer=adam"]
    trainer, plain = trainer_of(*keys), trainer_of(*keys, "cuda_graphs=false")
    with cuda:
        expected, found = trained_weights(plain, 7), trained_weights(trainer, 7)
    assert len(cuda.graphs) == 3 and not cuda.races and not differing(found, expected)


def test_it_is_part_of_the_one_compiled_update(graphs, caplog):
    keys = [*LINE, "algo.optimizer=adam", "mixed_precision=false"]
    found = trained_weights(trainer_of(*keys, "compile=true"), 8)
    assert graphs and "Compiling failed" not in caplog.text
    torch.testing.assert_close(found, trained_weights(trainer_of(*keys), 8), atol=1e-3, rtol=1e-3)


def test_a_goal_that_was_never_reached_does_not_blow_up_the_reward_scale():
    trainer = trainer_of(*LINE)
    trainer.env.task.step = lambda action: (0 * action[:, 0], action[:, 0] > 2, {})
    trained_weights(trainer, 3)
    assert 0.1 < trainer.engine.reward_scale.factor < 0.5


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (["algo.hindsight=0.5"], "needs the observations achieved_goal.*has obs"),
        ([*LINE, "task.target=support.goal_toys:Unscored"], r"Unscored\.goal_outcome\(achieved"),
        ([*LINE, "task.target=support.goal_toys:Peeking"], "any number of goals"),
        ([*LINE, "algo=ppo"], "algo=ppo has no hindsight"),
        ([*LINE, "algo.demos=a.npz", "algo.demo_share=0.6"], "sum must be at most 1"),
    ],
)
def test_what_cannot_be_relabelled_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        train("run", *keys)
    assert not Path("run").exists()
