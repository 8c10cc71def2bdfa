"""The Agent layer: normalisation, action scaling and persistence."""

from __future__ import annotations

import logging
from dataclasses import asdict, replace
from typing import Any, Callable, Mapping

import numpy as np
import torch
from torch import Tensor

from pql_hydra.core.algorithm import Algorithm
from pql_hydra.core.layout import as_rows
from pql_hydra.core.model import Model
from pql_hydra.core.normalizer import Normalizer
from pql_hydra.core.spec import EnvSpec
from pql_hydra.errors import InputError
from pql_hydra.optimizers.adam import Adam
from pql_hydra.storage.checkpoint import PathLike, read_checkpoint, write_checkpoint

log = logging.getLogger(__name__)


class Agent(Model):
    """Takes raw observations and gives actions in the task's own units. Its weights are the
    algorithm's whole state (networks, targets, optimisers) and the normaliser's."""

    action_low: Tensor
    action_high: Tensor

    def __init__(self, algorithm: Algorithm) -> None:
        super().__init__()
        self.algorithm = algorithm
        self.spec = spec = algorithm.model.spec
        self.normalizer = Normalizer(spec.critic_dim, algorithm.settings.normalize_obs)
        self.register_buffer("action_low", _rounded(spec.action_low, torch.inf))
        self.register_buffer("action_high", _rounded(spec.action_high, -torch.inf))
        self.to(next(algorithm.parameters()).device)

    def to_task_units(self, action: Tensor) -> Tensor:
        low, high = self.action_low, self.action_high
        scaled = 0.5 * (high + low) + 0.5 * (high - low) * action
        return torch.minimum(torch.maximum(scaled, low), high)  # rounding must not cross a bound

    def forward(self, obs: Tensor) -> Tensor:
        """Deterministic actions, as tensors: what evaluation and export use."""
        return self.to_task_units(self.algorithm.predict(self.normalizer(obs)))

    def predict(self, obs: Any) -> np.ndarray:
        """Deterministic actions for one observation or a batch."""
        return self._act(obs, self.algorithm.predict)

    def sample(self, obs: Any) -> np.ndarray:
        """Exploring actions for one observation or a batch."""
        return self._act(obs, self.algorithm.sample)

    def _act(self, obs: Any, policy: Callable[[Tensor], Tensor]) -> np.ndarray:
        spec = self.spec
        rows = as_rows(obs.detach().float().cpu().numpy() if torch.is_tensor(obs) else obs, spec)
        if rows.ndim == 0 or rows.shape[-1] not in (spec.obs_dim, spec.critic_dim):
            raise InputError(
                f"Observations have shape {list(rows.shape)}, but this agent takes "
                f"[{spec.obs_dim}] or [batch, {spec.obs_dim}]."
            )
        flat = torch.from_numpy(rows).reshape(-1, rows.shape[-1]).to(self.action_low)
        action = self.to_task_units(policy(self.normalizer(flat))).cpu().numpy()
        if not np.isfinite(action).all():
            cause = "the weights are" if flat.isfinite().all() else "an observation is"
            raise InputError(f"There is no finite action, as {cause} not finite.")
        shape = (spec.action_dim,) if spec.action_shape is None else spec.action_shape
        dtype = np.float16 if spec.action_dtype == "float16" else np.float32
        return action.reshape((*rows.shape[:-1], *shape)).astype(dtype, copy=False)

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
        """Save the whole agent, or only `model`."""
        if model is None:
            return write_checkpoint(path, self.checkpoint())
        return write_checkpoint(
            path, {"model": model.state_dict(), "activation": _activation(model)}
        )

    def restore(self, path: PathLike, model: Model | None = None, map_location: Any = None) -> None:
        """Load a checkpoint into the whole agent, or only into `model`."""
        self.load_checkpoint(read_checkpoint(path, map_location or "cpu"), str(path), model)

    def load_checkpoint(
        self, content: Mapping[str, Any], source: str, model: Model | None = None
    ) -> None:
        """Changes nothing unless everything fits."""
        if "agent" not in content:
            target, weights = model or self.algorithm.model, content.get("model", {})
            activation = content.get("activation", "relu")  # format 1 had no other
            if activation != _activation(target):
                raise InputError(
                    f"{source} is for other networks: it has algo.activation={activation}."
                )
        else:
            saved = EnvSpec(**content["spec"])
            if saved.describe() != self.spec.describe():
                raise InputError(
                    f"{source} is for other dimensions: {saved.describe()}, "
                    f"not {self.spec.describe()}."
                )
            for key in ("activation", "layer_norm", "normalize_obs"):  # which change no shape
                if (was := content["algo"].get(key)) != getattr(self.algorithm.settings, key, None):
                    raise InputError(f"{source} is for other networks: it has algo.{key}={was}.")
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


def _activation(model: Model) -> str:
    """That of the shipped networks in `model`, which their weights do not show."""
    names = (vars(module).get("activation_name") for module in model.modules())
    return next(filter(None, names), "relu")
