"""The network's layer: each InfiniBand or RoCE port, against the others of its role.

Ports have one role if they are on the same model of adapter, and of the same kind of network.
Healthy machines have uncabled ports and ports of several rates, so only the odd one out is blamed.
"""

import statistics
from collections import Counter
from collections.abc import Iterator, Sequence

from gpukit.machine.network import Port
from gpukit.machine.pcie import raw_gb_s
from gpukit.parse.common import card_of
from gpukit.records import Finding
from gpukit.studies.node_check.causes import slowing_setting
from gpukit.studies.node_check.evidence import Evidence, GpuFinding, group_findings
from gpukit.studies.node_check.hardware import not_as_promised
from gpukit.studies.node_check.links import WHOLE_BOARD
from gpukit.text import count

_ENOUGH_ADAPTERS = 4  # for their majority to say what is right
_CABLE = (
    "Have the cable, its transceivers and the switch's port checked. If this is meant, set "
    "expect.ports to the number that should be up."
)
_UNCABLED = GpuFinding("skip", "down, and taken to be uncabled.")


def findings(evidence: Evidence) -> Iterator[Finding]:
    if not evidence.interconnect:
        return
    ports = evidence.interconnect.ports
    # Where one role has just the promised ports up, the others need not be like them.
    promised_by_role = Counter(map(_role, _promised_kind(ports, evidence)))
    others_are_spare = evidence.params.expect.ports in promised_by_role.values()
    for key in dict.fromkeys(map(_role, ports)):
        role = [port for port in ports if _role(port) == key]
        by_port = {port.name: _state(port, role, others_are_spare, evidence) for port in role}
        yield from group_findings("network.ports", by_port)
        active = [port for port in role if port.active]
        adapters = {port.name: _pcie_link(port, active, evidence) for port in active}
        yield from group_findings("network.pcie", adapters)
    if promise := _promise(ports, evidence):
        yield promise
    if any(port.active for port in ports):
        yield from _gpudirect(evidence)


def _role(port: Port) -> tuple[str | None, str | None]:
    return port.link_layer, port.model


def _promised_kind(ports: Sequence[Port], evidence: Evidence) -> list[Port]:
    """List the ports that count for `expect`: those at its rate, or else at the highest."""
    active = [port for port in ports if port.active]
    fastest = max((port.gbit_s or 0 for port in active), default=0)
    return [
        port
        for port in active
        if (port.gbit_s or 0) >= (evidence.params.expect.port_rate or fastest)
    ]


def _promise(ports: Sequence[Port], evidence: Evidence) -> Finding | None:
    expect = evidence.params.expect
    if expect.ports is None and expect.port_rate is None:
        return None
    rates = Counter(port.gbit_s or 0 for port in ports if port.active)
    found = ", ".join(f"{number} at {rate:g} Gb/s" for rate, number in rates.items())
    wanted = 1 if expect.ports is None else expect.ports
    rate = f"{expect.port_rate:g} Gb/s" if expect.port_rate else "the highest rate"
    message = f"Expected {count(wanted, 'active port')} at {rate}, and found {found or 'none'}."
    missing = wanted - len(_promised_kind(ports, evidence))
    if missing <= 0:
        return Finding(check="network", status="pass", message=message)
    down = sum(port.state == "DOWN" for port in ports)
    return not_as_promised("network", message, "hardware" if down >= missing else "input")


def _adapter(port: Port) -> str:
    return card_of(port.address) if port.address else port.adapter


def _state(port: Port, role: Sequence[Port], is_spare: bool, evidence: Evidence) -> GpuFinding:
    if port.active:
        return _active(port, role, is_spare, evidence)
    if port.state in ("INIT", "ARMED"):
        message = f"stuck in {port.state}, with a link that carries nothing."
        advice = "See that a subnet manager is running, and has taken the port in."
        others_work = any(other.active for other in role)
        return GpuFinding("fail", message, advice, "hardware" if others_work else "software")
    return _UNCABLED if is_spare else _down(port, role, evidence)


