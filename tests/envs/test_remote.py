"""An environment in a process of its own."""

import contextlib

import pytest
import torch
from support.far_away import FarAway
from support.runs import config_of, small

from pql_hydra import TrainingError
from pql_hydra.envs.remote import RemoteEnv


def test_the_whole_protocol_crosses_the_pipe_and_a_dead_worker_can_be_saved():
    config = config_of(*small())
    with contextlib.closing(RemoteEnv(FarAway(config.task, config.sim), 2, "cpu")) as env:
        assert (env.dt, env.drops_time_outs) == (0.004, True)
        env.load_lasting_state({"level": torch.tensor([1.0, 2.0])}, 0)
        assert env.lasting_state()["level"].tolist() == [2, 3]
        env.set_run_steps(10)
        assert env.reset(0).tolist() == [[12], [13]]
        assert env.explosion_cause() == "The knee broke." and env.flag_terms() == {"success"}
        with pytest.raises(TrainingError, match="status 7"):
            env.step(torch.zeros(2, 1))
        assert env.lasting_state()["level"].tolist() == [2, 3] and env.state_dict() is None
