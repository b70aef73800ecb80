"""The findings on what carried the data, and on how much of the adapters' rate it reached."""

import statistics
from collections import defaultdict
from collections.abc import Iterator

from gpukit.hostlists import hostlist
from gpukit.parse.nccl_log import NVLINK, SOCKETS, Transport
from gpukit.records import Finding, Outcome
from gpukit.studies.fabric.causes import FIX_INFINIBAND
from gpukit.studies.fabric.evidence import Evidence
from gpukit.text import format_number, join_given, join_truncated, shorten

# Providers' own marks for two nodes are 62% of the adapters' rate and up, apart from one of 25%.
_WARN_BELOW = 0.6
_FAIL_BELOW = 0.25
_TOO_HIGH = 1.1
_SOCKETS_GBIT_S = 10  # past this, the CPUs limit TCP, and not the wire
_SMALLEST_JUDGED = {True: 256 << 20, False: 8 << 20}  # with RDMA, and with sockets


def transport_findings(evidence: Evidence) -> Iterator[Finding]:
    hosts: dict[str, list[str]] = defaultdict(list)
    for host, transport in evidence.transports.items():
        hosts[describe(transport, evidence.uses_gpus)].append(host)
    if hosts:
        ways = [f"{way}, on {shorten(hostlist(on), 200)}" for way, on in hosts.items()]
        message = f"The data went through {join_truncated(ways, 4)}."
        yield Finding(check="transport", status="pass", message=message)
    elif evidence.diagnosis.good:
        message = "NCCL did not say which network it used."
        advice = "Take NCCL_DEBUG_FILE out of /etc/nccl.conf and ~/.nccl.conf."
        yield Finding(check="transport", status="warn", message=message, advice=advice)
    if on_sockets := list(filter(evidence.falls_back_to_sockets, evidence.transports)):
        yield Finding(
            check="transport",
            status="warn",
            message=f"NCCL fell back to sockets on {shorten(hostlist(on_sockets), 200)}, although "
            "an InfiniBand port is active there. That port was not tested.",
            advice=FIX_INFINIBAND,
            fault="software",
        )
    if any(transport.network == NVLINK for transport in evidence.transports.values()):
        message = "NVLink joins these nodes, so their network adapters were not tested."
        advice = "To test those, add NCCL_MNNVL_ENABLE: 0 to `env`."
        yield Finding(check="transport", status="warn", message=message, advice=advice)


def describe(transport: Transport, uses_gpus: bool) -> str:
    """Write a transport like `NCCL over IB with GPUDirect (mlx5_0, mlx5_1)`."""
    network = "sockets" if transport.network == SOCKETS else transport.network
    return join_given(
        f"{'NCCL' if uses_gpus else 'gloo'} over {network}",
        "with GPUDirect" if transport.gpudirect else "",
        f"({', '.join(transport.devices)})" if transport.devices else "",
        joint=" ",
    )


def adapters_gb_s(host: str, evidence: Evidence) -> float | None:
    """Add up the rates of the adapters that a node's ranks could use: at most one each."""
    node, transport = evidence.nodes[host], evidence.transports.get(host, Transport())
    if transport.network == SOCKETS:
        speeds = {each.name: each.gbit_s for each in (node.interface, *node.other_interfaces)}
    else:
        speeds = {port.name: port.gbit_s for port in node.ports}
    rates = sorted((speeds.get(device) or 0 for device in transport.devices), reverse=True)
    return sum(rates[: len(node.gpus) if evidence.uses_gpus else 1]) / 8 or None


def adapter_findings(evidence: Evidence) -> Iterator[Finding]:
    """Judge the pairs that passed against their adapters. All of them may be slow alike."""
    diagnosis, shares, wires = evidence.diagnosis, [], []
    for test in filter(diagnosis.passed, diagnosis.tests):
        wire_gb_s = min(adapters_gb_s(host, evidence) or 0 for host in test.hosts)
        if wire_gb_s and test.gb_s:
            shares.append(test.gb_s / wire_gb_s)
            wires.append(wire_gb_s)
    if not shares:
        if diagnosis.good:
            message = "The adapters' rate is unknown, so the pairs were judged only by each other."
            status: Outcome = "warn" if len(diagnosis.tests) == 1 else "skip"
            yield Finding(check="adapters", status=status, message=message)
        return
    share, wire_gb_s = statistics.median(shares), statistics.median(wires)
    yield _adapters_finding(share, wire_gb_s, evidence)


def _adapters_finding(share: float, wire_gb_s: float, evidence: Evidence) -> Finding:
    message = f"The good pairs reach {share:.0%} of their adapters' {format_number(wire_gb_s)} GB/s"
    networks = {evidence.transports.get(h, Transport()).network for h in evidence.diagnosis.good}
    uses_rdma = SOCKETS not in networks
    if evidence.size_bytes < _SMALLEST_JUDGED[uses_rdma]:
        message += ", which is not judged at so small a size."
        return Finding(check="adapters", status="skip", message=message)
    if not uses_rdma:
        share *= max(1, wire_gb_s * 8 / _SOCKETS_GBIT_S)
    if uses_rdma and share > _TOO_HIGH:
        advice = "If `env` sets NCCL_ALGO, take it out: only a ring measures the network."
        message += ", so the figure is not that of the network."
        return Finding(check="adapters", status="warn", message=message, advice=advice)
    if share >= _WARN_BELOW:
        return Finding(check="adapters", status="pass", message=f"{message}.")
    message += ". They are slow alike, so the cause is common to them."
    advice = "Look at the switches, and at NCCL's variables. Run `gpukit run node_check` on a node."
    if uses_rdma and not any(each.gpudirect for each in evidence.transports.values()):
        advice = f"GPUDirect RDMA was not in use: load nvidia-peermem, or its like. {advice}"
    status: Outcome = "fail" if uses_rdma and share < _FAIL_BELOW else "warn"
    return Finding(check="adapters", status=status, message=message, advice=advice)
