"""The Agent layer: normalisation, action scaling and persistence."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any, Callable, Mapping

import numpy as np
import torch
from torch import Tensor

from pql_hydra.core.algorithm import Algorithm
from pql_hydra.core.checkpoint import PathLike, read_checkpoint, write_checkpoint
from pql_hydra.core.errors import InputError
from pql_hydra.core.model import Model
from pql_hydra.core.normalizer import Normalizer
from pql_hydra.core.spec import EnvSpec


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
        self.register_buffer("action_low", torch.tensor(spec.action_low, dtype=torch.float32))
        self.register_buffer("action_high", torch.tensor(spec.action_high, dtype=torch.float32))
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
        try:
            rows = obs if isinstance(obs, Tensor) else torch.from_numpy(np.array(obs, np.float32))
        except (TypeError, ValueError):
            raise InputError(
                f"Observations must be rows of {self.spec.obs_dim} numbers, and this "
                f"{type(obs).__name__} is not. Flatten a dict observation first."
            ) from None
        if rows.dim() == 0 or rows.shape[-1] not in (self.spec.obs_dim, self.spec.critic_dim):
            raise InputError(
                f"Observations have shape {list(rows.shape)}, but this agent takes "
                f"[{self.spec.obs_dim}] or [batch, {self.spec.obs_dim}]."
            )
        flat = rows.reshape(-1, rows.shape[-1]).to(self.action_low)
        action = self.to_task_units(policy(self.normalizer(flat)))
        return action.reshape(*rows.shape[:-1], self.spec.action_dim).cpu().numpy()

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
                if content["algo"][key] != getattr(self.algorithm.settings, key):
                    raise InputError(
                        f"{source} is for other networks: it has algo.{key}={content['algo'][key]}."
                    )
            target, weights = model or self, content["agent"]
            if model is not None:
                names = (name for name, part in self.named_modules() if part is model)
                prefix = next(names, "algorithm.model") + "."
                weights = {k[len(prefix) :]: v for k, v in weights.items() if k.startswith(prefix)}
        try:
            target.set_weights(weights)
        except ValueError as error:
            raise InputError(f"{source} is for other networks: {error}") from None


def _activation(model: Model) -> str:
    """That of the shipped networks in `model`, which their weights do not show."""
    names = (vars(module).get("activation_name") for module in model.modules())
    return next(filter(None, names), "relu")
