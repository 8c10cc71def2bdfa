import pytest
import torch
from support.runs import needs
from support.toys import toy

from pql_hydra import make_env

GYM = ["task.id=Pendulum-v1", "task.kwargs.max_episode_steps=4"]


@pytest.mark.parametrize(
    ("task", "keys"),
    [
        ("Pendulum", toy("Counter")),
        ("Pendulum", toy("Counter", "task.kwargs.explode_at=2")),
        ("Pendulum", toy("Offset")),
        pytest.param("gym", GYM, marks=needs("gymnasium")),
        pytest.param("gym", [*GYM, "task.autoreset=next_step"], marks=needs("gymnasium")),
    ],
)
def test_a_history_equals_lists_kept_by_hand_and_never_crosses_a_reset(task, keys):
    plain, env = (
        make_env(task, 4, overrides=["preset=cpu", *keys, f"task.history={count}"])
        for count in (1, 3)
    )
    width, ends = plain.spec.obs_dim, 0
    assert (env.spec.obs_dim, env.spec.privileged_dim) == (3 * width, plain.spec.privileged_dim)

    def row(frames):
        return torch.cat([*(frame[:width] for frame in frames[-3:]), frames[-1][width:]])

    episodes = [[obs] * 3 for obs in plain.reset(1)]
    assert torch.equal(env.reset(1), torch.stack([row(frames) for frames in episodes]))
    action = torch.tensor([plain.spec.action_high] * 4)
    for _ in range(15):
        bare, step = plain.step(action), env.step(action)
        for world, frames in enumerate(episodes):
            if bare.valid[world]:
                assert torch.equal(step.next_obs[world], row([*frames, bare.next_obs[world]]))
            frames.append(bare.obs[world])
            if bare.terminated[world] or bare.truncated[world] or not bare.valid[world]:
                frames[:], ends = [bare.obs[world]] * 3, ends + 1
            assert torch.equal(step.obs[world], row(frames))
    assert ends >= 8