def _active(port: Port, role: Sequence[Port], is_spare: bool, evidence: Evidence) -> GpuFinding:
    if not port.gbit_s:
        return GpuFinding("pass", f"{port.link_layer}, active.")
    rates = [other.gbit_s for other in role if other.active and other.gbit_s]
    usual = max(statistics.multimode(rates))
    if port.gbit_s >= usual or is_spare:
        return GpuFinding("pass", f"{port.link_layer}, active at {port.gbit_s:g} Gb/s.")
    others = count(rates.count(usual), "other port")
    message = f"active at {port.gbit_s:g} Gb/s, against {usual:g} on {others}."
    return _odd_one_out(message, rates.count(usual), len(rates), evidence)


def _down(port: Port, role: Sequence[Port], evidence: Evidence) -> GpuFinding:
    """Compare a port's adapter with the others, since many have only one of two ports cabled."""
    ports_up = Counter({_adapter(other): 0 for other in role})
    ports_up.update(_adapter(other) for other in role if other.state != "DOWN")
    better = sum(number > ports_up[_adapter(port)] for number in ports_up.values())
    adapters = len(ports_up)
    serves_the_gpus = adapters >= _gpu_count(evidence) >= _ENOUGH_ADAPTERS
    if better <= adapters / 2 and not (better and serves_the_gpus):
        return _UNCABLED
    message = (
        f"down ({port.physical_state}), while {better} of {adapters} such adapters have theirs up."
    )
    return _odd_one_out(message, better, adapters, evidence)


def _odd_one_out(message: str, good: int, in_all: int, evidence: Evidence) -> GpuFinding:
    """Fail a port that differs from a clear majority, unless the GPUs have enough without it."""
    gpus, enough = _gpu_count(evidence), _ENOUGH_ADAPTERS
    if gpus < _ENOUGH_ADAPTERS:  # so many adapters are for a larger host, of which this is a part
        gpus = enough = WHOLE_BOARD
    if in_all >= enough and in_all / 2 < good < gpus:
        return GpuFinding("fail", message, _CABLE, "hardware")
    return GpuFinding("warn", message, _CABLE)


def _gpu_count(evidence: Evidence) -> int:
    return len(evidence.machine.cards or evidence.machine.gpus)


def _pcie_link(port: Port, role: Sequence[Port], evidence: Evidence) -> GpuFinding | None:
    """Compare an adapter's link with what its slot can do, or else with the others' links."""
    path = evidence.path(port.address)
    if not (rate := raw_gb_s(path.generation, path.width)):
        return None
    due = path.slot_generation, path.slot_width
    if evidence.machine.virtual or not path.slot_width:
        paths = [evidence.path(other.address) for other in role]
        links = [(each.generation, each.width) for each in paths]
        due = max(links, key=lambda link: raw_gb_s(*link) or 0)
    link = f"PCIe {path.generation} x{path.width}"
    if rate >= (raw_gb_s(*due) or 0):
        return GpuFinding("pass", f"on a link of {link}.")
    message = f"on a link of {link}, where it should be {due[0]} x{due[1]}."
    advice = "Have the adapter reseated, and its slot and riser checked."
    if 8 * rate < (port.gbit_s or 0):
        message += f" That cannot carry {port.gbit_s:g} Gb/s."
        return GpuFinding("fail", message, advice, "hardware")
    return GpuFinding("warn", message, advice, "hardware")


def _gpudirect(evidence: Evidence) -> Iterator[Finding]:
    """Say whether adapters can reach GPU memory. No network figure is taken, so it never warns."""
    nvidia = [gpu for gpu in evidence.gpus.values() if gpu.vendor == "nvidia"]
    if not (nvidia and evidence.interconnect):
        return
    check = "network.gpudirect"
    if not (module := evidence.interconnect.gpudirect_rdma):
        message = "There is no sign of GPUDirect RDMA, so GPU data may go by way of host memory."
        advice = "If the network is slow, load nvidia-peermem, or use the open driver."
        yield Finding(check=check, status="skip", message=message, advice=advice)
    elif setting := slowing_setting(nvidia, evidence):
        message = f"GPUDirect RDMA can use {module}, but {setting[0]}."
        yield Finding(check=check, status="skip", message=message, advice=setting[1])
    else:
        yield Finding(check=check, status="pass", message=f"GPUDirect RDMA can use {module}.")
