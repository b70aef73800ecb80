"""What a node lacks that the good nodes of its kind have: ports, their speed, or GPUs."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from gpukit.machine.network import Port
from gpukit.studies.fabric.evidence import Evidence
from gpukit.studies.fabric.nodes import Node
from gpukit.text import count, join_truncated

_NEARLY_ALL = 0.95  # of the ports' rate: a slow port for management does not count
_SLOWEST_CARD_GBIT_S = 1  # a link that is slower has failed to negotiate


class Handicap(NamedTuple):
    text: str
    share: float
    """How much of a good node's rate it leaves."""


class Equipment:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        good = [host for host in evidence.able if host in evidence.diagnosis.good]
        builds = {host: self._build(host) for host in good}
        examples, counts = {build: host for host, build in builds.items()}, Counter(builds.values())
        self._examples = [
            examples[build] for build in sorted(counts, key=lambda b: (counts[b], b), reverse=True)
        ]
        """A good node of each build: the most usual first, and of those the best equipped."""

    def lack_of(self, host: str) -> str | None:
        """Describe what a node lacks, like `mlx5_3 is DOWN`."""
        node = self._evidence.nodes[host]
        if not (usual := self._usual_for(node)):
            return None
        other = self._evidence.nodes[usual]
        found = _lacking_ports(node, self._data_ports(usual))
        if self._has_fewer_gpus(node, other) and node.gpu_count < other.gpu_count:
            found.append(f"it has {count(node.gpu_count, 'GPU')}, and others {other.gpu_count}")
        if self._has_slower_sockets(node, usual) and _interface_gbit_s(node) < _SLOWEST_CARD_GBIT_S:
            found.append(_describe_interfaces(node, other))
        return "; ".join(found) or None

    def handicap_of(self, host: str) -> Handicap | None:
        """Describe what slows a node but may be meant, such as a slower kind of adapter."""
        node = self._evidence.nodes[host]
        if self.lack_of(host) or not (usual := self._usual_for(node)):
            return None
        other = self._evidence.nodes[usual]
        if self._has_slower_sockets(node, usual):
            return Handicap(
                _describe_interfaces(node, other),
                _interface_gbit_s(node) / _interface_gbit_s(other),
            )
        if self._has_fewer_gpus(node, other):
            text = (
                "a variable such as CUDA_VISIBLE_DEVICES, or MIG, left the test "
                f"{len(node.gpus)} of its {node.gpu_count} GPUs"
            )
            return Handicap(text, len(node.gpus) / len(other.gpus))
        return None

    def _has_fewer_gpus(self, node: Node, other: Node) -> bool:
        return self._evidence.uses_gpus and len(node.gpus) < len(other.gpus)

    def _has_slower_sockets(self, node: Node, usual: str) -> bool:
        usual_gbit_s = _interface_gbit_s(self._evidence.nodes[usual])
        return self._evidence.uses_sockets(usual) and 0 < _interface_gbit_s(node) < usual_gbit_s

    def other_kind(self, host: str) -> str | None:
        """Describe how a node is built, if no good node is of its kind."""
        if not self._examples or self._usual_for(self._evidence.nodes[host]):
            return None
        return f"it has {self._describe(host)}, and good nodes {self._describe(self._examples[0])}"

    def _usual_for(self, node: Node) -> str | None:
        return next((host for host in self._examples if self._is_like(node, host)), None)

    def _is_like(self, node: Node, good: str) -> bool:
        """Tell whether a node is of a good one's kind. Half of its parts make another kind."""
        gpus, ports = self._evidence.nodes[good].gpus, self._data_ports(good)
        has_gpus = set(node.gpus) == set(gpus) and len(node.gpus) > len(gpus) / 2
        if self._evidence.uses_gpus and not has_gpus:
            return False
        if not ports or not node.ports:
            return True
        return sum(_chip(port) == _chip(ports[0]) for port in node.ports) > len(ports) / 2

    def _data_ports(self, host: str) -> list[Port]:
        """List the RDMA ports that a node's ranks use: the fastest, one for each."""
        evidence = self._evidence
        if evidence.uses_sockets(host):
            return []
        ports = evidence.nodes[host].active_ports
        if (transport := evidence.transports.get(host)) and transport.devices:
            ports = [port for port in ports if port.name in transport.devices]
        return _fastest(ports, evidence.ranks_on(host))

    def _build(self, host: str) -> "_Build":
        node, ports = self._evidence.nodes[host], self._data_ports(host)
        chips = tuple(map(_chip, ports))
        return _Build(_gbit_s(ports), len(node.gpus), _interface_gbit_s(node), node.gpus, chips)

    def _describe(self, host: str) -> str:
        parts = Counter([*self._evidence.nodes[host].gpus, *map(_chip, self._data_ports(host))])
        return " with ".join(f"{number} × {name}" for name, number in parts.items())


class _Build(NamedTuple):
    ports_gbit_s: float
    gpus: int
    interface_gbit_s: float
    models: tuple[str, ...]
    chips: tuple[str, ...]


def _interface_gbit_s(node: Node) -> float:
    return node.interface.gbit_s or 0


def _describe_interfaces(node: Node, other: Node) -> str:
    own, usual = _interface_gbit_s(node), _interface_gbit_s(other)
    return f"{node.interface.name} runs at {own:g} Gb/s, and others' at {usual:g}"


def _lacking_ports(node: Node, usual: Sequence[Port]) -> list[str]:
    own_gbit_s = _gbit_s(_fastest(node.active_ports, len(usual)))
    if own_gbit_s >= _NEARLY_ALL * _gbit_s(usual):
        return []
    own, odd = {port.name: port for port in node.ports}, []
    for port in usual:
        if port.name not in own:
            odd.append(f"{port.name} is missing")
        elif not own[port.name].active:
            odd.append(f"{port.name} is {own[port.name].state}")
        elif (gbit_s := own[port.name].gbit_s or 0) < (port.gbit_s or 0):
            odd.append(f"{port.name} runs at {gbit_s:g} Gb/s")
    totals = f"{own_gbit_s:g} Gb/s in all, and others' {_gbit_s(usual):g}"
    return [f"its ports have {totals} ({join_truncated(odd, 4, ', ')})"]


def _fastest(ports: Sequence[Port], number: int) -> list[Port]:
    return sorted(ports, key=lambda port: port.gbit_s or 0, reverse=True)[:number]


def _gbit_s(ports: Sequence[Port]) -> float:
    return sum(port.gbit_s or 0 for port in ports)


def _chip(port: Port) -> str:
    """Name an adapter's chip without its board, which differs from seller to seller."""
    return port.model.partition(" ")[0]
