#!/usr/bin/env bash
# Runs a trainer under Open MPI.
#
#   launch/mpirun.sh ./trainer --dir runs/a                     # this node
#   HOSTS=node1,node2 launch/mpirun.sh python train.py          # several, over ssh
#
# RANKS_PER_NODE is by default one for each visible GPU, or 4 without. MASTER_PORT, the port of the
# c10d store, is 29500.
set -euo pipefail
: "${1:?usage: [HOSTS=a,b] [RANKS_PER_NODE=n] $0 PROGRAM [ARGUMENT...]}"
# shellcheck source=launch/ranks.sh
source "$(dirname "$0")/ranks.sh"

# Unbound, so that the logger's threads need not share the trainer's core.
options=(--bind-to none --oversubscribe)
if ((EUID == 0)); then options+=(--allow-run-as-root); fi
if [[ -n ${HOSTS-} ]]; then
  IFS=, read -ra hosts <<<"$HOSTS"
  slots=$(printf "%s:$RANKS_PER_NODE," "${hosts[@]}")
  options+=(-n $((${#hosts[@]} * RANKS_PER_NODE)) --host "${slots%,}" -x PATH)
  # For c10d, should the trainer use it.
  options+=(-x MASTER_ADDR="${hosts[0]}" -x MASTER_PORT="${MASTER_PORT:-29500}")
else
  options+=(-n "$RANKS_PER_NODE")
  export MASTER_ADDR=localhost MASTER_PORT=${MASTER_PORT:-29500}
fi
exec mpiexec "${options[@]}" "$@"
