"""A stand-in for IsaacGymEnvs 1.5.1. Tests against it prove only the rules that it models."""

from omegaconf import OmegaConf

# As upstream, these raise if someone has registered them first.
OmegaConf.register_new_resolver("eq", lambda a, b: a.lower() == b.lower())
OmegaConf.register_new_resolver("resolve_default", lambda default, x: default if x == "" else x)


def make(*args, **kwargs):
    raise AssertionError("make() takes its task from the calling Hydra app, and ignores the seed")
