#!/usr/bin/env bash
# One Slurm task for each GPU, on one node or several. Options to sbatch override those below.
#
#   sbatch --nodes 2 launch/slurm.sbatch ./trainer --dir runs/a
#
# MASTER_PORT, the port of the c10d store, follows by default from the job's number.
#
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=4
set -euo pipefail

# For c10d, should the trainer use it. Jobs that share a node get different ports.
MASTER_ADDR=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)
export MASTER_ADDR MASTER_PORT=${MASTER_PORT:-$((20000 + SLURM_JOB_ID % 10000))}

# An MPI trainer may need its plug-in named: SLURM_MPI_TYPE=pmix sbatch ...
exec srun --cpus-per-task "$SLURM_CPUS_PER_TASK" --kill-on-bad-exit=1 "$@"
