"""Tries a user's body on a few rows, for what would otherwise go wrong late or silently.

Target networks, captured graphs, checkpoints and export all take a body for a fixed function of
each row and of its state dict.
"""

from __future__ import annotations

import copy
import traceback
from typing import Any, Callable, Sequence

import torch
from torch import Tensor, nn

from pql_hydra.errors import InputError
from pql_hydra.networks.own_body import OwnBody

ROWS = 7


class UnfitBodyError(Exception):
    """Its text follows "algo.body=...: "."""


def check_body(target: str, inputs: int, hidden: Sequence[int], activation: str) -> nn.Module:
    """The body that was tried, or InputError. torch's random state stays as it was."""

    def build(seed: int) -> nn.Module:
        torch.default_generator.manual_seed(seed)
        body = OwnBody(target, inputs, hidden, activation).module
        for name, param in body.named_parameters():
            if isinstance(param, nn.UninitializedParameter):
                raise UnfitBodyError(f"{name} is in a lazy module. Give that its number of inputs.")
            if not param.any():  # or a gate that starts shut would hide what is behind it
                param.data.uniform_(0.1, 0.5)
        return body

    try:
        with torch.random.fork_rng(devices=[]), torch.inference_mode(False), torch.enable_grad():
            body, x = build(0), torch.randn(ROWS, inputs)
            _check_registered(body)
            _check_shape(copy.deepcopy(body), x, hidden[-1])
            _check_pure(body, x)
            _check_weights_decide(body, x, build)
            _check_gradients(body, x)
            _check_stays_on_device(body, x)
    except InputError:
        raise
    except UnfitBodyError as error:
        raise InputError(f"algo.body={target}: {error}") from None
    except Exception as error:
        raise InputError(
            f"algo.body={target}: {_described(error)}\nIt is built as Class(inputs={inputs}, "
            f"hidden={list(hidden)}, activation), and called on [batch, {inputs}]."
        ) from error
    return body


def _check_registered(body: nn.Module) -> None:
    for name, value in _attributes(body).items():
        if isinstance(value, Tensor):
            raise UnfitBodyError(
                f"{name} is a plain tensor, which is neither saved nor moved to the device. "
                "Make it an nn.Parameter, or use register_buffer."
            )


def _check_shape(body: nn.Module, x: Tensor, width: int) -> None:
    out = body(x.clone())
    if not isinstance(out, Tensor) or out.shape != (ROWS, width):
        found = list(out.shape) if isinstance(out, Tensor) else f"a {type(out).__name__}"
        raise UnfitBodyError(
            f"for an input of {list(x.shape)} it gave {found}, not [{ROWS}, {width}]. "
            "The output must be one tensor, [batch, hidden[-1]]."
        )
    if not out.isfinite().all():
        raise UnfitBodyError("its output is not finite for standard normal inputs.")


@torch.no_grad()
def _check_pure(body: nn.Module, x: Tensor) -> None:
    before, attributes = copy.deepcopy(body.state_dict()), _attributes(body)
    given, random_state = x.clone(), torch.get_rng_state()
    out = body(given)
    changed = [name for name, value in body.state_dict().items() if not value.equal(before[name])]
    changed += [
        name
        for name, value in _attributes(body).items()
        if isinstance(value, Tensor) or value != attributes.get(name)
    ]
    if changed:
        raise UnfitBodyError(
            f"a forward pass changes {changed[0]}, as batch norm does. Targets and captured graphs "
            "need a body with no state. nn.LayerNorm has none."
        )
    if not given.equal(x):
        raise UnfitBodyError("it overwrites its input, which the loss still needs.")
    if not torch.get_rng_state().equal(random_state) or not _close(body(given), out):
        raise UnfitBodyError(
            "it draws random numbers, as dropout does. Evaluation would be noisy, and neither a "
            "seed nor a resume would repeat a run."
        )
    if not _close(copy.deepcopy(body).eval()(given), out):
        raise UnfitBodyError("it gives other outputs after .eval(), so an export would differ.")
    alone = body(given[:1])
    if alone.shape != out[:1].shape or not _close(alone, out[:1]):
        raise UnfitBodyError(
            "a row gives another output alone than in a batch, as with batch statistics or a bare "
            ".squeeze(). A robot acts on one row."
        )


@torch.no_grad()
def _check_weights_decide(body: nn.Module, x: Tensor, build: Callable[[int], nn.Module]) -> None:
    other = build(1)
    other.load_state_dict(body.state_dict())
    if not _close(other(x), body(x)):
        raise UnfitBodyError(
            "its state_dict() lacks some of its weights, so a checkpoint would lose them. Keep "
            "layers in an nn.ModuleList, not a list, and fixed tensors in persistent buffers."
        )
    if not _close(build(0)(x), body(x)):
        raise UnfitBodyError("its first weights do not follow the seed. Draw them with torch.")


def _check_gradients(body: nn.Module, x: Tensor) -> None:
    out = body(x.clone().requires_grad_())
    if not out.requires_grad:
        raise UnfitBodyError("no gradient passes through it.")
    out.sum().backward()
    for name, param in body.named_parameters():
        if param.grad is None:
            raise UnfitBodyError(
                f"the parameter {name} gets no gradient. Remove it, or use register_buffer if it "
                "is meant to stay fixed."
            )


def _check_stays_on_device(body: nn.Module, x: Tensor) -> None:
    """Tensors on the meta device have no values to read, and do not mix with the CPU's."""
    try:
        copy.deepcopy(body).to("meta")(x.to("meta"))
    except (RuntimeError, TypeError) as error:
        raise UnfitBodyError(
            "it reads a tensor's value in Python, or makes a tensor without device=, so it could "
            f"not be compiled or captured. {_described(error)}"
        ) from None


def _attributes(body: nn.Module) -> dict[str, Any]:
    """The numbers and tensors that its modules hold outside the state dict."""
    return {
        f"{path}.{name}".lstrip("."): value
        for path, module in body.named_modules()
        for name, value in vars(module).items()
        if isinstance(value, (int, float, Tensor))
    }


def _close(a: Tensor, b: Tensor) -> bool:
    return bool((a - b).abs().max() <= 1e-3 * b.abs().max())


def _described(error: Exception) -> str:
    """With the innermost line that is neither torch's nor ours, as the user sees no traceback."""
    place = ""
    for frame, line in traceback.walk_tb(error.__traceback__):
        if frame.f_globals.get("__name__", "").partition(".")[0] not in ("torch", "pql_hydra"):
            place = f" ({frame.f_code.co_filename}, line {line})"
    return f"{type(error).__name__}: {error}{place}"
