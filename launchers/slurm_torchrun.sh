#!/usr/bin/env bash
# One run on every GPU of a Slurm job. Submit it from a folder that all its machines share:
#   sbatch --nodes=2 --gpus-per-node=4 launchers/slurm_torchrun.sh task=Humanoid num_envs=32768
# A job that is requeued resumes. To go on with an earlier run, give resume=FOLDER.
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --requeue
set -euo pipefail

folder="outputs/slurm-$SLURM_JOB_ID"
keys=("hydra.run.dir=$folder" "$@")
for key in "$@"; do
    case "$key" in
        hydra.run.dir=*) folder="${key#*=}" keys=("$@") ;;
        resume=*) folder="" keys=("$@") && break ;;
    esac
done
if [[ ${SLURM_RESTART_COUNT:-0} -gt 0 && -n $folder && -e $folder/config.yaml ]]; then
    keys=("resume=$folder")
fi

# Seconds that torchrun leaves for the last save, after a signal.
export TORCH_ELASTIC_SHUTDOWN_TIMEOUT="${TORCH_ELASTIC_SHUTDOWN_TIMEOUT:-600}"
# This script runs on the job's first machine, where the processes meet.
exec srun "${PYTHON:-python}" -m torch.distributed.run \
    --nnodes="$SLURM_JOB_NUM_NODES" --nproc-per-node="${PROCESSES_PER_NODE:-gpu}" \
    --rdzv-backend=c10d --rdzv-id="$SLURM_JOB_ID" \
    --rdzv-endpoint="$(hostname):$((20000 + SLURM_JOB_ID % 10000))" \
    -m pql_hydra.train "${keys[@]}"
