"""This machine's DNS domains, from its own files. Asking a name server could hang."""

from gpukit.hostlists import short_name
from gpukit.machine import sysfs


def read_domains(hostname: str) -> tuple[str, ...]:
    """List the domains that the resolver searches, and those that /etc/hosts gives this host."""
    domains = []
    for keyword, *names in _rows("/etc/resolv.conf"):
        if keyword in ("search", "domain"):
            domains += names
    for _address, *names in _rows("/etc/hosts"):
        own = [name for name in names if short_name(name) == short_name(hostname)]
        domains += [name.partition(".")[2] for name in own]
    return tuple(dict.fromkeys(filter(None, (domain.strip(".") for domain in domains))))


def _rows(file: str) -> list[list[str]]:
    lines = (sysfs.read(sysfs.path(file)) or "").splitlines()
    rows = (line.partition("#")[0].split() for line in lines)
    return [row for row in rows if row]
