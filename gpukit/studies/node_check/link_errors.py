"""The error counters of PCIe, NVLink, xGMI and the network.

Healthy machines gather some errors as they start, so what is judged is growth under load.
"""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from gpukit.machine.gpu import Gpu
from gpukit.records import Finding, Outcome
from gpukit.studies.node_check.evidence import Evidence, GpuFinding, group_findings
from gpukit.text import count


class _Limit(NamedTuple):
    noun: str
    warn_above: float
    """In a minute, as is `fail_above`."""
    fail_above: float = math.inf


# NVLink's and PCIe's limits are DCGM's, and the network's NVSentinel's.
_LIMITS = {
    "nvlink_replay": _Limit("NVLink replay", 0, 0),
    "nvlink_recovery": _Limit("NVLink recovery event", 0, 0),
    "nvlink_receive": _Limit("NVLink receive error", 0, 0),
    "nvlink_crc": _Limit("NVLink CRC error", 0, 6000),
    "xgmi_uncorrected": _Limit("uncorrectable xGMI error", 0, 0),
    "xgmi_corrected": _Limit("corrected xGMI error", 0),
    "pcie_replay": _Limit("PCIe replay", 31),
    "aer_correctable": _Limit("corrected PCIe error", 31),
    "aer_nonfatal": _Limit("uncorrected PCIe error", 0),
    "aer_fatal": _Limit("fatal PCIe error", 0, 0),
    "link_downed": _Limit("link drop", 0, 0),
    "excessive_buffer_overrun_errors": _Limit("buffer overrun", 0, 0),
    "local_link_integrity_errors": _Limit("link integrity error", 0, 0),
    "symbol_error": _Limit("symbol error", 2, 120),
    "link_error_recovery": _Limit("link recovery event", 5),
    "port_rcv_errors": _Limit("bad packet", 600),
}
_NEVER_HEALTHY: dict[str, Outcome] = {"xgmi_uncorrected": "fail", "aer_fatal": "warn"}
_RESEAT = "Check again. If they grow again, have the {} reseated or replaced."


def gpu_findings(evidence: Evidence) -> Iterator[Finding]:
    """Judge the counters of each GPU's links."""
    by_gpu = {label: _of_gpu(gpu, evidence) for label, gpu in evidence.gpus.items()}
    yield from group_findings("links.errors", by_gpu)


def port_findings(evidence: Evidence) -> Iterator[Finding]:
    """Judge the counters of each active port, and of its adapter's PCIe link."""
    if not (evidence.interconnect and evidence.interconnect_after):
        return
    later = {port.name: port for port in evidence.interconnect_after.ports}
    by_port = {}
    for port in filter(lambda port: port.active, evidence.interconnect.ports):
        if port.name not in later or not later[port.name].active:
            advice = "Have its cable and transceivers checked."
            by_port[port.name] = GpuFinding(
                "fail", "it went down during the check.", advice, "hardware"
            )
            continue
        before = port.errors | evidence.path(port.address).errors
        after = later[port.name].errors | _aer_after(port.address, evidence)
        if finding := _growth(before, after, evidence, "cable or adapter"):
            by_port[port.name] = finding
    yield from group_findings("network.errors", by_port)


def _of_gpu(gpu: Gpu, evidence: Evidence) -> GpuFinding | None:
    before = evidence.machine.gpu(gpu.id).link_errors | evidence.path(gpu.address).errors
    growth = None
    if evidence.interconnect_after:
        after = gpu.link_errors | _aer_after(gpu.address, evidence)
        growth = _growth(before, after, evidence, "GPU")
    if growth and growth.status == "fail":
        return growth
    for name, status in _NEVER_HEALTHY.items():
        if before.get(name):
            message = f"{count(before[name], _LIMITS[name].noun)} since the driver loaded."
            advice = "Reboot, and check again. If it recurs, have the GPU reseated or replaced."
            return GpuFinding(status, message, advice, "hardware")
    return growth


def _aer_after(address: str | None, evidence: Evidence) -> dict[str, int]:
    paths = evidence.interconnect_after.paths if evidence.interconnect_after else {}
    return paths[address].errors if address and address in paths else {}


def _growth(
    before: Mapping[str, int], after: Mapping[str, int], evidence: Evidence, part: str
) -> GpuFinding | None:
    """Judge how much some counters grew. A check that took under a minute counts as one."""
    grown = {
        name: after[name] - before[name] for name in _LIMITS if name in before and name in after
    }
    if not (grown and evidence.interconnect and evidence.interconnect_after):
        return None
    minutes = max(1, (evidence.interconnect_after.time_s - evidence.interconnect.time_s) / 60)
    over = {name: n for name, n in grown.items() if n > _LIMITS[name].warn_above * minutes}
    if not over:
        return GpuFinding("pass", "no error counter grew beyond its limit during the check.")
    errors = " and ".join(count(number, _LIMITS[name].noun) for name, number in over.items())
    fails = any(number > _LIMITS[name].fail_above * minutes for name, number in over.items())
    message = f"{errors} during the check."
    return GpuFinding("fail" if fails else "warn", message, _RESEAT.format(part), "hardware")
