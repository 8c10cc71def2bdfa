"""The Model layer: forward passes, and moving weights about."""

from __future__ import annotations

from typing import Any, Mapping

import numpy as np
import torch
from torch import Tensor, nn


class Model(nn.Module):
    """A network whose weights, buffers included, can be read, set and blended."""

    def get_weights(self) -> dict[str, np.ndarray]:
        """NumPy copies of every parameter and buffer."""
        return {name: value.cpu().numpy().copy() for name, value in self.state_dict().items()}

    def set_weights(self, weights: Mapping[str, Any]) -> None:
        """Overwrite every parameter and buffer in place, or none if a name or shape differs."""
        tensors = {name: torch.as_tensor(value) for name, value in weights.items()}
        require_same_shapes(tensors, self.state_dict())
        self.load_state_dict(tensors)

    def sync_weights_to(self, target: Model, decay: float = 0.0) -> None:
        """Set target = decay * target + (1 - decay) * self."""
        if target is self:
            raise ValueError("A model cannot sync its weights to itself.")
        if type(target) is not type(self):
            raise TypeError(f"Cannot sync a {type(self).__name__} to a {type(target).__name__}.")
        if not 0.0 <= decay <= 1.0:
            raise ValueError(f"decay={decay}: must be from 0 to 1.")
        source, old = self.state_dict(), target.state_dict()
        require_same_shapes(source, old)
        for name, value in old.items():
            if decay > 0 and value.is_floating_point():
                value.lerp_(source[name].to(value), 1.0 - decay)
            else:
                value.copy_(source[name])


class StatefulPolicy(Model):
    """A policy that carries a state from step to step. An episode starts from zeros.

    `Agent.act` calls `remember`, and gives its features to the algorithm's `explore` or `predict`
    in the observation's place. So `forward` takes those features.
    """

    state_size: int

    def remember(self, obs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Features [N, width] and the next state, from the policy's normalised observations
        [N, obs_dim] and `state` [N, state_size]."""
        raise NotImplementedError

    def unroll(self, obs: Tensor, state: Tensor, goes_on: Tensor) -> tuple[Tensor, Tensor]:
        """`remember` for T steps: the features and the state after each, as [T, N, width].
        `goes_on` [T, N, 1] is 0 at an episode's last step."""
        features, states = [], []
        for step in range(len(obs)):
            feature, state = self.remember(obs[step], state)
            features.append(feature)
            states.append(state)
            state = state * goes_on[step]
        return torch.stack(features), torch.stack(states)


def hidden_layer_keys(model: nn.Module) -> dict[str, str]:
    """The `algo.body` and `algo.activation` of the networks in `model`, which their weights do not
    show. Our layers record them as `body_name` and `activation_name`."""

    def recorded(attribute: str, default: str) -> str:
        values = (getattr(module, attribute, None) for module in model.modules())
        return next((value for value in values if isinstance(value, str)), default)

    return {"body": recorded("body_name", "mlp"), "activation": recorded("activation_name", "relu")}


def require_same_shapes(given: Mapping[str, Tensor], wanted: Mapping[str, Tensor]) -> None:
    """Raise ValueError naming the first tensor that is missing, extra or of another shape."""
    for name in [*wanted, *given]:
        if name not in given or name not in wanted:
            raise ValueError(f"{name} is {'missing' if name in wanted else 'not expected'}.")
        if given[name].shape != wanted[name].shape:
            raise ValueError(
                f"{name} has shape {list(given[name].shape)}, not {list(wanted[name].shape)}."
            )


@torch.no_grad()
def track(target: nn.Module, source: nn.Module, rate: Tensor | float) -> None:
    """Move `target`'s parameters towards `source`'s, and copy its buffers, with no checks."""
    for buffer, newest in zip(target.buffers(), source.buffers()):
        buffer.copy_(newest)
    targets: list[Tensor] = list(target.parameters())
    sources: list[Tensor] = list(source.parameters())
    if not (isinstance(rate, Tensor) or torch.compiler.is_dynamo_compiling()):
        return torch._foreach_lerp_(targets, sources, rate)
    for old, new in zip(targets, sources):  # which is quicker to compile, and reads no value
        old += rate * (new - old)
    return None
