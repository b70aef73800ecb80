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
from gpukit.records import Finding, Outcome
from gpukit.studies.node_check.causes import slowing_setting
from gpukit.studies.node_check.evidence import Evidence, GpuFinding, group_findings
from gpukit.studies.node_check.hardware import not_as_promised
from gpukit.text import count

_ENOUGH_ADAPTERS = 4  # for their majority to say what is right
_CABLE = "Have its cable, its transceivers and the switch's port checked."
_IF_MEANT = "If that is meant, set expect.ports and expect.port_rate."


def findings(evidence: Evidence) -> Iterator[Finding]:
    if not evidence.interconnect:
        return
    ports = evidence.interconnect.ports
    promise = _promise(ports, evidence)
    if promise:
        yield promise
    for key in dict.fromkeys((port.link_layer, port.model) for port in ports):
        role = [port for port in ports if (port.link_layer, port.model) == key]
        # Once the promised ports are there, the others need not be like them.
        is_spare = bool(promise and promise.status == "pass" and evidence.params.expect.ports)
        by_port = {port.name: _state(port, role, is_spare, evidence) for port in role}
        yield from group_findings("network.ports", by_port)
        active = [port for port in role if port.active]
        adapters = {port.name: _pcie_link(port, active, evidence) for port in active}
        yield from group_findings("network.pcie", adapters)
    if any(port.active for port in ports):
        yield from _gpudirect(evidence)


def _promise(ports: Sequence[Port], evidence: Evidence) -> Finding | None:
    expect = evidence.params.expect
    if expect.ports is None and expect.port_rate is None:
        return None
    rates = [port.gbit_s or 0 for port in ports if port.active]
    found = ", ".join(f"{number} at {rate:g} Gb/s" for rate, number in Counter(rates).items())
    wanted = 1 if expect.ports is None else expect.ports
    at_rate = f" at {expect.port_rate:g} Gb/s" if expect.port_rate else ""
    message = f"Expected {count(wanted, 'active port')}{at_rate}, and found {found or 'none'}."
    if sum(rate >= (expect.port_rate or 0) for rate in rates) >= wanted:
        return Finding(check="network", status="pass", message=message)
    return not_as_promised("network", message, "hardware" if ports else "input")


def _adapter(port: Port) -> str:
    return card_of(port.address) if port.address else port.adapter


def _state(port: Port, role: Sequence[Port], is_spare: bool, evidence: Evidence) -> GpuFinding:
    if port.active:
        return _rate(port, role, is_spare, evidence)
    if port.physical_state == "LinkUp":
        message = f"its link is up, but it is stuck in {port.state} and carries nothing."
        advice = "See that a subnet manager is running, and has taken the port in."
        others_work = any(other.active for other in role)
        return GpuFinding("fail", message, advice, "hardware" if others_work else "software")
    up = Counter({_adapter(other): 0 for other in role})
    up.update(_adapter(other) for other in role if other.physical_state == "LinkUp")
    better = sum(number > up[_adapter(port)] for number in up.values())
    gpus = len(evidence.machine.cards or evidence.machine.gpus)
    is_odd = better > len(up) / 2
    has_one_for_each_gpu = len(up) == gpus >= _ENOUGH_ADAPTERS
    if is_spare or not (is_odd or (better and has_one_for_each_gpu)):
        return GpuFinding("skip", "down, and taken to be uncabled.")
    message = f"down ({port.physical_state}), while {better} of {len(up)} such adapters are up."
    if is_odd and _blame(better, len(up), evidence) == "fail":
        return GpuFinding("fail", message, f"{_CABLE} {_IF_MEANT}", "hardware")
    return GpuFinding("warn", message, f"{_CABLE} {_IF_MEANT}")


def _rate(port: Port, role: Sequence[Port], is_spare: bool, evidence: Evidence) -> GpuFinding:
    rates = [other.gbit_s for other in role if other.active and other.gbit_s]
    if not port.gbit_s:
        return GpuFinding("pass", f"{port.link_layer}, active.")
    usual = max(statistics.multimode(rates))
    if port.gbit_s >= usual or (is_spare and evidence.params.expect.port_rate):
        return GpuFinding("pass", f"{port.link_layer}, active at {port.gbit_s:g} Gb/s.")
    others = count(rates.count(usual), "other port")
    message = f"active at {port.gbit_s:g} Gb/s, against {usual:g} on {others}."
    status = _blame(rates.count(usual), len(rates), evidence)
    return GpuFinding(
        status, message, f"{_CABLE} {_IF_MEANT}", "hardware" if status == "fail" else None
    )


def _blame(good: int, in_all: int, evidence: Evidence) -> Outcome:
    """Fail an odd port on a clear majority. If each GPU has a good one, it may be for storage."""
    gpus = len(evidence.machine.cards or evidence.machine.gpus)
    if in_all < _ENOUGH_ADAPTERS or good <= in_all / 2 or good >= gpus >= _ENOUGH_ADAPTERS:
        return "warn"
    return "fail"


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
        return GpuFinding("pass", f"its adapter's link is {link}.")
    message = f"its adapter's link is {link}, where it should be {due[0]} x{due[1]}."
    advice = "Have the adapter reseated, and its slot and riser checked."
    if 8 * rate < (port.gbit_s or 0):
        message += f" That cannot carry its {port.gbit_s:g} Gb/s."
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
