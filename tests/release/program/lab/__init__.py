"""A lab's own package, written from the docs of release 0.1.0: an algorithm and a task of terms."""

import torch

from pql_hydra import (
    Algorithm,
    AlgorithmSettings,
    Curriculum,
    Event,
    Metric,
    MLPTD3Model,
    Observation,
    Part,
    Reward,
    Termination,
    TermTask,
    Velocity,
)


class PlainSettings(AlgorithmSettings):
    noise_std: float = 0.1


class Plain(Algorithm):
    """DDPG with no target policy, which also keeps a running mean of its loss."""

    Settings = PlainSettings
    parts = {"mean_loss": Part("value_learner", ("policy_learner",))}

    def __init__(self, model, settings=None):
        super().__init__(model, settings)
        self.register_buffer("mean_loss", torch.zeros(()))

    @classmethod
    def build_model(cls, spec, settings):
        sizes = settings.actor_hidden, settings.critic_hidden
        return MLPTD3Model(spec, *sizes, settings.layer_norm, settings.num_critics)

    def explore(self, obs, noise):
        return (self.model.policy(obs) + self.settings.noise_std * noise).clamp(-1, 1)

    def value_loss(self, batch, noise):
        with torch.no_grad():
            next_q = self.target_critic(batch.next_obs, self.model.policy(batch.next_obs))
            target = batch.reward + batch.discount * next_q.amin(0).squeeze(-1)
        loss = (self.model.critic(batch.obs, batch.action).squeeze(-1) - target).square().mean()
        return loss, {"value/loss": loss}

    def value_step(self, loss):
        super().value_step(loss)
        self.mean_loss.lerp_(loss.detach(), 0.1)

    def policy_loss(self, batch, noise):
        loss = -self.model.critic(batch.obs, self.model.policy(batch.obs)).mean()
        return loss, {"policy/loss": loss, "policy/mean_value_loss": self.mean_loss.clone()}


def angle(task):
    return task.physics.qpos


def speed(task, scale=0.1):
    return scale * task.physics.qvel


def upright(task):
    return task.physics.qpos[:, 0].cos()


def effort(task):
    return (task.action - task.last_action).square().sum(1)


def toppled(task, limit=1.0):
    return task.physics.qpos[:, 0].abs() > limit


def nudge(task, mask, range=(-1.0, 1.0)):
    task.physics.qvel += mask[:, None] * task.uniform(*range, 1)


def weigh(task, mask, range=(0.8, 1.2)):
    factor = task.uniform(*range, 1)
    task.physics.vary("body_mass", factor * task.tensor(task.physics.model.body_mass))
    return factor[:, 0]


def count_episodes(task, mask):
    task.episodes = task.episodes + mask
    return task.episodes


class Pole(TermTask):
    mjcf = __file__.replace("__init__.py", "pole.xml")
    substeps, max_episode_steps, varied_fields = 2, 8, ("body_mass",)
    terms = {
        "angle": Observation(angle, noise=0.01),
        "speed": Observation(speed, privileged=True),
        "upright": Reward(upright, 1.0),
        "effort": Reward(effort, -0.1),
        "height": Metric(upright),
        "toppled": Termination(toppled),
        "nudge": Event(nudge, at="reset", every=0.1),
        "weigh": Event(weigh, at="start"),
        "episodes": Curriculum(count_episodes),
    }

    def __init__(self, physics, terms=None):
        super().__init__(physics, terms)
        self.episodes = torch.zeros(self.num_envs, device=self.device)


def leaning(task, towards=0.0):
    return (task.gravity[:, 0] - towards).square()


def footwork(task):
    feet = task.foot_contacts, task.foot_heights, task.air_time, task.contact_time, task.swing
    joints = task.joint_angles - task.default_pose, task.joint_speeds, task.torques
    base = task.command, task.velocity, task.spin, task.orientation, task.foot_velocities[:, 0]
    size = task.clearance / task.height + task.mass + task.level
    return sum(x.float().mean(1) for x in (*feet, *joints, *base)) + size


class Leaning(Velocity):
    terms = {**Velocity.terms, "leaning": Reward(leaning, -2.0), "footwork": Metric(footwork)}
