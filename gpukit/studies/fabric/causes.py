"""Why a node is bad: what sets it apart from the good ones, before its hardware is blamed."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from gpukit.records import Failure, Fault
from gpukit.studies.fabric.evidence import Evidence
from gpukit.studies.fabric.nodes import Node
from gpukit.studies.fabric.outputs import WRONG_DATA
from gpukit.text import join_truncated

CHECK_CABLES = "Check its cables, adapters and switch ports, and any firewall; then test it again."
FIX_INFINIBAND = (
    "See that libibverbs and the adapter's provider are installed, that /dev/infiniband is there, "
    "and that NCCL_IB_DISABLE and NCCL_IB_HCA do not rule the ports out."
)


class Cause(NamedTuple):
    text: str
    advice: str
    fault: Fault | None


def cause_of(host: str, evidence: Evidence) -> Cause:
    node = evidence.nodes[host]
    failures = _failures_of(host, evidence)
    good = [other for other in evidence.able if other in evidence.diagnosis.good]
    if host == evidence.params.inject:
        return Cause("the fault that `inject` planted", "", "input")
    if any(failure.signature == WRONG_DATA for failure in failures):
        advice = "Do not train on it. Run `gpukit run node_check` there, and report it."
        return Cause("its adapter, a GPU or its memory corrupts data", advice, "hardware")
    if lacking := _lacking_links(node, [evidence.nodes[other] for other in good]):
        return Cause(lacking, CHECK_CABLES, "hardware")
    is_short_of_memory = any("out of memory" in failure.message.lower() for failure in failures)
    if is_short_of_memory or (node.is_shared and evidence.uses_gpus):
        return Cause("another process is using it", "Test it again when it is idle.", "tenant")
    if evidence.falls_back_to_sockets(host) and not all(map(evidence.falls_back_to_sockets, good)):
        return Cause("NCCL used sockets there, and not InfiniBand", FIX_INFINIBAND, "software")
    if software := _differences(_software(host, evidence), [_software(h, evidence) for h in good]):
        return Cause(software, "Bring that in line, and test it again.", "software")
    design = _differences(_design(node), [_design(evidence.nodes[other]) for other in good])
    if design and not failures:
        return Cause(design, "Test it among nodes of its own kind.", None)
    return Cause("its cable, adapter or switch port", CHECK_CABLES, "hardware")


def _failures_of(host: str, evidence: Evidence) -> list[Failure]:
    """List its hangs, crashes and wrong data with good partners."""
    diagnosis = evidence.diagnosis
    tests = [t for t in diagnosis.tests_of(host) if t.partner_of(host) in diagnosis.good]
    return [failure for test in tests if (failure := evidence.trials[test.id].failure)]


def _lacking_links(node: Node, good: Sequence[Node]) -> str | None:
    """Say what a node's links lack that those of every good node with such adapters have."""
    models = {port.model for port in node.ports}
    alike = [other for other in good if {port.model for port in other.ports} == models]
    if not alike or all(len(other.gpus) != len(node.gpus) for other in alike):
        return None
    least_gbit_s = min(_gbit_s(other) for other in alike)
    if _gbit_s(node) < least_gbit_s:
        usual = {port.name: port.gbit_s or 0 for port in alike[0].active_ports}
        own = {port.name: port for port in node.ports}
        odd = []
        for name, gbit_s in usual.items():
            if name not in own:
                odd.append(f"{name} is missing")
            elif not own[name].active:
                odd.append(f"{name} is {own[name].state}")
            elif (own[name].gbit_s or 0) < gbit_s:
                odd.append(f"{name} runs at {own[name].gbit_s or 0:g} Gb/s")
        totals = f"{_gbit_s(node):g} Gb/s in all, and good nodes' {least_gbit_s:g}"
        return f"its ports, which have {totals} ({join_truncated(odd, 4, ', ')})"
    speeds = [other.interface.gbit_s or 0 for other in alike]
    if not node.active_ports and 0 < (node.interface.gbit_s or 0) < min(speeds):
        own_speed = f"{node.interface.name} runs at {node.interface.gbit_s:g} Gb/s"
        return f"its cable or switch port, since {own_speed}, and good nodes' at {min(speeds):g}"
    return None


def _gbit_s(node: Node) -> float:
    return sum(port.gbit_s or 0 for port in node.active_ports)


def _software(host: str, evidence: Evidence) -> dict[str, str]:
    node, versions = evidence.nodes[host], evidence.versions_of(host)
    found = {"PyTorch": versions.get("torch", ""), "the MTU": str(node.interface.mtu)}
    if evidence.uses_gpus:
        found["the driver"] = node.driver
    if (transport := evidence.transports.get(host)) and transport.network:
        found["NCCL's network"] = transport.network
    return found


def _design(node: Node) -> dict[str, str]:
    gpus = [f"{number} × {name}" for name, number in Counter(node.gpus).items()]
    adapters = sorted({port.model.strip() for port in node.ports})
    return {"the GPU set": ", ".join(gpus), "the adapter": ", ".join(adapters)}


def _differences(own: dict[str, str], good: Sequence[dict[str, str]]) -> str:
    """Describe the values of a node that no good node has."""
    found = []
    for name, value in own.items():
        others = Counter(each[name] for each in good if name in each)
        if others and value not in others:
            usual = others.most_common(1)[0][0]
            found.append(f"{name} is {value or 'none'} there, and {usual or 'none'} on good nodes")
    return "; ".join(found)
