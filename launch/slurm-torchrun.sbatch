#!/usr/bin/env bash
# One torchrun on each of Slurm's nodes. Options to sbatch override those below.
#
#   sbatch --nodes 2 launch/slurm-torchrun.sbatch train.py --dir runs/a
#
# RANKS_PER_NODE is by default one for each GPU, and RESTARTS, torchrun's --max-restarts, is 0.
# MASTER_PORT follows by default from the job's number.
#
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=16
set -euo pipefail

MASTER_ADDR=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)
port=${MASTER_PORT:-$((20000 + SLURM_JOB_ID % 10000))}
options=(--nnodes "$SLURM_JOB_NUM_NODES" --nproc-per-node "${RANKS_PER_NODE:-gpu}"
  --max-restarts "${RESTARTS:-0}"
  --rdzv-backend c10d --rdzv-id "$SLURM_JOB_ID" --rdzv-endpoint "$MASTER_ADDR:$port")
if [[ $1 != *.py ]]; then options+=(--no-python); fi
exec srun --cpus-per-task "$SLURM_CPUS_PER_TASK" --kill-on-bad-exit=1 torchrun "${options[@]}" -- "$@"
