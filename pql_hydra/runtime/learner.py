"""The one update path: sample, transform, loss, reduce, step."""

from __future__ import annotations

import copy
import functools
from typing import Callable

import torch
from torch import Tensor

from pql_hydra.core.agent import Agent
from pql_hydra.core.algorithm import Loss, Shapes
from pql_hydra.core.parts import POLICY, parts_of
from pql_hydra.optimizers.adam import Adam
from pql_hydra.optimizers.soap import Soap
from pql_hydra.runtime.batches import Batches
from pql_hydra.runtime.capture import restore_if_capture_fails
from pql_hydra.runtime.compiler import Compiled, Fastest, can_compile
from pql_hydra.runtime.engine import EngineOptions
from pql_hydra.runtime.inductor import can_compile_gradients
from pql_hydra.runtime.rehearsal import undone


class Learner:
    """Makes the updates of one `role`, and writes only the parts of `agent` that the role owns.

    `work` does the same operations on the same tensors in every tick, so it can be captured.
    """

    def __init__(self, role: str, agent: Agent, batches: Batches, options: EngineOptions) -> None:
        self.agent, self.algorithm, self.batches = agent, agent.algorithm, batches
        self.device, self.mixed_precision = batches.rows.device, options.mixed_precision
        self.generator = torch.Generator(self.device)
        self.working = False  # which stays true if an update fails half done
        parts = parts_of(self.algorithm)
        self.optimizers = [
            module
            for name, module in self.algorithm.named_modules()
            if isinstance(module, Adam) and parts[f"{name}.lr"].owner == role
        ]
        if self.mixed_precision and self.device.type == "cpu":  # a GPU has TF32 for them
            for optimizer in self.optimizers:
                if isinstance(optimizer, Soap):
                    optimizer.product_dtype = torch.bfloat16
        if role in options.reducers:
            self.algorithm.gradient_reducers[role] = options.reducers[role]

        self._rule, batch_size = self.algorithm.update_rule(role), len(batches.rows)
        self._loss_draws = self._allocate(self._rule.draws(batch_size))
        self._imitation = batches.imitation if role == POLICY else None
        self._transform, self._transform_draws = None, []
        if options.transform is not None:
            self._transform = copy.deepcopy(options.transform).to(self.device)
            self._transform_draws = self._allocate(self._transform.draws(batch_size))
        self._draws = [*self._loss_draws, *self._transform_draws]

        compile = options.compile and can_compile(self.device.type)
        self._fastest_update = Fastest(self._ways_to_update(compile))
        self._metric_names: tuple[str, ...] = ()
        self._metric_sums = torch.zeros(0)  # each metric, then the number of updates

    @property
    def compiled(self) -> bool:
        return len(self._fastest_update.ways) > 1

    @torch.enable_grad()
    def trace(self) -> None:
        """Starts compiling the update, and runs nothing."""
        self._fastest_update.prepare()

    @torch.enable_grad()
    def prepare(self) -> None:
        """Kernels are tuned, and an older torch compiles its backward pass,
        only when they first run. So this runs one update, and then undoes it."""
        with undone(self.agent, self.generator, self.device):
            next(self.batches.sample(self.generator))
            for draw in self._draws:
                draw.normal_(generator=self.generator)
            self._fastest_update()

    @torch.enable_grad()
    def work(self) -> None:
        restore_if_capture_fails(self)
        self.working = True
        update: Callable[[], Tensor] = self._fastest_update
        for _ in self.batches.sample(self.generator):
            for draw in self._draws:
                draw.normal_(generator=self.generator)
            metrics = update()
            update = self._fastest_update.again  # as only the tensors' values change from here
            if not len(self._metric_sums):
                self._metric_sums = torch.zeros_like(metrics, dtype=torch.float64)
            self._metric_sums += metrics
        self.working = False

    def loss(self) -> Loss:
        """On the batch and the draws that were sampled last."""
        batch = self.batches.unpack()
        if self._transform is not None:
            with torch.autocast(self.device.type, enabled=False):
                batch = self._transform(batch, *self._transform_draws)
        batch = self.batches.normalize(batch)
        loss, metrics = self._rule.loss(batch, *self._loss_draws)
        if self._imitation is None:
            return loss, metrics
        start, stop, weight = self._imitation
        error = self.algorithm.imitation_loss(batch.obs[start:stop], batch.action[start:stop])
        return loss + weight * error, {**metrics, "policy/imitation_loss": error}

    def refresh_optimizers(self) -> None:
        for optimizer in self.optimizers:
            optimizer.refresh()

    def collect(self) -> dict[str, float]:
        """Each metric's mean since the last call. Waits for the device."""
        if not len(self._metric_sums):
            return {}
        *sums, count = self._metric_sums.tolist()
        self._metric_sums.zero_()
        if not count:
            return {}
        return {name: total / count for name, total in zip(self._metric_names, sums)}

    def _allocate(self, shapes: Shapes) -> list[Tensor]:
        return [self.batches.rows.new_empty(shape) for shape in shapes]

    def _ways_to_update(self, compile: bool) -> dict[str, Callable[[], Tensor]]:
        """The fastest first, and eager code last."""
        eager = functools.partial(self._update, self._loss_and_metrics)
        ways: dict[str, Callable[[], Tensor]] = {}
        if compile and can_compile_gradients():
            ways["updates are compiled"] = Compiled(eager, self.device.type, gradients=True)
        if compile:
            loss = Compiled(self._loss_and_metrics, self.device.type)
            ways["only the loss is compiled"] = functools.partial(self._update, loss)
        return {**ways, "updates run eagerly": eager}

    def _update(self, loss_and_metrics: Callable[[], tuple[Tensor, Tensor]]) -> Tensor:
        if self.mixed_precision:
            # The cache of cast weights would go stale inside a captured graph.
            with torch.autocast(self.device.type, torch.bfloat16, cache_enabled=False):
                loss, metrics = loss_and_metrics()
        else:
            loss, metrics = loss_and_metrics()
        self._rule.step(loss)  # which reduces its gradients, in `Algorithm.reduced_gradients`
        return metrics

    def _loss_and_metrics(self) -> tuple[Tensor, Tensor]:
        """The loss, and each metric followed by a 1."""
        loss, metrics = self.loss()
        self._metric_names = tuple(metrics)
        return loss, torch.stack([*metrics.values(), torch.ones_like(loss)]).detach()
