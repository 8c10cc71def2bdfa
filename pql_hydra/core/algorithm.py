"""The Algorithm layer: losses, optimisers and targets."""

from __future__ import annotations

import copy
import inspect
import math
from typing import (
    TYPE_CHECKING,
    Any,
    Callable,
    ClassVar,
    Dict,
    List,
    Literal,
    Mapping,
    NamedTuple,
    NoReturn,
    Optional,
    Sequence,
    Tuple,
    Union,
)

import torch
from pydantic import model_validator
from torch import Tensor, nn
from typing_extensions import Annotated, Self

from pql_hydra.core.batch import Batch
from pql_hydra.core.model import Model, track
from pql_hydra.core.parts import ACTOR_CRITIC, POLICY, VALUE, Part
from pql_hydra.core.spec import EnvSpec
from pql_hydra.errors import InputError
from pql_hydra.optimizers.adam import Adam
from pql_hydra.optimizers.soap import Soap
from pql_hydra.settings import Settings, Widths, one_of, real, whole_number

if TYPE_CHECKING:
    from pql_hydra.observations.normalizer import Normalizer

Metrics = Dict[str, Tensor]
Loss = Tuple[Tensor, Metrics]
Shapes = List[Tuple[int, ...]]
#: Takes all of a step's gradients, before any clipping, and gives those to step with.
Reducer = Callable[[Sequence[Tensor]], Sequence[Tensor]]
MAX_BATCH_SIZE = 2**20
REFRESH_EVERY = 32  # value updates between refreshes of the optimisers
RAMP_UPDATES = 500
AUTO_ACTOR_LR = 1e-3, 2e-3  # from eight actions on, and up to two
# `average_tau=auto` averages the policy over this share of its updates so far, up to so many.
AVERAGED_SHARE, MOST_AVERAGED_UPDATES = 0.1, 1000
VALUE_STATE_IS_REMOVED = (
    "value_state is removed. List each attribute that you add, and that value steps write, in "
    'parts: parts = {"my_attribute": Part("value_learner", ("policy_learner",))}.'
)


class SharedSettings(Settings):
    """The `algo.*` keys that every algorithm has. The defaults serve direct use of the
    Algorithm layer; a managed run takes its values from `cfg/`."""

    name: str = ""
    target: Optional[str] = None
    optimizer: Annotated[str, one_of("adam", "soap")] = "adam"
    actor_lr: Annotated[Union[float, Literal["auto"]], real(0, above=True, also=("auto",))] = 3e-4
    lr_halving_updates: Annotated[Optional[int], whole_number(1, 10**12, also=(None,))] = None
    lr_decay_updates: Annotated[
        Union[int, Literal["auto"]], whole_number(1, 10**12, also=("auto",))
    ] = 1
    lr_final_scale: Annotated[float, real(0, 1)] = 1.0
    weight_decay: Annotated[float, real(0, 10)] = 0.0
    max_grad_norm: Annotated[Optional[float], real(0, above=True, also=(None,))] = None
    average_tau: Annotated[
        Union[float, Literal["auto"]], real(0, 1, above=True, also=("auto",))
    ] = 1.0
    body: Annotated[str, one_of("mlp", "residual", or_class=True)] = "mlp"
    actor_hidden: Widths = [256, 256]
    activation: Annotated[str, one_of("relu", "elu", "silu")] = "relu"
    quiet_start: bool = False
    normalize_obs: bool = True
    symmetry: Literal["auto", True, False] = False

    def for_task(self, spec: EnvSpec) -> Self:
        """With a number for `actor_lr=auto`. How far a step moves the distribution of actions grows
        with the root of their number: a pendulum stalls at a humanoid's learning rate."""
        if self.actor_lr != "auto":
            return self
        lowest, highest = AUTO_ACTOR_LR
        actor_lr = min(highest, max(lowest, highest * math.sqrt(2 / spec.action_dim)))
        return self.model_copy(update={"actor_lr": actor_lr})


