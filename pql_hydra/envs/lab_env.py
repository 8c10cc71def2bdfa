"""What mjlab's and Isaac Lab's environments have in common."""

from __future__ import annotations

import math
from typing import Any, Mapping, MutableMapping, Sequence

import torch
from torch import Tensor

from pql_hydra.core.env import Env
from pql_hydra.core.spec import EnvSpec
from pql_hydra.envs.action_bounds import CLIPPED_AT
from pql_hydra.envs.explosions import exploded
from pql_hydra.errors import InputError, suggest
from pql_hydra.observations.layout import ObservationGroup, ObservationLayout
from pql_hydra.settings import flatten

UNLIMITED = 1e3  # a joint with no limits is given huge ones


def apply_settings(cfg: Any, settings: Mapping[str, Any]) -> None:
    """Sets `task.kwargs.*` in a config made of objects and dicts. Null removes a dict's entry."""
    for key, value in flatten(settings):
        node, path = cfg, key.split(".")
        for depth, name in enumerate(path, 1):
            fields = node if isinstance(node, MutableMapping) else getattr(node, "__dict__", {})
            if name not in fields:
                hint = suggest(name, map(str, fields)) if fields else ""
                raise InputError(f"task.kwargs.{key}: the task has no setting {name}. {hint}")
            if depth < len(path):
                node = fields[name]
            elif value is None and fields is node:
                del fields[name]
            else:
                fields[name] = tuple(value) if isinstance(value, list) else value


def seed_cuda(device: str) -> None:
    """For start-up randomisation. The CPU's generator has the run's seed, but CUDA's has not if
    nothing in this process has used CUDA yet."""
    if device != "cpu":
        torch.cuda.manual_seed_all(torch.initial_seed())


