"""The first process of the namespaces that hosts.py makes, which joins the hosts by a bridge.

    network.py FOLDER HOST...

It then obeys the lines `cut HOST` and `restore HOST`, and prints `ready` before each. It ends when
its input does, which ends every process on the hosts.
"""

import signal
import subprocess
import sys
from pathlib import Path

from pyroute2 import IPRoute, netns

folder, names = Path(sys.argv[1]), sys.argv[2:]
addresses = {name: f"10.77.0.{number}" for number, name in enumerate(names, 1)}


def hold_namespaces(name):
    """Starts a process that keeps the host in being, and returns its id."""
    # As on Debian, a host's own name resolves to 127.0.1.1.
    known = {"localhost": "127.0.0.1", **addresses, name: "127.0.1.1"}
    hosts = folder / f"{name}.hosts"
    hosts.write_text("".join(f"{address} {host}\n" for host, address in known.items()))
    script = 'hostname "$0"; mount --bind "$1" /etc/hosts; echo $$; exec sleep infinity'
    command = ["unshare", "--net", "--uts", "--mount", "sh", "-ec", script, name, hosts]
    holder = int(subprocess.Popen(command, stdout=subprocess.PIPE).stdout.readline())
    (folder / f"{name}.pid").write_text(str(holder))
    return holder


def bring_up(holder, address):
    netns.pushns(f"/proc/{holder}/ns/net")
    with IPRoute() as inside:
        [loopback], [eth0] = inside.link_lookup(ifname="lo"), inside.link_lookup(ifname="eth0")
        inside.link("set", index=loopback, state="up")
        inside.addr("add", index=eth0, address=address, prefixlen=24)
        inside.link("set", index=eth0, state="up")
    netns.popns()


subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "/dev/shm"], check=True)
(folder / "nsswitch.conf").write_text("hosts: files\n")
subprocess.run(["mount", "--bind", folder / "nsswitch.conf", "/etc/nsswitch.conf"], check=True)

with IPRoute() as outside:
    outside.link("add", ifname="switch", kind="bridge", state="up")
    [switch] = outside.link_lookup(ifname="switch")
    for name, address in addresses.items():
        holder = hold_namespaces(name)
        peer = {"ifname": "eth0", "net_ns_pid": holder}
        outside.link("add", ifname=name, kind="veth", peer=peer, master=switch, state="up")
        bring_up(holder, address)

    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # Orphans come here, and must leave no zombies.
    print("ready", flush=True)
    for order, name in map(str.split, sys.stdin):
        outside.link("set", ifname=name, master={"cut": 0, "restore": switch}[order])
        print("ready", flush=True)
