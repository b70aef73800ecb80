"""Lists of hosts in the short notation of Slurm and ClusterShell, such as `gpu[01-20],login`."""

import re
from collections.abc import Iterable

from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet, NodeSetException

from gpukit import limits
from gpukit.text import shorten

# A name that began with a dash would be an option to ssh.
_NAME = re.compile(r"\w[\w.@:%/-]*")
# Slurm 22.05 takes a range only at the end of a name.
_ENDS_IN_A_NUMBER = re.compile(r"(?:[\w.-]*[a-zA-Z_.-])\d{1,18}", re.ASCII)
_RANGES = re.compile(r"\[([^\[\]]*)\]")


def hostlist(names: Iterable[str]) -> str:
    """Fold names into `login,n[01-03,07]`."""
    names = set(names)
    numbered = set(filter(_ENDS_IN_A_NUMBER.fullmatch, names))
    folded = NodeSet.fromlist(numbered, resolver=RESOLVER_NOGROUP)
    folded.fold_axis = [-1]
    parts = re.split(r",(?![\d,-]*\])", str(folded)) if numbered else []
    return ",".join(sorted([*parts, *(names - numbered)]))


def brief_hostlist(names: Iterable[str]) -> str:
    """Fold names for a message, and cut the list if it is long."""
    return shorten(hostlist(names), 300)


def short_name(host: str) -> str:
    """Return a host's name without its domain. An IP address stays whole."""
    short = host.partition(".")[0]
    return host if short.rpartition("@")[2].isdecimal() else short


def expand(text: str) -> list[str]:
    """List the hosts of a hostlist, each once. Spaces and line breaks count as commas."""
    shown = repr(shorten(text, 60))
    too_many = ValueError(f"{shown} has over {limits.HOSTS:,} hosts, which is the limit")
    ranges = re.findall(r"(\d{1,100})-(\d{1,100})", ",".join(_RANGES.findall(text)))
    if sum(int(last) - int(first) for first, last in ranges) > limits.HOSTS:
        raise too_many
    try:
        hosts = NodeSet(",".join(text.replace(",", " ").split()), resolver=RESOLVER_NOGROUP)
    except NodeSetException as error:
        raise ValueError(f"{shown} is not a list of hosts such as gpu[01-20]: {error}") from None
    if len(hosts) > limits.HOSTS:
        raise too_many
    if not hosts:
        raise ValueError("the list of hosts is empty")
    for host in hosts:
        if not _NAME.fullmatch(host):
            raise ValueError(f"{shorten(host, 60)!r} cannot be the name of a host")
    return list(hosts)
