"""The findings on what carried the data, and on how much of the adapters' rate it reached."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from gpukit.hostlists import brief_hostlist
from gpukit.parse.nccl_log import NVLINK, SOCKETS, Transport
from gpukit.records import Finding, Outcome
from gpukit.studies.fabric.causes import FIX_RDMA, LOAD_PEERMEM
from gpukit.studies.fabric.evidence import ENOUGH_OF_ADAPTERS, MOST_OF_ADAPTERS, Evidence
from gpukit.text import format_number, join_given, join_truncated

_FAIL_BELOW = 0.25
_SOCKETS_GBIT_S = 10  # past this, the CPUs limit TCP, and not the wire
_SMALLEST_RDMA_BYTES = 256 << 20  # a smaller all-reduce cannot fill the adapters
_SMALLEST_SOCKETS_BYTES = 8 << 20


def transport_findings(evidence: Evidence) -> Iterator[Finding]:
    transports, uses_gpus = evidence.transports, evidence.uses_gpus
    if hosts := _hosts_by(lambda host: describe(transports[host], uses_gpus), transports):
        ways = [f"{way}, on {brief_hostlist(on)}" for way, on in hosts.items()]
        message = f"The data went through {join_truncated(ways, 4)}."
        yield Finding(check="transport", status="pass", message=message)
    elif evidence.diagnosis.good:
        message = "NCCL did not say which network it used."
        advice = "Take NCCL_DEBUG_FILE out of /etc/nccl.conf and ~/.nccl.conf."
        yield Finding(check="transport", status="warn", message=message, advice=advice)
    for ports, on in _hosts_by(evidence.passed_over, evidence.transports).items():
        message = f"NCCL fell back to sockets on {brief_hostlist(on)}, although {ports} there."
        yield Finding(
            check="transport",
            status="warn",
            message=f"{message} RDMA was not tested.",
            advice=FIX_RDMA,
            fault="software",
        )
    for ip, on in _hosts_by(lambda h: evidence.nodes[h].interface.ip, evidence.able).items():
        if len(on) > 1:
            message = f"{brief_hostlist(on)} all have the address {ip}, so they may be one machine."
            advice = "If they are not, set `interfaces` to one that joins them."
            yield Finding(check="transport", status="warn", message=message, advice=advice)
    if any(transport.network == NVLINK for transport in evidence.transports.values()):
        message = "NVLink joins these nodes, so their network adapters were not tested."
        advice = "To test those, add NCCL_MNNVL_ENABLE: 0 to `env`."
        yield Finding(check="transport", status="warn", message=message, advice=advice)


def _hosts_by(key: Callable[[str], str | None], hosts: Iterable[str]) -> dict[str, list[str]]:
    found = defaultdict(list)
    for host in hosts:
        if value := key(host):
            found[value].append(host)
    return found


def describe(transport: Transport, uses_gpus: bool) -> str:
    """Write a transport like `NCCL over IB with GPUDirect (mlx5_0, mlx5_1)`."""
    network = "sockets" if transport.network == SOCKETS else transport.network
    return join_given(
        f"{'NCCL' if uses_gpus else 'gloo'} over {network}",
        "with GPUDirect" if transport.gpudirect else "",
        f"({', '.join(transport.devices)})" if transport.devices else "",
        joint=" ",
    )


def adapter_findings(evidence: Evidence) -> Iterator[Finding]:
    """Judge the pairs that passed against their adapters. All of them may be slow alike."""
    diagnosis, shares, wires = evidence.diagnosis, [], []
    for test in filter(diagnosis.passed, diagnosis.tests):
        wire_gb_s = evidence.adapters_gb_s(*test.hosts)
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
    if evidence.size_bytes < (_SMALLEST_RDMA_BYTES if uses_rdma else _SMALLEST_SOCKETS_BYTES):
        message += ", which is not judged at so small a size."
        return Finding(check="adapters", status="skip", message=message)
    if not uses_rdma and wire_gb_s * 8 > _SOCKETS_GBIT_S:
        share *= wire_gb_s * 8 / _SOCKETS_GBIT_S
        message += f", or {share:.0%} of the {_SOCKETS_GBIT_S} Gb/s that sockets are judged by"
    if uses_rdma and share > MOST_OF_ADAPTERS:
        advice = "If `env` sets NCCL_ALGO, take it out: only a ring measures the network."
        message += ", so the figure is not that of the network."
        return Finding(check="adapters", status="warn", message=message, advice=advice)
    if share >= ENOUGH_OF_ADAPTERS:
        return Finding(check="adapters", status="pass", message=f"{message}.")
    message += ". They are slow alike, so the cause is common to them."
    advice = "Look at the switches, and at NCCL's variables. Run `gpukit run node_check` on a node."
    if uses_rdma and not any(each.gpudirect for each in evidence.transports.values()):
        advice = f"GPUDirect RDMA was not in use: {LOAD_PEERMEM}. {advice}"
    status: Outcome = "fail" if uses_rdma and share < _FAIL_BELOW else "warn"
    return Finding(check="adapters", status=status, message=message, advice=advice)