class CriticSettings(SharedSettings):
    gamma: Annotated[float, real(0, 1)] = 0.99
    critic_lr: Annotated[float, real(0, above=True)] = 3e-4
    critic_hidden: Widths = [256, 256]
    layer_norm: bool = False


class AlgorithmSettings(CriticSettings):
    """The keys of an algorithm that learns from replay."""

    engine: Literal["off_policy"] = "off_policy"
    horizon_growth_updates: Annotated[Optional[int], whole_number(1, 10**12, also=(None,))] = None
    tau: Annotated[float, real(0, 1, above=True)] = 0.005
    n_step: Annotated[int, whole_number(1, 64)] = 1
    batch_size: Annotated[int, whole_number(1, MAX_BATCH_SIZE)] = 256
    replay_recency: Annotated[float, real(1, 10)] = 1.0
    warmup_steps: Annotated[int, whole_number(0, 10**12)] = 0
    noise_correlation: Annotated[float, real(0, 0.99)] = 0.0
    num_critics: Annotated[int, whole_number(1, 64)] = 2
    demos: Optional[str] = None
    demo_share: Annotated[float, real(0, 0.99, above=True)] = 0.25
    imitation: Annotated[Union[float, Literal["auto"]], real(0, 1000, also=("auto",))] = 0.0
    hindsight: Annotated[float, real(0, 1)] = 0.0

    @model_validator(mode="after")
    def _shares_fit_in_a_batch(self) -> AlgorithmSettings:
        if self.demos and self.demo_share + self.hindsight > 1:
            raise ValueError(
                f"algo.demo_share={self.demo_share} and algo.hindsight={self.hindsight} are shares "
                "of one batch, so their sum must be at most 1."
            )
        return self

    def gamma_after(self, value_updates: int) -> float:
        """A short horizon finds a gait sooner, and a long one then makes it careful."""
        if self.horizon_growth_updates is None:
            return self.gamma
        done = min(1.0, value_updates / self.horizon_growth_updates)
        return max(0.0, 1 - (1 - self.gamma) * (2 - done**2))


class ActorCritic(Model):
    """A policy and its critics. Exploration uses `policy`; evaluation and export use
    `average_policy`, a running average of it that is steadier from update to update."""

    def __init__(self, spec: EnvSpec, policy: Model, critic: Model) -> None:
        super().__init__()
        self.spec = spec
        self.policy = policy
        self.critic = critic
        self.average_policy = frozen_copy(policy)


class UpdateRule(NamedTuple):
    """The methods that make up one learner's update."""

    draws: Callable[[int], Shapes]
    loss: Callable[..., Loss]
    step: Callable[[Tensor], None]


class _RemovedValueState:
    def __get__(self, instance: Any, owner: type) -> NoReturn:
        raise AttributeError(VALUE_STATE_IS_REMOVED)


