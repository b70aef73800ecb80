"""The findings of the copies between GPUs."""

import statistics
from collections.abc import Iterator, Sequence
from functools import partial

from gpukit.machine.gpu import Gpu
from gpukit.machine.pcie import raw_gb_s
from gpukit.machine.sensors import Cause
from gpukit.records import Fault, Finding, Measurement, Outcome, Trial
from gpukit.studies.node_check.causes import excuse_for, fault_of, slowing_setting, stopped
from gpukit.studies.node_check.details import PeerCopyDetails
from gpukit.studies.node_check.evidence import Evidence
from gpukit.studies.node_check.grades import Threshold, reference_for
from gpukit.studies.node_check.links import direct_gb_s
from gpukit.studies.node_check.speed import span
from gpukit.text import format_number, join_truncated

_CHECK = "speed.gpu_to_gpu"
_COPY_SHARE = 0.8  # of the links' raw rate, which is what healthy A100, H100 and MI300X copy at
_PCIE_FLOOR = 0.1  # of its raw rate. Healthy machines differ tenfold, so this only warns.


def findings(evidence: Evidence) -> Iterator[Finding]:
    if not (trial := evidence.trial("peers")):
        return
    finding, copies = partial(Finding, check=_CHECK), trial.measurements
    if broken := [copy for copy in copies if not PeerCopyDetails.of(copy).intact]:
        message = f"Data changed on its way from {join_truncated(list(map(_pair, broken)), 4)}."
        advice = "See that the IOMMU and PCIe ACS settings allow peer copies."
        if setting := slowing_setting(_ends(broken[0], evidence), evidence):
            message += f" Likely cause: {setting[0]}."
        yield finding(status="fail", message=message, advice=advice, fault="hardware")
    if trial.failure:
        message = f"Copies between GPUs failed: {trial.failure.message}."
        fault = fault_of(trial.failure, trial.jobs)
        yield stopped(message, list(evidence.checks), fault, evidence).as_finding(_CHECK)
    else:
        yield _speeds(trial, evidence)


def _speeds(trial: Trial, evidence: Evidence) -> Finding:
    finding, copies = partial(Finding, check=_CHECK), trial.measurements
    values, direct = [copy.value for copy in copies], sum(map(_is_direct, copies))
    message = f"Copies between GPUs: {span(values)} GB/s; {direct} of {len(values)} are direct."
    thresholds = [_threshold(copy, evidence) for copy in copies]
    if due := [each.value for each in thresholds if each and each.basis == "typical"]:
        message += f" Their links should give {span(due)}."
    statuses = statuses_of(copies, evidence)
    slow = [copy for copy, status in zip(copies, statuses, strict=True) if status != "pass"]
    if not slow:
        return finding(status="pass", message=message)
    slow.sort(key=lambda copy: copy.value)
    named = [f"{_pair(copy)}, {format_number(copy.value)} GB/s" for copy in slow]
    message += f" Slow: {join_truncated(named, 4)}."
    ends = list(dict.fromkeys(str(end) for copy in slow for end in copy.labels.values()))
    if excuse := excuse_for("gpu_to_gpu", ends, trial, evidence):
        return excuse.warning(message).as_finding(_CHECK)
    (cause, advice), fault = _cause(slow, evidence)
    status: Outcome = "fail" if "fail" in statuses else "warn"
    return finding(
        status=status, message=f"{message} Likely cause: {cause}.", advice=advice, fault=fault
    )


def statuses_of(copies: Sequence[Measurement], evidence: Evidence) -> list[Outcome]:
    """Judge the speed of each copy. Pairs with links of their own are no measure for the others."""
    judged = [(copy, _threshold(copy, evidence)) for copy in copies]
    over_pcie = [copy for copy, threshold in judged if not threshold or threshold.basis == "link"]
    return [_status(copy, threshold, over_pcie) for copy, threshold in judged]


def _threshold(copy: Measurement, evidence: Evidence) -> Threshold | None:
    """Find a copy's threshold: the user's figure, or else one from the links that join its GPUs."""
    source, target = _ends(copy, evidence)
    if own := reference_for(str(copy.labels["device"]), "gpu_to_gpu", evidence):
        return own
    if raw := direct_gb_s(source, [target], evidence):
        return Threshold("typical", _COPY_SHARE * raw, 0.75, 0.5, "The links that join them")
    return pcie_floor([source, target], _PCIE_FLOOR)


def pcie_floor(gpus: Sequence[Gpu], share: float) -> Threshold | None:
    """Make a threshold that only warns, of the slowest PCIe link among some GPUs."""
    rates = [
        raw_gb_s(gpu.max_link_generation, gpu.link_width or gpu.max_link_width) for gpu in gpus
    ]
    slowest = min(filter(None, rates), default=None)
    return Threshold("link", slowest, share, 0, "Raw rate of PCIe") if slowest else None


def _status(
    copy: Measurement, threshold: Threshold | None, copies: Sequence[Measurement]
) -> Outcome:
    """Judge a copy by its links, or else against those of its kind, direct or not.

    A GPU that has no direct copy at all, where others have, is compared with theirs.
    """
    status = threshold.status(copy.value) if threshold else "pass"
    if status != "pass" or (threshold and threshold.basis != "link"):
        return status
    direct = [other for other in copies if _is_direct(other)]
    has_direct = any(other.labels["device"] == copy.labels["device"] for other in direct)
    if _is_direct(copy) or (direct and not has_direct):
        alike = direct
    else:
        alike = [other for other in copies if not _is_direct(other)]
    is_slow = copy.value < 0.6 * statistics.median_low(other.value for other in alike)
    return "warn" if is_slow else "pass"


def _cause(slow: Sequence[Measurement], evidence: Evidence) -> tuple[Cause, Fault | None]:
    source, target = _ends(slow[0], evidence)
    topology = "See `nvidia-smi topo -m` and `nvidia-smi topo -p2p r`, or `amd-smi topology`."
    if not _is_direct(slow[0]):
        cause = "GPUDirect peer access is off between them, so copies go by way of host memory"
        return (cause, topology), "software"
    if direct_gb_s(source, [target], evidence):
        shared = set.intersection(*(set(copy.labels.values()) for copy in slow))
        cause = f"the links of {shared.pop()}" if len(shared) == 1 else "the links between them"
        return (cause, "Reboot, and check again. If it stays low, report those GPUs."), "hardware"
    if setting := slowing_setting([source, target], evidence):
        return setting, "software"
    return ("their path through PCIe", topology), None


def _ends(copy: Measurement, evidence: Evidence) -> list[Gpu]:
    devices = [evidence.devices[str(copy.labels[end])] for end in ("device", "target")]
    return [evidence.machine.gpu(device.gpu) for device in devices]


def _is_direct(copy: Measurement) -> bool:
    return PeerCopyDetails.of(copy).direct


def _pair(copy: Measurement) -> str:
    return f"{copy.labels['device']} to {copy.labels['target']}"
