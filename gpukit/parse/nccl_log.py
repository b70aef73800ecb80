"""Which network NCCL or RCCL used, and what it warned of, as printed under NCCL_DEBUG=INFO."""

import re
from collections.abc import Iterable

from gpukit.records import Record
from gpukit.text import shorten

_NETWORK = re.compile(r"NCCL INFO Using network (\S.*?)\s*$")
_DEVICES = re.compile(r"NCCL INFO NET/(IB|Socket) ?: Using(.*)")
_PORT = re.compile(r"\[\d+\] ?([\w.@-]+):(\d+)[:\d]*/")  # as in [0]mlx5_0:1/IB
_INTERFACE = re.compile(r"\[\d+\]([\w.@-]+):")  # as in [0]eth0:10.0.0.1<0>
NVLINK = "NVLink"
SOCKETS = "Socket"


class Transport(Record):
    network: str | None = None
    """NCCL's name for it, such as IB or Socket, or NVLink if the data took no network at all."""
    devices: tuple[str, ...] = ()
    """The adapters' ports, or for sockets the interfaces."""
    gpudirect: bool = False
    """The adapters read the GPUs' memory themselves."""


def read_transport(lines: Iterable[str]) -> Transport:
    network, gpudirect, used_network, used_nvlink = None, False, False, False
    ports: dict[str, None] = {}
    interfaces: dict[str, None] = {}
    for line in lines:
        if match := _NETWORK.search(line):
            network = match[1]
        elif (match := _DEVICES.search(line)) and match[1] == "IB":
            for adapter, port in _PORT.findall(match[2]):
                ports[adapter if port == "1" else f"{adapter}:{port}"] = None
        elif match:
            interfaces |= dict.fromkeys(_INTERFACE.findall(match[2]))
        elif " via NET/" in line:
            used_network, gpudirect = True, gpudirect or "/GDRDMA" in line
        elif " via P2P/MNNVL" in line:
            used_nvlink = True
    if used_nvlink and not used_network:
        return Transport(network=NVLINK)
    devices = interfaces if network == SOCKETS else ports
    return Transport(network=network, devices=tuple(devices), gpudirect=gpudirect)


def first_warnings(lines: Iterable[str]) -> list[str]:
    """List the first few different warnings. Later ones mostly follow from them."""
    warnings = dict.fromkeys(line.partition("NCCL WARN ")[2].strip() for line in lines)
    return [shorten(warning, 200) for warning in warnings if warning][:3]
