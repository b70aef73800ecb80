"""Network addresses: IPv4, IPv6 and GIDs, MAC addresses and GUIDs.

A version of four small numbers looks just like an IPv4 address. Only what stands around it tells,
here or elsewhere in the run. Where nothing does, it is masked.
"""

import re
from collections.abc import Iterator
from ipaddress import IPv4Address, IPv6Address, ip_address

from gpukit.report.redaction.masks import Masks, Replacement
from gpukit.report.redaction.names import Names
from gpukit.text import slug

Address = IPv4Address | IPv6Address

_START = r"(?<![a-z0-9])"  # of a word
_END = r"(?![a-z0-9])"
_BYTE = r"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_GROUP = r"[0-9a-f]{1,4}"
_FLAGS = re.IGNORECASE | re.VERBOSE | re.ASCII

# A VBIOS has five parts, of which the last may be letters. tcpdump puts a port there.
_DOTTED = re.compile(
    rf"(?=\d) {_START} (?<!\d\.) {_BYTE}(?:\.{_BYTE}){{3}} {_END}"
    r"(?!\.(?![1-9]\d{3,4}\b)\d | \.(?-i:[A-F][A-F0-9])\b)",
    _FLAGS,
)
_DASHED = re.compile(rf"(?=\d) {_START} {_BYTE}(?:-{_BYTE}){{3}} {_END}", _FLAGS)
_IPV6 = re.compile(
    rf"""
    (?: {_START} | (?<=gids) )                  # NCCL prints no space after `remoteGids`
    (?: (?:{_GROUP}:){{7}}{_GROUP}
    # With `::`, only the ranges in use count. C++ and Python's slices have that sign too.
    |   (?:[23][0-9a-f]{{3}} | f[c-f][0-9a-f]{{2}} | 64:ff9b)
        (?::{_GROUP}){{0,6}} :: (?:{_GROUP}(?::{_GROUP}){{0,6}})?
    |   ::ffff:{_GROUP}:{_GROUP}
    ) {_END} (?!\.\d+\.\d+\.)
    """,
    _FLAGS,
)
_DECIMAL_GID = re.compile(rf"(?<=GID:\ ) 0?{_BYTE} (?::0?{_BYTE}){{15}} \b", _FLAGS)
_HARDWARE = re.compile(
    rf"""
    (?: {_START} | (?<=enx) (?=[0-9a-f]{{12}}\b) )
    (?: [0-9a-f]{{2}} (?::[0-9a-f]{{2}}){{5,}}  # Ethernet's has 6 bytes, and IPoIB's 20
    |   (?=[\d-]{{0,16}}[a-f]) [0-9a-f]{{2}} (?:-[0-9a-f]{{2}}){{5}}    # but not a date
    |   [0-9a-f]{{4}} (?::[0-9a-f]{{4}}){{3}}   # a GUID, as sysfs writes it
    |   (?<=enx) [0-9a-f]{{12}}                 # in the name of an interface
    ) {_END}
    """,
    _FLAGS,
)
_LONG_NUMBER = re.compile(r"\b (?:0x)? ([0-9a-f]{16}) \b", _FLAGS)
_LABELLED_GUID = re.compile(r"guid [\ \t\"':=]+ (?:0x)? ([0-9a-f]{16}) \b", _FLAGS)

_CONTEXT_CHARS = 100
_BEFORE_A_VERSION = re.compile(
    r"""
    (?: [=<>~!]= | \.so\.
    |   (?: versions? | (?<![a-z])(?:ver|rev|fw) | release | firmware | bios
        |   (?:cudnn|cublas|cufft|cufile|curand|cusolver|cusparse|cutensor|nvjpeg|nvinfer) [\w-]*
        |   (?:tensorrt|opencv|ofed|nvidia[-_](?:cu|nv|npp)) [\w.-]*
        |   ninja
        ) (?:\[\])? [\ \t"':=/(>_-]*
    ) \Z
    """,
    _FLAGS,
)
_AFTER_A_VERSION = re.compile(
    r"\+[a-z] | \.(?:post|dev)\d | -(?:py|cp)\d | -microsoft | \.dist-info", _FLAGS
)
_BEFORE_AN_ADDRESS = re.compile(
    r"(?: :// | (?<![a-z])(?:ip|inet|subnet|addr|address|host) [\ \t\"':=]+ ) \Z", _FLAGS
)
_AFTER_AN_ADDRESS = re.compile(r":\d | <\d+> | /\d\d?\b(?![./])", _FLAGS)
_BEFORE_A_SPELT_ADDRESS = re.compile(r"(?<![a-z]) (?:ip|ec2|host|node) - \Z", _FLAGS)
_BEFORE_A_DOMAIN = re.compile(r"(?:\.[a-z][a-z0-9-]+){2,} (?<!\.out) (?<!\.err) \b", _FLAGS)


