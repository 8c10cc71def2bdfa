#!/usr/bin/env bash
# A sweep on Ray: on the cluster at RAY_ADDRESS if that is set, and otherwise on this machine.
#   launchers/ray.sh algo=sac,td3,tqc seed=0,1,2
launcher=ray_local
if [ -n "${RAY_ADDRESS:-}" ]; then launcher=ray_cluster; fi
exec "${PYTHON:-python}" -m pql_hydra.train -m "hydra/launcher=$launcher" "$@"
