"""Toy tasks whose right answers can be worked out by hand."""

import os
import signal
import time

import torch

from pql_hydra import Outcome, Task
from pql_hydra.algorithms.sac import SACAlgorithm

LIMIT = 5


def counter_length(world, episode):
    """From 1 to 7 steps, so that some episodes pass the time limit."""
    return 1 + (world + 3 * episode) % 7


def counter_reward(world, episode, step):
    return 1 + world / 16 + episode / 4 + step / 128


def toy(name, *overrides):
    return [f"task.target=support.toys:{name}", *overrides]


class Counter(Task):
    """Observes (world, episode, step), and hands out its own state to be overwritten."""

    max_episode_steps = LIMIT
    action_low, action_high = [-1.0, 0.5], [3.0, 0.75]

    def __init__(self, num_envs, device, explode_at=None, explode_to="nan"):
        super().__init__(num_envs, device)
        self.state = torch.zeros(num_envs, 3, device=device)
        self.state[:, 0] = torch.arange(num_envs)
        self.explode_at, self.explode_to = explode_at, float(explode_to)

    def reset(self, mask):
        self.state[:, 1] += mask
        self.state[:, 2].masked_fill_(mask, 0)

    def step(self, action):
        low, high = action.new_tensor(self.action_low), action.new_tensor(self.action_high)
        assert ((action >= low) & (action <= high)).all()
        world, episode, step = self.state.unbind(1)
        reward = counter_reward(world, episode, step)
        step += 1
        ended = step >= counter_length(world, episode)
        if self.explode_at:
            step.masked_fill_((world == 0) & (step == self.explode_at), self.explode_to)
        return Outcome(reward, ended, {"success": ended})

    def observe(self):
        return self.state


class Constant(Task):
    """Reward 1 for five steps. The time is not observed."""

    max_episode_steps = 5
    action_low, action_high = [-1.0], [1.0]

    def reset(self, mask):
        self.just_reset = mask.clone()

    def step(self, action):
        return Outcome(torch.ones(self.num_envs), torch.zeros(self.num_envs, dtype=torch.bool))

    def observe(self):
        return torch.ones(self.num_envs, 1)


class Offset(Constant):
    """Observations with mean 100 and std 50, a privileged column, and lopsided bounds."""

    action_low, action_high = Counter.action_low, Counter.action_high

    def observe(self):
        return 100 + self.uniform(-1, 1, 4) * 50 * 3**0.5

    def privileged(self):
        return 7 + self.uniform(-1, 1, 1)


class Named(Constant):
    looks = 0

    def observe(self):
        self.looks += 1
        return {"joints": torch.ones(self.num_envs, 2), "height": torch.full((self.num_envs, 1), 2)}

    def privileged(self):
        return {"mass": torch.full((self.num_envs, 1), 3.0)}


class GlobalNoise(Constant):
    def observe(self):
        return torch.rand(self.num_envs, 2)


class Commanded(Constant):
    """Two columns never move."""

    def observe(self):
        return torch.cat(
            [self.uniform(-1, 1, 1), self.uniform(0.3, 0.3, 1), self.uniform(300, 300, 1)], 1
        )


class Unbounded(Constant):
    action_low, action_high = [-float("inf")], [float("inf")]


class Misshapen(Constant):
    def step(self, action):
        return Outcome(torch.ones(self.num_envs, 2), torch.zeros(self.num_envs, dtype=torch.bool))


class Faulty(Constant):
    """The training worlds raise, or send this process a signal, at step `at`."""

    def __init__(self, num_envs, device, at=10, how="raise"):
        super().__init__(num_envs, device)
        self.at, self.how, self.steps = at, how, 0

    def step(self, action):
        self.steps += 1
        if self.steps == self.at and self.num_envs > 2:
            if self.how == "raise":
                raise ZeroDivisionError("the actor broke")
            os.kill(os.getpid(), getattr(signal, self.how))
        return super().step(action)


class FaultyInEvaluation(Constant):
    def step(self, action):
        if self.num_envs == 2:
            raise ZeroDivisionError("evaluation broke")
        return super().step(action)


class InfiniteTerm(Constant):
    def step(self, action):
        return super().step(action)._replace(info={"wait": torch.full((len(action),), torch.inf)})


class FaultyAlgorithm(SACAlgorithm):
    """`algo.name` says which fault strikes at the tenth update."""

    calls = 0

    def value_loss(self, batch, noise):
        loss, metrics = super().value_loss(batch, noise)
        return self.strike("value", loss), metrics

    def policy_loss(self, batch, noise):
        loss, metrics = super().policy_loss(batch, noise)
        return self.strike("policy", loss), metrics

    def strike(self, half, loss):
        self.calls += 1
        if self.calls == 10 and self.settings.name == f"{half}_raises":
            raise ZeroDivisionError(f"the {half} learner broke")
        if self.calls == 10 and self.settings.name == f"{half}_nan":
            return loss * float("nan")
        return loss


class Scripted(Task):
    """Pays `pay` a step, for up to 10. Environment i succeeds, and so ends, at step `succeed[i]`,
    and its state becomes `explode_to` at step `explode[i]`. 0 is never, and the lists repeat."""

    max_episode_steps = 10
    action_low, action_high = [-1.0], [1.0]

    def __init__(self, num_envs, device, pay=1.0, succeed=(0,), explode=(0,), explode_to=5e4):
        super().__init__(num_envs, device)
        self.pay, self.explode_to = pay, float(explode_to)
        self.succeed = torch.tensor(list(succeed) * num_envs)[:num_envs]
        self.explode = torch.tensor(list(explode) * num_envs)[:num_envs]
        self.age = torch.zeros(num_envs)

    def reset(self, mask):
        self.age = self.age.masked_fill(mask, 0)

    def step(self, action):
        self.age = self.age + 1
        success, ones = self.age == self.succeed, torch.ones(self.num_envs)
        info = {"success": success, "early": self.age == 1, "alive": ones, "error": 3 * ones}
        return Outcome(self.pay * ones, success, info)

    def observe(self):
        exploded = (self.age == self.explode) & (self.age > 0)
        speed = torch.zeros(self.num_envs).masked_fill(exploded, self.explode_to)
        return {"age": self.age[:, None], "speeds": torch.stack([0 * self.age, speed], 1)}


class Bonus(Constant):
    """An action above 0.9 earns a million. Short of that, the lower it is, the more it earns."""

    max_episode_steps = 1

    def step(self, action):
        goal = action[:, 0] > 0.9
        return Outcome(torch.where(goal, 1e6, -action[:, 0]), torch.ones_like(goal))


class Fading(Constant):
    """The reward follows the run's step, and so does a level that each reset sets."""

    def reset(self, mask):
        self.level = self.run_info.steps.clone()

    def step(self, action):
        weight = self.run_info.steps.expand(self.num_envs).float()
        return Outcome(weight, weight < 0, {"level": self.level})


class Drifting(SACAlgorithm):
    """One process's temperature goes wrong once, as by rounding."""

    def policy_step(self, loss):
        super().policy_step(loss)
        if os.environ["RANK"] == "1" and self.policy_optimizer.step0 == 3:
            self.log_alpha.data += 1e-3


class SlowToEvaluate(Constant):
    max_episode_steps = 40

    def step(self, action):
        time.sleep(0.1 * self.run_info.evaluating)
        return super().step(action)