class Addresses:
    """Learns which numbers are addresses and which are versions, and finds the addresses."""

    def __init__(self, masks: Masks, names: Names) -> None:
        self._masks, self._names = masks, names
        self._addresses: set[str] = set()
        self._versions: set[str] = set()
        self._guids: set[str] = set()

    def add_host(self, name: str) -> bool:
        """Give a host's mask to a name that is an address. Return False if it is not one."""
        if not (address := _parse(name)):
            return False
        self._addresses.add(str(address))
        if _tells_a_machine(address):
            self._masks.of("host", address)
        return True

    def add_versions(self, text: str) -> None:
        """Note the numbers in a text that is known to hold versions."""
        self._versions.update(_DOTTED.findall(text))

    def learn(self, text: str) -> None:
        """Note what a text shows to be an address, a version or a GUID."""
        for found in _DOTTED.finditer(text):
            if _stands_as_address(found):
                self._addresses.add(found[0])
            elif _stands_as_version(found):
                self._versions.add(found[0])
        for written in _IPV6.findall(text):  # a trial's id or a folder has dashes for its colons
            address, dashed = _parse(written), slug(written)
            if address and _tells_a_machine(address) and re.match(r"\w{4}-", dashed):
                self._names.add(dashed, self._masks.of("address", address))
        self._guids.update(guid.lower() for guid in _LABELLED_GUID.findall(text))

    def find(self, text: str, key: str = "") -> Iterator[Replacement]:
        """Find the addresses in a text. Its key in the records may show that it is a version."""
        for found, address in self._ip_addresses(text, key):
            if address and _tells_a_machine(address):
                yield Replacement(*found.span(), self._masks.of("address", address))
            elif address:  # so that no part of it is taken for a GUID
                yield Replacement(*found.span(), found[0])
        guids = [found for found in _LONG_NUMBER.finditer(text) if found[1].lower() in self._guids]
        for found in (*_HARDWARE.finditer(text), *guids):
            digits = re.sub("^0x|[:-]", "", found[0].lower())
            if digits.strip("0") and digits.strip("f"):
                yield Replacement(*found.span(), self._masks.of("mac", ("mac", digits)))

    def _ip_addresses(self, text: str, key: str) -> Iterator[tuple[re.Match[str], Address | None]]:
        for found in _DOTTED.finditer(text):
            if not self._is_version(found, key):
                yield found, _parse(found[0])
        for found in _DASHED.finditer(text):
            address = IPv4Address(found[0].replace("-", "."))
            if self._spells_address(found, address):
                yield found, address
        for found in _IPV6.finditer(text):
            yield found, _parse(found[0])
        for found in _DECIMAL_GID.finditer(text):  # as perftest prints it
            yield found, _parse(bytes(map(int, found[0].split(":"))))

    def _is_version(self, found: re.Match[str], key: str) -> bool:
        if _stands_as_address(found):
            return False
        if _stands_as_version(found) or _BEFORE_A_VERSION.search(key):
            return True
        return found[0] in self._versions and found[0] not in self._addresses

    def _spells_address(self, found: re.Match[str], address: IPv4Address) -> bool:
        """Tell a name such as ip-10-0-0-1 from a date, or from sizes such as 64-128-128-64."""
        return bool(
            str(address) in self._addresses
            or _is_before(found, _BEFORE_A_SPELT_ADDRESS)
            or _BEFORE_A_DOMAIN.match(found.string, found.end())
        )


def _parse(written: str | bytes) -> Address | None:
    """Read an address. A GID that holds an IPv4 address is that address."""
    try:
        address = ip_address(written)
    except ValueError:
        return None
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address


def _tells_a_machine(address: Address) -> bool:
    is_netmask = str(address).startswith("255.")
    return not (address.is_loopback or address.is_unspecified or is_netmask)


def _is_before(found: re.Match[str], pattern: re.Pattern[str]) -> bool:
    return bool(pattern.search(found.string, max(0, found.start() - _CONTEXT_CHARS), found.start()))


def _stands_as_address(found: re.Match[str]) -> bool:
    is_followed = _AFTER_AN_ADDRESS.match(found.string, found.end())
    return bool(is_followed) or _is_before(found, _BEFORE_AN_ADDRESS)


def _stands_as_version(found: re.Match[str]) -> bool:
    is_followed = _AFTER_A_VERSION.match(found.string, found.end())
    return bool(is_followed) or _is_before(found, _BEFORE_A_VERSION)
