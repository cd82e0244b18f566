"""Chooses the address at which a rank listens.

What the hostname resolves to is 127.0.1.1 on many hosts, or nothing. But every rank reaches the
store, so the addresses from which they do so are on one network.
"""

import contextlib
import fcntl
import ipaddress
import os
import socket
import struct
from pathlib import Path

_SIOCGIFADDR = 0x8915


def is_remote(address: str | None) -> bool:
    """Whether another host could reach it."""
    return address is not None and not ipaddress.ip_address(address.partition("%")[0]).is_loopback


def choose(own: str | None, other: str | None, one_host: bool) -> str:
    """An address of this host.

    Args:
        own: The address from which this rank reaches the store, if that has a server.
        other: Such an address of any rank, which is not on loopback.
        one_host: Whether all ranks have the same hostname.
    """
    if interfaces := os.environ.get("GLOO_SOCKET_IFNAME"):
        return _address_of(interfaces.split(",")[0])
    if own is not None and is_remote(own):
        return own
    if other is not None:  # This is the store's own host.
        return _source_towards(other)
    if one_host:
        return own or "127.0.0.1"
    # The store is a file, or lies behind a tunnel.
    with contextlib.suppress(OSError):
        for *_, address in socket.getaddrinfo(socket.gethostname(), None, type=socket.SOCK_STREAM):
            if is_remote(str(address[0])):
                return str(address[0])
    return _address_of(_routed_interface())


def _source_towards(address: str) -> str:
    """Asks the routing table: to connect a datagram socket sends nothing."""
    family, kind, _, _, target = socket.getaddrinfo(address, 9, type=socket.SOCK_DGRAM)[0]
    with socket.socket(family, kind) as probe:
        try:
            probe.connect(target)
        except OSError as error:
            raise RuntimeError(f"this host has no route to a rank at {address}: {error}") from None
        return str(probe.getsockname()[0])


def _routed_interface() -> str:
    """The one with the widest route, which is the default route if there is one."""
    routes = [line.split() for line in Path("/proc/net/route").read_text().splitlines()[1:]]
    if not routes:
        raise RuntimeError("this host has no address that others reach; set GLOO_SOCKET_IFNAME")
    return min(routes, key=lambda route: int(route[7], 16).bit_count())[0]


def _address_of(interface: str) -> str:
    with contextlib.suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as probe:
        answer = fcntl.ioctl(probe, _SIOCGIFADDR, struct.pack("40s", interface.encode()[:15]))
        return socket.inet_ntoa(answer[20:24])
    with contextlib.suppress(OSError):
        for line in Path("/proc/net/if_inet6").read_text().splitlines():
            address = ipaddress.IPv6Address(int(line.split()[0], 16))
            if line.split()[-1] == interface and not address.is_link_local:
                return str(address)
    raise RuntimeError(
        f"{socket.gethostname()} has no address on {interface}; see GLOO_SOCKET_IFNAME"
    )
