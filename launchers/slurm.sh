#!/usr/bin/env bash
# A sweep as a Slurm job array. A job that is requeued resumes where it stopped.
#   launchers/slurm.sh algo=sac,td3,tqc seed=0,1,2 hydra.launcher.partition=gpu
exec "${PYTHON:-python}" -m pql_hydra.train -m hydra/launcher=slurm "$@"
