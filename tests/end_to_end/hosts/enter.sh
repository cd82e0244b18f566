#!/usr/bin/env bash
# Stands in for ssh between the hosts of hosts.py.
#
#   enter.sh HOST COMMAND...
set -euo pipefail
holder=$(<"$RANKMETER_HOSTS/$1.pid")
shift
exec nsenter --target "$holder" --net --uts --mount env --chdir "$PWD" sh -c "$*"
