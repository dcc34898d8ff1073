#!/bin/bash
# Runs a command once for each GPU of the allocation, with tensor parallelism inside each node and
# data parallelism across them:
#
#   export TOPOD_SERVER=topod.example:7433 TOPOD_CA=ca.crt TOPOD_TOKEN_FILE=~/.topod-token
#   sbatch train.sbatch python train.py
#
# The token needs the role `operator` on slurm-*.

#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=8
#SBATCH --exclusive
set -euo pipefail

: "${TOPOD_SERVER:?set it to the address of the daemon}" "${1:?name the command to run}"
job=slurm-$SLURM_JOB_ID
gpus=${SLURM_GPUS_PER_NODE##*:} # "8", or with a type, "h100:8"

topoctl apply "$job" --tp "$gpus" --dp "$SLURM_JOB_NUM_NODES" \
    --hosts "$SLURM_JOB_NODELIST" --devices-per-host "$gpus" -m "Slurm job $SLURM_JOB_ID"
trap 'topoctl delete "$job" --force' EXIT

# Each task takes its host's name and devices from Slurm's variables.
srun --cpus-per-task="$SLURM_CPUS_ON_NODE" topoctl exec "$job" --timeout 10m --max-restarts 2 -- "$@"
