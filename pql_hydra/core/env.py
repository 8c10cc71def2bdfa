"""All that the runtime knows about a simulator. Importing this imports no torch."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Callable, Collection, NamedTuple, Sequence

from pql_hydra.core.spec import EnvSpec

if TYPE_CHECKING:
    from torch import Generator, Tensor

CLOSE_SECONDS = 5.0  # the wait for a simulator that may have failed or hung
STEPS_WITH_NO_LIMIT = 1000  # taken for an episode's length, where there is no time limit
SUCCESS_TERMS = ("success", "is_success")  # the terms that an exploded episode is known to fail


class Step(NamedTuple):
    """One step of N environments. The tensors are the caller's to keep, and all are finite."""

    obs: Tensor  # [N, critic_dim] what the policy acts on next: step 0 after a reset
    next_obs: Tensor  # [N, critic_dim] where the action led: step T at an episode's end
    reward: Tensor  # [N] unscaled
    terminated: Tensor  # [N] bool: nothing follows, so do not bootstrap
    truncated: Tensor  # [N] bool: a time-out, so bootstrap from next_obs
    valid: Tensor  # [N] bool: False for a reset step or an explosion, which are no transitions
    bad: Tensor  # [N] bool: the environment exploded, and its episode is abandoned
    info: dict[str, Tensor]  # [N] each: reward terms or success flags, for the logs

    def starts_episode(self) -> Tensor:
        """[N] bool: where `obs` follows from no earlier observation of its episode. A simulator
        that resets late starts its episode in the step that is not valid."""
        return self.terminated | self.truncated | ~self.valid

    def map(self, function: Callable[[Any], Any]) -> Step:
        """This step with `function` applied to every tensor."""
        values: list[Any] = [function(value) for value in self[:-1]]
        values.append({name: function(value) for name, value in self.info.items()})
        return Step(*values)


def reported_name(name: str) -> str:
    """The entry of `Step.info`, if there is one, that is 1 where the term `name` has a value in
    this step, and 0 where it has none."""
    return f"{name}/reported"


def term_names(names: Collection[str]) -> list[str]:
    """The keys of a `Step.info` that are terms."""
    masks = {reported_name(name) for name in names}
    return [name for name in names if name not in masks]


class Env:
    """N environments that reset themselves. Only a valid step is `terminated` or `truncated`."""

    spec: EnvSpec
    num_envs: int
    device: Any = "cpu"  # of its tensors
    #: The time limit, if there is one that `reset(stagger=True)` staggers episodes over.
    max_episode_steps: int | None = None
    dt = 1 / 30  # seconds in a step, for video
    compile_seconds = 0.0  # spent on its own kernels, while it was built
    #: Whether a time-out's last observation is lost. Such a step is truncated, and not valid.
    drops_time_outs = False
    guards_itself = False  # then nothing checks or copies what it takes and gives
    capturable_with: Sequence[Generator] = ()  # what `step` draws from, if it may be captured

    def reset(self, seed: int, stagger: bool = False) -> Tensor:
        """Start every environment anew. With `stagger`, first episodes may time out early, so that
        replay holds every phase of an episode at once."""
        raise NotImplementedError

    def step(self, action: Tensor) -> Step:
        """Apply `action`, [N, action_dim] in the task's own units."""
        raise NotImplementedError

    def render(self) -> Any:
        """Environment 0 as a [height, width, 3] array of bytes, if the backend draws."""
        raise NotImplementedError

    def compile(self, compiler: Callable[..., Any]) -> None:
        """Replace methods that use only torch with `compiler(method)`."""

    def check(self) -> None:
        """Raise TrainingError for a fault that `step` could not look for without waiting."""

    def set_run_steps(self, steps: int) -> None:
        """Evaluation calls this before its reset, with the run's count of transitions, for rewards
        that change over a run. A curriculum's level must not follow it."""

    def explosion_cause(self) -> str | None:
        """What tripped the latest explosion, as in "qvel[7] of joint knee was nan", if that is
        known. May wait for the device."""
        return None

    def flag_terms(self) -> set[str]:
        """The terms of `Step.info` that are true or false, as far as the steps so far show."""
        return set()

    def state_dict(self) -> dict[str, Any] | None:
        """Everything needed to go on exactly, or None if the simulator cannot tell."""
        return None

    def load_state_dict(self, state: dict[str, Any]) -> None:
        raise NotImplementedError

    def lasting_state(self) -> dict[str, Any]:
        """What outlives an episode, such as a curriculum's levels. Every checkpoint holds it."""
        return {}

    def load_lasting_state(self, state: dict[str, Any], steps: int) -> None:
        """Called on a resume, before `reset`. `steps` counts the run's transitions, or this
        process's share of them."""

    def close(self) -> None:
        pass


def zero_where(mask: Tensor, value: Tensor) -> Tensor:
    """`value` with the rows in `mask` zeroed. Multiplying by a mask would keep NaN."""
    return value.masked_fill(mask.reshape(-1, *[1] * (value.dim() - 1)), 0)
