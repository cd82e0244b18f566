#!/usr/bin/env bash
# The first process of the namespaces that hosts.py makes. It joins the hosts by a bridge, prints a
# line, and ends when its input does, which ends every process on them.
#
#   network.sh FOLDER COUNT
set -euo pipefail
folder=$1 count=$2

mount -t tmpfs tmpfs /dev/shm
echo 'hosts: files' >"$folder/nsswitch.conf"
mount --bind "$folder/nsswitch.conf" /etc/nsswitch.conf
ip link add switch up type bridge

for ((i = 0; i < count; i++)); do
  host=node$i
  # As on Debian, a host's own name resolves to 127.0.1.1.
  {
    printf '127.0.0.1 localhost\n127.0.1.1 %s\n' "$host"
    for ((j = 0; j < count; j++)); do ((i == j)) || echo "10.77.0.$((j + 1)) node$j"; done
  } >"$folder/$host.hosts"
  read -r holder < <(unshare --net --uts --mount sh -c 'echo $$; exec sleep infinity')
  echo "$holder" >"$folder/$host.pid"
  ip link add "$host" up master switch type veth peer name eth0 netns "$holder"
  nsenter --target "$holder" --net --uts --mount sh -ec "
    hostname $host
    mount --bind \"\$0\" /etc/hosts
    ip link set lo up
    ip address add 10.77.0.$((i + 1))/24 dev eth0
    ip link set eth0 up" "$folder/$host.hosts"
done

echo ready
read -r || true
