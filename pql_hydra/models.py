"""The earlier path of the shipped models, which users' copies of `td3.py` import."""

import sys

from pql_hydra.networks import actor_critic

sys.modules[f"{__name__}.actor_critic"] = actor_critic
