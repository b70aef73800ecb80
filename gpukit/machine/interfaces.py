"""IP interfaces, and the one by which other machines are to reach this one."""

import ipaddress
import socket
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import psutil

from gpukit.machine import sysfs
from gpukit.records import Record


class Interface(Record):
    name: str
    ip: str
    subnet: str = ""
    mtu: int
    gbit_s: float | None = None
    """None if it is unknown, or if no device is behind it: a veth claims 10 Gb/s regardless."""


def read_interfaces() -> list[Interface]:
    """List those that are up and have an address: the default route's first, and loopback last."""
    addresses, found = psutil.net_if_addrs(), []
    for name, stats in psutil.net_if_stats().items():
        if (address := _address_among(addresses.get(name, ()))) and stats.isup:
            is_real = sysfs.path(f"/sys/class/net/{name}/device").exists()
            gbit_s = stats.speed / 1000 if is_real and stats.speed else None
            ip, subnet = str(address.ip), str(address.network)
            found.append(Interface(name=name, ip=ip, subnet=subnet, mtu=stats.mtu, gbit_s=gbit_s))
    default = _default_route()
    return sorted(found, key=lambda each: (each.name != default, each.name == "lo"))


def first_matching(interfaces: Sequence[Interface], patterns: Sequence[str]) -> Interface | None:
    """Find the interface that the earliest of some patterns, such as `ib*`, names."""
    matches = (i for pattern in patterns for i in interfaces if fnmatchcase(i.name, pattern))
    return next(matches, None)


def _address_among(
    addresses: Sequence["psutil._ntuples.snicaddr"],
) -> ipaddress.IPv4Interface | ipaddress.IPv6Interface | None:
    """Return the first IPv4 address, or else the first of IPv6 that other links can reach."""
    for family in (socket.AF_INET, socket.AF_INET6):
        for each in addresses:
            if each.family == family and not ipaddress.ip_address(each.address).is_link_local:
                prefix = int(ipaddress.ip_address(each.netmask or 0)).bit_count()
                return ipaddress.ip_interface(f"{each.address}/{prefix}")
    return None


def _default_route() -> str | None:
    # Not under GPUKIT_SYSROOT: the names must be those that this process can bind to.
    rows = [line.split() for line in (sysfs.read(Path("/proc/net/route")) or "").splitlines()[1:]]
    metrics = {row[0]: int(row[6]) for row in rows if row[1] == row[7] == "00000000"}
    return min(metrics, key=metrics.__getitem__, default=None)