class Algorithm(nn.Module):
    """Subclasses give `build_model`, `explore`, `value_loss` and `policy_loss`.

    Losses and steps are compiled and captured, so they take their randomness as `noise`
    (standard normal, [B, action_dim]) and must not read a tensor's value on the host. A loss
    that needs more randomness asks for it in `value_draws` or `policy_draws`.
    Observations are normalised, and actions are in [-1, 1].

    Value steps and policy steps may run at once, on separate copies of this object. `parts` says
    which learner writes each attribute, and who reads it. A subclass lists only what it adds.
    """

    Settings: ClassVar[type[SharedSettings]] = AlgorithmSettings
    parts: ClassVar[Mapping[str, Part]] = ACTOR_CRITIC
    learner_roles: ClassVar[tuple[str, ...]] = (VALUE, POLICY)
    #: Promises for a subclass's own networks and `explore` or `predict`: that acting depends on no
    #: Python value that changes, and that the networks learn well under bfloat16 autocast.
    supports_capture: ClassVar[bool] = False
    supports_bfloat16: ClassVar[bool] = False
    value_state = _RemovedValueState()
    reward_factor: Tensor | float = 1.0  # what `task.reward_scale=auto` multiplies rewards by
    observation_normalizer: Normalizer  # the Agent's, for a loss to read

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if not isinstance(inspect.getattr_static(cls, "value_state"), _RemovedValueState):
            raise InputError(f"{cls.__name__}: {VALUE_STATE_IS_REMOVED}")

    def __init__(self, model: ActorCritic, settings: Any = None) -> None:
        super().__init__()
        self.model = model
        cfg: Any = (settings or self.Settings()).for_task(model.spec)
        self.settings: Any = cfg  # an instance of the subclass's own Settings
        self._prepare_critics(cfg)
        self.policy_optimizer = optimizer_of(model.policy, cfg.actor_lr, cfg, plain_head=False)
        # The engine sets these.
        self.gradient_reducers: dict[str, Reducer] = {}  # by learner
        self.budget_used = 0.0  # the share of the run that has passed
        self.prior_updates = 0  # of the run that this one started from

    def _prepare_critics(self, cfg: Any) -> None:
        self.target_critic = frozen_copy(self.model.critic)
        # Under SOAP, a head of many quantiles reaches lower returns than under Adam.
        self.critic_optimizer = optimizer_of(self.model.critic, cfg.critic_lr, cfg, plain_head=True)

    @classmethod
    def build_model(cls, spec: EnvSpec, settings: Any) -> ActorCritic:
        raise NotImplementedError

    def explore(self, obs: Tensor, noise: Tensor) -> Tensor:
        """Exploring actions, one row per environment."""
        raise NotImplementedError

    def value_draws(self, batch_size: int) -> Shapes:
        """The shapes of the standard normal tensors that `value_loss` takes after the batch."""
        return [(batch_size, self.model.spec.action_dim)]

    def policy_draws(self, batch_size: int) -> Shapes:
        """The same for `policy_loss`."""
        return [(batch_size, self.model.spec.action_dim)]

    def value_loss(self, batch: Batch, noise: Tensor) -> Loss:
        raise NotImplementedError

    def policy_loss(self, batch: Batch, noise: Tensor) -> Loss:
        raise NotImplementedError

    def imitation_loss(self, obs: Tensor, action: Tensor) -> Tensor:
        """Behaviour cloning on a batch's demonstrations, where the critics prefer their action to
        the policy's (Nair et al. 2018). `algo.imitation` times this is added to `policy_loss`."""
        own = self.model.policy(obs)
        with torch.no_grad():
            gain = (self.model.critic(obs, action) - self.model.critic(obs, own)).mean((0, 2))
        return ((own - action).square().mean(1) * (gain > 0)).mean()

    def value_step(self, loss: Tensor) -> None:
        params = list(self.model.critic.parameters())
        self.critic_optimizer.step(params, self.reduced_gradients(VALUE, loss, params))
        track(self.target_critic, self.model.critic, self.settings.tau)

    def policy_step(self, loss: Tensor) -> None:
        groups = self.policy_groups()
        trained = [param for _, params in groups for param in params]
        grads = iter(self.reduced_gradients(POLICY, loss, trained))
        for optimizer, params in groups:
            optimizer.step(params, [next(grads) for _ in params])
        track(self.model.average_policy, self.model.policy, self._average_tau())

    def _average_tau(self) -> Tensor | float:
        """A short average keeps up with a new policy. A long one hides the swings of a trained
        one, in which a humanoid falls for a few hundred updates at a time."""
        if self.settings.average_tau != "auto":
            return self.settings.average_tau
        updates: Any = self.policy_optimizer.step0
        return 1 / (AVERAGED_SHARE * updates).clamp(1, MOST_AVERAGED_UPDATES)

    def reduced_gradients(
        self, role: str, loss: Tensor, params: Sequence[Tensor]
    ) -> Sequence[Tensor]:
        """Every step gets its gradients here, the one place where those of several processes can
        be combined."""
        grads = torch.autograd.grad(loss, params)
        if role in self.gradient_reducers:
            return self.gradient_reducers[role](grads)
        return grads

    def mean_over_processes(self, role: str, value: Tensor) -> Tensor:
        """For a statistic of the batch that `role`'s loss depends on. No gradient goes through."""
        if role in self.gradient_reducers:
            return self.gradient_reducers[role]([value.detach()])[0]
        return value.detach()

    def update_rule(self, role: str) -> UpdateRule:
        if role == VALUE:
            return UpdateRule(self.value_draws, self.value_loss, self.value_step)
        return UpdateRule(self.policy_draws, self.policy_loss, self.policy_step)

    def policy_groups(self) -> list[tuple[Adam, list[Tensor]]]:
        """What `policy_loss` trains, and with which optimiser."""
        return [(self.policy_optimizer, list(self.model.policy.parameters()))]

    def schedule(self, value_updates: int) -> None:
        """Lower the learning rates."""
        scale = self._scheduled_share(value_updates)
        self.critic_optimizer.scale_lr(scale)
        self.policy_optimizer.scale_lr(scale * self._fine_tuning_share(value_updates))

    def _scheduled_share(self, updates: int) -> float:
        """A line from 1 to `lr_final_scale`, times an inverse square root of the updates."""
        length = self.settings.lr_decay_updates
        done = self.budget_used if length == "auto" else updates / length
        scale = 1.0 - min(1.0, done) * (1.0 - self.settings.lr_final_scale)
        return scale * self._halving_share(updates)

    def _halving_share(self, updates: int) -> float:
        halving = self.settings.lr_halving_updates
        if halving is None:
            return 1.0
        return (1 + 3 * (self.prior_updates + updates) / halving) ** -0.5

    def _fine_tuning_share(self, updates: int) -> float:
        """A trained policy barely moves until its critics have seen the new task."""
        return min(1.0, (updates + 1) / RAMP_UPDATES) ** 2 if self.prior_updates else 1.0

    def scheduled(self) -> dict[str, float]:
        """What `schedule` has set, for the logs."""
        return {"value/lr": float(self.critic_optimizer.lr)}

    @torch.no_grad()
    def predict(self, obs: Tensor) -> Tensor:
        """Deterministic actions."""
        return self.model.average_policy(obs)

    @torch.no_grad()
    def sample(self, obs: Tensor, noise: Tensor | None = None) -> Tensor:
        """Exploring actions."""
        return self.explore(obs, self._noise(obs) if noise is None else noise)

    def update(self, batch: Batch) -> dict[str, float]:
        """One value step, then one policy step."""
        metrics = self._step_each_learner(batch)
        if int(self.critic_optimizer.get_buffer("step0")) % REFRESH_EVERY == 1:
            self.critic_optimizer.refresh()
            self.policy_optimizer.refresh()
        return metrics

    def learn(self, batch: Batch) -> dict[str, float]:
        """PARL's name for `update`."""
        return self.update(batch)

    @torch.enable_grad()
    def _step_each_learner(self, batch: Any) -> dict[str, float]:
        metrics: Metrics = {}
        for role in self.learner_roles:
            rule = self.update_rule(role)
            shapes = rule.draws(len(batch.obs))
            loss, more = rule.loss(
                batch, *(torch.randn(x, device=batch.obs.device) for x in shapes)
            )
            rule.step(loss)
            metrics.update(more)
        return {name: float(value.detach()) for name, value in metrics.items()}

    def _noise(self, obs: Tensor) -> Tensor:
        return torch.randn(len(obs), self.model.spec.action_dim, device=obs.device)


def optimizer_of(network: Model, lr: float, cfg: SharedSettings, plain_head: bool) -> Adam:
    shared = list(network.parameters()), lr, cfg.weight_decay, cfg.max_grad_norm
    return Soap(*shared, plain_head) if cfg.optimizer == "soap" else Adam(*shared)


def frozen_copy(model: Model) -> Model:
    return copy.deepcopy(model).requires_grad_(False)


def saturation(action: Tensor) -> Tensor:
    """The share of action components that sit at a bound."""
    return (action.abs() > 0.99).float().mean()
