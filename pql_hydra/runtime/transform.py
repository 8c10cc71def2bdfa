"""What may stand between sampling a batch and normalising it."""

from __future__ import annotations

from typing import Any

from torch import Tensor, nn

from pql_hydra.core.algorithm import Shapes


class BatchTransform(nn.Module):
    """Each learner has its own copy, and calls it in float32 inside the compiled and captured
    update. So, like a loss, it keeps its constants in buffers and reads no value in Python."""

    def draws(self, batch_size: int) -> Shapes:
        """The shapes of the standard normal tensors that `forward` takes after the batch."""
        return []

    def forward(self, batch: Any, *draws: Tensor) -> Any:
        """A batch of the same type and shapes. `batch` must not be written to.

        From replay it is a `Batch`, with raw observations and rewards. From a rollout it is the
        named tuple that the algorithm's `samples` gives, whose `obs` is raw.
        """
        raise NotImplementedError


def replaced(batch: Any, **fields: Tensor) -> Any:
    """`batch._replace(**fields)`, which torch 2.4 cannot trace."""
    kind = type(batch)
    return kind(*[fields.get(name, value) for name, value in zip(kind._fields, batch)])
