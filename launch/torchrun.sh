#!/usr/bin/env bash
# Runs a Python script, or any other program, under torchrun.
#
#   launch/torchrun.sh train.py --dir runs/a                    # this node
#   NODES=2 MASTER_ADDR=node1 launch/torchrun.sh ./trainer      # the same on each of several
#
# RANKS_PER_NODE is by default one for each visible GPU, or 4 without. MASTER_PORT, the port of the
# c10d store, is 29500. RESTARTS is torchrun's --max-restarts, and JOB_ID tells apart the jobs that
# share a rendezvous; both are 0.
set -euo pipefail
: "${1:?usage: [NODES=n MASTER_ADDR=host] [RANKS_PER_NODE=n] [RESTARTS=n] $0 PROGRAM [ARGUMENT...]}"
# shellcheck source=launch/ranks.sh
source "$(dirname "$0")/ranks.sh"

options=(--nproc-per-node "$RANKS_PER_NODE" --max-restarts "${RESTARTS:-0}")
if ((${NODES:-1} > 1)); then
  options+=(--nnodes "$NODES" --rdzv-backend c10d --rdzv-id "${JOB_ID:-0}"
    --rdzv-endpoint "${MASTER_ADDR:?name the first node}:${MASTER_PORT:-29500}")
else
  options+=(--standalone --local-addr localhost)
fi
if [[ $1 != *.py ]]; then options+=(--no-python); fi
exec torchrun "${options[@]}" -- "$@"
