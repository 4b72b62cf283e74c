"""The network interfaces of a Linux machine, in the order in which NCCL and gloo see them."""

from __future__ import annotations

import ctypes
import ipaddress
import os
import socket
from typing import Any, Iterator, NamedTuple

from ..system import read

IFF_RUNNING = 0x40
# Where the address lies in a sockaddr, and how long it is.
LAYOUTS = {int(socket.AF_INET): (4, 4), int(socket.AF_INET6): (8, 16)}


class IfAddrs(ctypes.Structure):
    """The first members of struct ifaddrs."""

    _fields_ = (
        ("next", ctypes.c_void_p),
        ("name", ctypes.c_char_p),
        ("flags", ctypes.c_uint),
        ("address", ctypes.c_void_p),
        ("netmask", ctypes.c_void_p),
    )


class Address(NamedTuple):
    """One address of an interface. `prefix` is the length of its subnet's prefix."""

    interface: str
    ip: ipaddress.IPv4Address | ipaddress.IPv6Address
    prefix: int
    running: bool


def _entries() -> Iterator[IfAddrs]:
    libc, first = ctypes.CDLL(None, use_errno=True), ctypes.c_void_p()
    if libc.getifaddrs(ctypes.byref(first)):
        raise OSError(ctypes.get_errno(), "getifaddrs failed")
    pointer = first.value
    while pointer:
        entry = IfAddrs.from_address(pointer)
        yield entry
        pointer = entry.next
    libc.freeifaddrs(first)


def addresses() -> list[Address]:
    """Returns every IP address of this machine."""
    found = []
    for entry in _entries():
        family = ctypes.c_ushort.from_address(entry.address).value if entry.address else 0
        if family in LAYOUTS and entry.netmask:
            offset, length = LAYOUTS[family]
            ip = ipaddress.ip_address(ctypes.string_at(entry.address + offset, length))
            mask = int.from_bytes(ctypes.string_at(entry.netmask + offset, length), "big")
            found.append(Address(os.fsdecode(entry.name), ip, bin(mask).count("1"), bool(entry.flags & IFF_RUNNING)))
    return found


def _with_default_route(root: str) -> list[str]:
    names = []
    for line in (read(root + "/proc/net/route") or "").splitlines():
        name, destination = line.split()[:2]
        if destination == "00000000":
            names.append(name)
    return names


def _scope(address: Address) -> str:
    if address.ip.is_loopback:
        return "host"
    if address.ip.version == 6 and address.ip.is_link_local:
        return "link"
    return "global"


def describe(own: list[Address], root: str = "") -> list[dict[str, Any]]:
    """Returns each interface with its first address, which is the one that NCCL and gloo take."""
    default_routes = _with_default_route(root)
    described: dict[str, dict[str, Any]] = {}
    for address in own:
        name = address.interface
        if name in described:
            continue
        speed = (read(f"{root}/sys/class/net/{name}/speed") or "").strip()
        described[name] = {
            "name": name,
            "address": str(address.ip),
            "prefix": address.prefix,
            "scope": _scope(address),
            "running": address.running,
            "mbps": int(speed) if speed.isdigit() and int(speed) else None,  # a virtual adapter says -1
            "bridge": os.path.isdir(f"{root}/sys/class/net/{name}/bridge"),
            "default_route": name in default_routes,
        }
    return list(described.values())


def of_host_name(own: list[Address]) -> str | None:
    """Returns the interface that the host's name resolves to, or None if it resolves to none of this machine's."""
    try:
        results = socket.getaddrinfo(socket.gethostname(), None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return None
    for *_, endpoint in results:
        ip = ipaddress.ip_address(str(endpoint[0]).partition("%")[0])
        for address in own:
            if ip == address.ip or (ip.is_loopback and address.ip.is_loopback):
                return address.interface
    return None
