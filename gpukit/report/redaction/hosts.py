"""Hosts and their domains: those that the records name, and other machines in those domains."""

import re
import string
from collections.abc import Iterator

from gpukit.hostlists import short_name
from gpukit.report.redaction.addresses import Addresses
from gpukit.report.redaction.masks import Masks, Replacement
from gpukit.report.redaction.names import Names

_HOSTLIST = re.compile(r"(?<![\w.-])([\w.-]+)\[\d+(?:[,-][\d,-]*\]|[\d,-]*…)")  # or one cut short
_START_OF_AN_ADDRESS = re.compile(r"(\d+\.){3}\d*|ip-(\d+-){3}\d*")
_DOTTED_NAME = re.compile(r"(?<![\w-])[\w-]{1,63}(?:\.[\w-]{1,63}){1,12}")
# What follows a host's name may be a file's ending, as in gpu01.tar.gz.
_SURELY_A_DOMAIN = re.compile(
    r"(?:[a-z0-9-]+\.)+(?:com|org|net|edu|gov|mil|int|io|ai|cloud|internal|local|lan|corp"
    r"|(?!gz|xz|py|sh|md|pt|so|js)[a-z]{2})"
)
# These tell nothing by themselves, and are everyday words, as in /usr/local.
_COMMON_DOMAINS = {"local", "localdomain", "lan", "internal", "home", "cluster", "corp", "private"}


class Hosts:
    """Learns hosts and domains, adds them to the names, and finds what is made of them."""

    def __init__(self, masks: Masks, names: Names, addresses: Addresses) -> None:
        self._masks, self._names, self._addresses = masks, names, addresses
        self._full_names: dict[str, str] = {}
        self._short_names: dict[str, str] = {}
        """The masks, by names in lower case."""
        self._stems: set[str] = set()
        self._domains: set[str] = set()

    def add(self, name: str) -> None:
        """Give a host's short and full name one mask, unless another domain has that short name."""
        short = short_name(name)
        self._stems |= {each.rstrip(string.digits).lower() for each in (name, short)}
        if not name or self._addresses.add_host(name):
            return
        is_namesake = name != short and self._full_names.setdefault(short, name) != name
        mask = self._masks.of("host", name if is_namesake else short)
        self._names.add(name, mask, any_case=True)
        self._add_short_name(short, mask)
        if name != short:  # a history numbers namesakes, as in gpu01.east#2
            self.add_domain(name.removeprefix(f"{short}.").partition("#")[0])

    def add_domain(self, domain: str) -> None:
        """Add a domain, and those above it but for the top one."""
        labels = domain.lower().strip(".").split(".")
        for first in range(max(1, len(labels) - 1)):
            each = ".".join(labels[first:])
            if each not in _COMMON_DOMAINS and re.search("[a-z]", each):
                self._domains.add(each)
                self._names.add(each, self._masks.of("domain", each), any_case=True)

    def learn(self, text: str) -> None:
        """Note the domains in which a text has known hosts, and other hosts in known domains."""
        for name in dict.fromkeys(_DOTTED_NAME.findall(text.lower())):
            short, _, rest = name.partition(".")
            if short in self._short_names and _SURELY_A_DOMAIN.fullmatch(rest):
                self.add_domain(rest)
            # A name of letters, as in data.example.org, is too likely to be a word elsewhere.
            elif re.fullmatch(r"[a-z].*\d.*", short) and self._split(name):
                self._add_short_name(short, self._masks.of("host", short))

    def find(self, text: str) -> Iterator[Replacement]:
        """Find the full names of machines in the known domains."""
        for found in _DOTTED_NAME.finditer(text):
            if parts := self._split(found[0].lower()):
                host, domain = parts
                mask = self._short_names.get(host) or self._masks.of("host", host)
                end = found.start() + len(f"{host}.{domain}")
                yield Replacement(found.start(), end, f"{mask}.{self._masks.of('domain', domain)}")

    def find_hostlists(self, text: str) -> Iterator[Replacement]:
        """Find the folded lists of hosts. Each gets one mask, since it holds no name in full."""
        for found in _HOSTLIST.finditer(text):
            is_known = found[1].rstrip(string.digits).lower() in self._stems
            if is_known or _START_OF_AN_ADDRESS.fullmatch(found[1]):
                yield Replacement(*found.span(), "host[…]")

    def _add_short_name(self, short: str, mask: str) -> None:
        self._names.add(short, self._short_names.get(short, mask), any_case=True)
        self._short_names.setdefault(short.lower(), mask)

    def _split(self, name: str) -> tuple[str, str] | None:
        """Split a name into a host and its known domain, which a file's ending may follow."""
        labels = name.split(".")
        for first in range(len(labels)):
            for last in range(len(labels), first, -1):
                if (domain := ".".join(labels[first:last])) in self._domains:
                    return (".".join(labels[:first]), domain) if first else None
        return None
