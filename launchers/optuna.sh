#!/usr/bin/env bash
# A search for the best evaluation return, over the space in cfg/hydra/sweeper/search.yaml.
#   launchers/optuna.sh task=Ant max_seconds=120 hydra.sweeper.n_trials=30
exec "${PYTHON:-python}" -m pql_hydra.train -m hydra/sweeper=search "$@"