class LabEnv(Env):
    """Wraps `lab`, the library's own batched environment, which gives groups of observations:
    the policy's, and perhaps `critic`."""

    policy_group: str

    def __init__(self, lab: Any, value_limit: float, evaluating: bool) -> None:
        self.value_limit, self.evaluating = value_limit, evaluating
        self._saved_levels: list[int] = []
        self.lab, self.num_envs, self.device = lab, lab.num_envs, lab.device
        self.max_episode_steps, self.dt = int(lab.max_episode_length), float(lab.step_dt)
        groups = lab.reset()[0]  # which also puts each curriculum at its first stage
        self._hold_curricula(evaluating)
        if self.policy_group not in groups:
            found = ", ".join(groups)
            raise InputError(
                f"The task has no observation group {self.policy_group}: only {found}."
            )
        self._groups = [name for name in (self.policy_group, "critic") if name in groups]
        for name in self._groups:
            if not isinstance(groups[name], Tensor) or groups[name].dim() != 2:
                raise InputError(f"The observation group {name} must be a vector.")
        layout = ObservationLayout(
            self._policy_terms(groups[self.policy_group].shape[1]),
            ObservationGroup.of({name: groups[name].shape[1:] for name in self._groups[1:]}),
        )
        low, high, facts = self._actions()
        facts["control_dt"] = self.dt
        if clip := self._action_clip():
            facts[CLIPPED_AT] = clip
        self.spec = EnvSpec.of(layout, low, high, facts=facts)

    def joint_limits(self, term: Any) -> tuple[Sequence[str], Tensor]:
        """The joints of an action term that sets positions, and their limits, [joints, 2]."""
        raise NotImplementedError

    def reset(self, seed: int, stagger: bool = False) -> Tensor:
        if self.evaluating:
            self.lab.common_step_counter = 0  # which any term may read
        groups = self.lab.reset(seed=seed)[0]
        if self._saved_levels and self._terrain is not None:
            groups = self._reset_on_saved_levels(seed)
        obs = self.rows(groups)
        if stagger:
            self.lab.episode_length_buf.random_(self.max_episode_steps)
        return obs

    def rows(self, groups: Mapping[str, Tensor]) -> Tensor:
        return torch.cat([groups[name] for name in self._groups], 1)

    def exploded(self, rows: Tensor, reward: Tensor) -> Tensor:
        return exploded(self.value_limit, self.spec.policy_obs(rows), rows, reward)

    def reward_terms(self) -> dict[str, Tensor]:
        """Each one's weighted value for a second, which both libraries keep only privately."""
        manager: Any = getattr(self.lab, "reward_manager", None)
        values = getattr(manager, "_step_reward", None)
        return {} if values is None else dict(zip(manager.active_terms, values.clone().T))

    def lasting_state(self) -> dict[str, Any]:
        state: dict[str, Any] = {"steps": int(self.lab.common_step_counter)}
        if self._terrain is not None:
            state["terrain_levels"] = self._terrain.terrain_levels.tolist()
        return state

    def load_lasting_state(self, state: dict[str, Any], steps: int) -> None:
        self.lab.common_step_counter = state.get("steps", 0)  # which curricula go by
        self._saved_levels = state.get("terrain_levels", [])

    def close(self) -> None:
        self.lab.close()

    @property
    def _terrain(self) -> Any:
        """The scene's terrain, if it has levels."""
        terrain = getattr(self.lab.scene, "terrain", None)
        return None if getattr(terrain, "terrain_origins", None) is None else terrain

    def _hold_curricula(self, held: bool) -> None:
        """Curricula advance in their manager's `compute`, which every reset calls."""
        manager: Any = getattr(self.lab, "curriculum_manager", None)
        if manager is None:  # a direct task of Isaac Lab
            return
        if held:
            manager.compute = lambda *_, **__: None
        else:
            vars(manager).pop("compute", None)

    def _reset_on_saved_levels(self, seed: int) -> Mapping[str, Tensor]:
        terrain, saved = self._terrain, torch.tensor(self._saved_levels, device=self.device)
        self._saved_levels = []
        levels = saved[torch.arange(self.num_envs, device=self.device) % len(saved)]
        terrain.terrain_levels[:] = levels
        terrain.env_origins[:] = terrain.terrain_origins[levels, terrain.terrain_types]
        self._hold_curricula(True)  # or the way to the new origin would count as walked
        groups = self.lab.reset(seed=seed)[0]
        self._hold_curricula(self.evaluating)
        return groups

    def _policy_terms(self, width: int) -> ObservationGroup:
        """One term, unless the task's manager names all `width` columns."""
        manager = getattr(self.lab, "observation_manager", None)
        if manager is not None:
            names = manager.active_terms[self.policy_group]
            shapes = manager.group_obs_term_dim[self.policy_group]
            group = ObservationGroup.of({k: [math.prod(x)] for k, x in zip(names, shapes)})
            if group.size == width:
                return group
        return ObservationLayout.unnamed(width).policy

    def _actions(self) -> tuple[tuple[float, ...], tuple[float, ...], dict[str, Any]]:
        """The bounds, and what is known of the joints. A position target's bounds are as far from
        zero on both sides as its joint's farther limit. Others stay as the task has them."""
        space, manager = (
            self.lab.single_action_space,
            getattr(self.lab, "action_manager", None),
        )
        low, high = (
            torch.as_tensor(x).double().expand(*space.shape).clone()
            for x in (space.low, space.high)
        )
        facts: dict[str, Any] = {"joint_names": [], "default_pose": [], "action_scale": []}
        start = 0
        for term in map(manager.get_term, manager.active_terms) if manager else ():
            columns = slice(start, start := start + term.action_dim)
            if type(term).__name__ != "JointPositionAction":
                continue
            names, limits = self.joint_limits(term)
            if len(names) != term.action_dim:  # several targets for each joint
                continue
            scale, offset = self._scale_and_offset(term)
            reach = (limits.cpu() - offset[:, None]).abs().amax(1)
            reach = torch.where(reach < UNLIMITED, reach / scale.abs(), math.inf)
            low[columns], high[columns] = low[columns].maximum(-reach), high[columns].minimum(reach)
            for known, values in zip(facts.values(), (names, offset.tolist(), scale.tolist())):
                known.extend(values)
        all_are_joints = len(facts["joint_names"]) == len(low)
        return tuple(low.tolist()), tuple(high.tolist()), facts if all_are_joints else {}

    def _action_clip(self) -> list[list[float]] | None:
        """A term's `clip` bounds its scaled and offset action. This is that range in the units of
        the action itself, as [low, high], or None if no term has one."""
        manager = getattr(self.lab, "action_manager", None)
        ranges = []
        for term in map(manager.get_term, manager.active_terms) if manager else ():
            ends = torch.tensor([-math.inf, math.inf]).double().expand(term.action_dim, 2)
            if hasattr(term, "_clip") and hasattr(term, "_scale"):
                scale, offset = self._scale_and_offset(term)
                ends = (term._clip[0].cpu() - offset[:, None]) / scale[:, None]
            ranges.append(ends.sort(1).values)  # a scale may be negative
        return torch.cat(ranges).T.tolist() if any(x.isfinite().any() for x in ranges) else None

    def _scale_and_offset(self, term: Any) -> tuple[Tensor, Tensor]:
        """For each of an action term's columns, as means over the environments."""
        scale, offset = (
            torch.as_tensor(x).double().cpu().expand(self.num_envs, term.action_dim).mean(0)
            for x in (term._scale, getattr(term, "_offset", 0.0))
        )
        return scale, offset
