#!/usr/bin/env bash
# Starts a bundle in a root file system that has only bash and a few of coreutils, and succeeds if
# it fails there for want of a GPU alone. It needs user namespaces, which many containers forbid.
#
#   tests/gpu/check_bundle.sh DIR
set -euo pipefail

bundle=${1:?usage: tests/gpu/check_bundle.sh DIR}
bare=$(mktemp -d)
trap 'rm -rf "$bare"' EXIT

tools=(/bin/{bash,cat,ln,mkdir,mktemp} /usr/bin/{dirname,env,realpath,tail,timeout})
mapfile -t libraries < <(ldd "${tools[@]}" | grep -o '/[^ ]* (0x' | cut -d' ' -f1 | sort -u)
cp -L --parents "${tools[@]}" "${libraries[@]}" "$bare"
cp -r "$bundle" "$bare/bundle"
mkdir -p "$bare"/{dev/shm,proc,tmp}
touch "$bare"/dev/{null,urandom}

status=0
# shellcheck disable=SC2016  # The inner shell expands it.
unshare --map-root-user --mount --pid --fork bash -ec '
  for device in null urandom; do mount --bind "/dev/$device" "$1/dev/$device"; done
  mount -t proc proc "$1/proc"
  exec unshare --root "$1" /usr/bin/env -i PATH=/bin:/usr/bin HOME=/tmp /bundle/run.sh
' bash "$bare" || status=$?
if ((status != 3)); then
  echo "The bundle ended with status $status, and not with 3 for a missing GPU." >&2
  exit 1
fi
echo "The bundle starts in a bare root file system, and lacks only a GPU."
