"""A simulator for a worker to import, with a value for each thing that must cross the pipe."""

import os

import torch

from pql_hydra import Backend, Env, EnvSpec


class FarEnv(Env):
    spec, num_envs, dt, drops_time_outs = EnvSpec(1, (-1.0,), (1.0,)), 2, 0.004, True
    guards_itself = True
    level, run_steps = torch.zeros(2), 0

    def reset(self, seed, stagger=False):
        return self.level[:, None] + self.run_steps

    def step(self, action):
        os._exit(7)

    def set_run_steps(self, steps):
        self.run_steps = steps

    def explosion_cause(self):
        return "The knee broke."

    def flag_terms(self):
        return {"success"}

    def lasting_state(self):
        return {"level": self.level}

    def load_lasting_state(self, state, steps):
        self.level = state["level"] + 1


class FarAway(Backend):
    def make(self, num_envs, device):
        return FarEnv()
