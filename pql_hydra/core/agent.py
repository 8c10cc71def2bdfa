"""The Agent layer: normalisation, action scaling and persistence."""

from __future__ import annotations

import logging
from dataclasses import asdict, replace
from typing import Any, Mapping, cast

import numpy as np
import torch
from torch import Tensor

from pql_hydra.core.algorithm import Algorithm
from pql_hydra.core.env import zero_where
from pql_hydra.core.model import Model, StatefulPolicy, hidden_layer_keys
from pql_hydra.core.spec import EnvSpec
from pql_hydra.errors import InputError
from pql_hydra.observations.normalizer import Normalizer
from pql_hydra.observations.structured import as_rows
from pql_hydra.optimizers.adam import Adam
from pql_hydra.storage.checkpoint import PathLike, read_checkpoint, write_checkpoint

log = logging.getLogger(__name__)
#: The `algo.*` keys that change what weights mean, and need not change their shapes.
UNSEEN_KEYS = ("body", "activation", "layer_norm", "normalize_obs")


class Agent(Model):
    """Takes raw observations and gives actions in the task's own units. Its weights are the
    algorithm's full state (networks, targets, optimisers) and the normaliser's."""

    action_low: Tensor
    action_high: Tensor

    def __init__(self, algorithm: Algorithm) -> None:
        super().__init__()
        self.algorithm = algorithm
        self.spec = spec = algorithm.model.spec
        columns = spec.layout.normalized_columns()
        self.normalizer = Normalizer(columns, algorithm.settings.normalize_obs)
        # Not as a submodule, which would be saved twice.
        vars(algorithm)["observation_normalizer"] = self.normalizer
        self.register_buffer("action_low", _rounded(spec.action_low, torch.inf))
        self.register_buffer("action_high", _rounded(spec.action_high, -torch.inf))
        self.to(next(algorithm.parameters()).device)
        policy = algorithm.model.policy
        self.state_size = policy.state_size if isinstance(policy, StatefulPolicy) else 0
        self._predict_state = self.initial_state(0)

    def to_task_units(self, action: Tensor) -> Tensor:
        low, high = self.action_low, self.action_high
        scaled = 0.5 * (high + low) + 0.5 * (high - low) * action
        return torch.minimum(torch.maximum(scaled, low), high)  # rounding must not cross a bound

    def initial_state(self, num_envs: int) -> Tensor:
        """[num_envs, state_size]: what each episode starts from."""
        return self.action_low.new_zeros(num_envs, self.state_size)

    def act(
        self, obs: Tensor, state: Tensor, reset: Tensor | None, noise: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Actions in [-1, 1] and the next state, from raw observations. All acting comes here.

        `state` is [N, state_size], and has no columns for a plain policy. It is cleared where
        `reset` [N] says that `obs` is an episode's first. With `noise`, the actions explore.
        """
        seen = self.normalizer(obs)
        if self.state_size:
            model = self.algorithm.model
            policy = cast(StatefulPolicy, model.average_policy if noise is None else model.policy)
            if reset is not None:
                state = zero_where(reset, state)
            seen, state = policy.remember(self.spec.policy_obs(seen), state)
        if noise is None:
            return self.algorithm.predict(seen), state
        return self.algorithm.explore(seen, noise), state

    def forward(self, obs: Tensor) -> Tensor:
        """A plain policy's deterministic actions in the task's units, as tensors."""
        if self.state_size:
            raise InputError("This policy has a state. Call act(obs, state, reset) or predict.")
        action, _ = self.act(obs, self.initial_state(0), None)
        return self.to_task_units(action)

    def predict(self, obs: Any, reset: Any = None) -> np.ndarray:
        """Deterministic actions for one observation or a batch. A policy with a state keeps it
        from call to call, and needs `reset`: whether each observation is an episode's first."""
        return self._act_on_arrays(obs, reset, explore=False)

    def sample(self, obs: Any, reset: Any = None) -> np.ndarray:
        """As `predict`, with exploring actions."""
        return self._act_on_arrays(obs, reset, explore=True)

    @torch.no_grad()
    def _act_on_arrays(self, obs: Any, reset: Any, explore: bool) -> np.ndarray:
        spec = self.spec
        if torch.is_tensor(obs):
            obs = obs.detach().float().cpu().numpy()
        rows = as_rows(obs, spec.leaves, spec.obs_dim)
        if rows.ndim == 0 or rows.shape[-1] not in (spec.obs_dim, spec.critic_dim):
            raise InputError(
                f"Observations have shape {list(rows.shape)}, but this agent takes "
                f"[{spec.obs_dim}] or [batch, {spec.obs_dim}]."
            )
        flat = torch.from_numpy(rows).reshape(-1, rows.shape[-1]).to(self.action_low)
        noise = torch.randn(len(flat), spec.action_dim, device=flat.device) if explore else None
        state, starts = self._resumed_state(len(flat), reset)
        unscaled, state = self.act(flat, state, starts, noise)
        action = self.to_task_units(unscaled).cpu().numpy()
        if not np.isfinite(action).all():
            cause = "the weights are" if flat.isfinite().all() else "an observation is"
            raise InputError(f"There is no finite action, as {cause} not finite.")
        self._predict_state = state
        shape = (spec.action_dim,) if spec.action_shape is None else spec.action_shape
        dtype = np.float16 if spec.action_dtype == "float16" else np.float32
        return action.reshape((*rows.shape[:-1], *shape)).astype(dtype, copy=False)

    def _resumed_state(self, count: int, reset: Any) -> tuple[Tensor, Tensor | None]:
        """`act`'s state and reset, for the next `count` observations given to `predict`."""
        if not self.state_size:
            return self.initial_state(count), None
        if reset is None:
            raise InputError(
                "This policy has a state, so give reset= with each observation: true for an "
                "episode's first, and false for the others."
            )
        starts = torch.as_tensor(reset, dtype=torch.bool, device=self.action_low.device).flatten()
        if len(starts) not in (1, count):
            raise InputError(f"reset has {len(starts)} values for {count} observations.")
        if starts.all():
            return self.initial_state(count), None
        if len(self._predict_state) != count:
            raise InputError(
                f"The policy has the state of {len(self._predict_state)} episodes, not of {count}. "
                "Start them all with reset=True."
            )
        return self._predict_state.to(starts.device), starts.expand(count)

    def optimizer_state(self) -> dict[str, Tensor]:
        """The entries of the state dict that only training needs."""
        paths = tuple(f"{name}." for name, x in self.named_modules() if isinstance(x, Adam))
        return {name: x for name, x in self.state_dict().items() if name.startswith(paths)}

    def checkpoint(self) -> dict[str, Any]:
        """What is needed to build this agent again."""
        return {
            "spec": asdict(self.spec),
            "algo": self.algorithm.settings.model_dump(),
            "agent": dict(self.state_dict()),
        }

    def save(self, path: PathLike, model: Model | None = None) -> None:
        """Save the entire agent, or only `model`."""
        if model is None:
            return write_checkpoint(path, self.checkpoint())
        return write_checkpoint(path, {"model": model.state_dict(), **hidden_layer_keys(model)})

    def restore(self, path: PathLike, model: Model | None = None, map_location: Any = None) -> None:
        """Load a checkpoint into the entire agent, or only into `model`."""
        self.load_checkpoint(read_checkpoint(path, map_location or "cpu"), str(path), model)

    def load_checkpoint(
        self, content: Mapping[str, Any], source: str, model: Model | None = None
    ) -> None:
        """Changes nothing unless everything fits."""
        if "agent" not in content:
            target, weights = model or self.algorithm.model, content.get("model", {})
            _require_same_keys(content, hidden_layer_keys(target), source)
        else:
            saved = EnvSpec.from_dict(content["spec"])
            if saved.describe() != self.spec.describe():
                raise InputError(
                    f"{source} is for other dimensions: {saved.describe()}, "
                    f"not {self.spec.describe()}."
                )
            if saved.layout.normalized_columns() != self.spec.layout.normalized_columns():
                raise InputError(
                    f"{source} is for other observations: their terms differ in `normalize`. "
                    "Build the agent with the spec of its task."
                )
            ours = {key: getattr(self.algorithm.settings, key, None) for key in UNSEEN_KEYS}
            _require_same_keys(content["algo"], ours, source)
            target, weights = model or self, content["agent"]
            if content.get("without_optimizers"):
                weights = {**self.optimizer_state(), **weights}
            if model is not None:
                names = (name for name, part in self.named_modules() if part is model)
                prefix = next(names, "algorithm.model") + "."
                weights = {k[len(prefix) :]: v for k, v in weights.items() if k.startswith(prefix)}
        try:
            target.set_weights(weights)
        except ValueError as error:
            raise InputError(f"{source} is for other networks: {error}") from None
        if "agent" in content:
            self._settle_bounds(saved, source, take=model is None)

    def _settle_bounds(self, saved: EnvSpec, source: str, take: bool) -> None:
        low, high = saved.action_low, saved.action_high
        if (low, high) != (self.spec.action_low, self.spec.action_high):
            outcome = "The agent now has those" if take else "One model does not bring them along"
            log.warning("%s has other action bounds, %s to %s. %s.", source, low, high, outcome)
        if take:
            self.spec = replace(self.spec, action_low=low, action_high=high)
            self.algorithm.model.spec = self.spec
            self.action_low.copy_(_rounded(low, torch.inf))
            self.action_high.copy_(_rounded(high, -torch.inf))


def _rounded(bounds: tuple[float, ...], towards: float) -> Tensor:
    """The nearest float32 numbers that do not lie outside the bounds."""
    exact = torch.tensor(bounds, dtype=torch.float64)
    near = exact.float()
    outside = (near - exact) * towards < 0
    return torch.where(outside, near.nextafter(torch.tensor(towards)), near)


def _require_same_keys(saved: Mapping[str, Any], ours: Mapping[str, Any], source: str) -> None:
    for key, value in ours.items():
        if saved.get(key) != value:
            raise InputError(f"{source} is for other networks: it has algo.{key}={saved.get(key)}.")
