"""The findings of the speed layer."""

import statistics
from collections.abc import Iterator, Sequence
from functools import partial

from gpukit.machine.gpu import Gpu
from gpukit.machine.sensors import hardware_throttle
from gpukit.records import Fault, Finding, Measurement, Usage
from gpukit.studies.node_check.causes import cause_of, fault_under_load, link_fault
from gpukit.studies.node_check.details import PeerCopyDetails
from gpukit.studies.node_check.evidence import Evidence, GpuFinding, group_findings, join_labels
from gpukit.studies.node_check.grades import COPIES, Grade, Threshold, grade_all, reference_for
from gpukit.studies.node_check.health import other_process_on
from gpukit.text import format_number

_BASES = {
    "typical": "a healthy card's",
    "peak": "the datasheet's peak of",
    "link": "the link's raw",
    "peers": "the other GPUs'",
}
_TITLES = {
    "triad": "memory triad",
    "host_to_device": "copy from host",
    "device_to_host": "copy to host",
}


def title(metric: str) -> str:
    """Name a metric for people."""
    kind, _, precision = metric.partition("_")
    return _TITLES.get(metric) or f"{precision} matmul, {'burst' if kind == 'matmul' else kind}"


def findings(evidence: Evidence) -> Iterator[Finding]:
    """Report each figure. The GPUs at which it is as it should be share one finding."""
    grades = grade_all(evidence)
    yield from group_findings("speed.reference", _unlisted(grades, evidence))
    for metric in dict.fromkeys(grade.metric for grade in grades):
        these = [grade for grade in grades if grade.metric == metric]
        plain = [g for g in these if g.status in ("pass", "skip") and len(g.readings) == 1]
        yield from (_low_figure(grade, evidence) for grade in these if grade not in plain)
        for status in ("pass", "skip"):
            if alike := [grade for grade in plain if grade.status == status]:
                yield _together(alike)
    yield from _sensors(grades, evidence)
    yield from _between_gpus(evidence)


def _unlisted(grades: Sequence[Grade], evidence: Evidence) -> dict[str, GpuFinding | None]:
    labels = dict.fromkeys(grade.device for grade in grades)
    return {
        label: _without_reference(label, [g for g in grades if g.device == label], evidence)
        for label in labels
    }


def _without_reference(
    label: str, grades: Sequence[Grade], evidence: Evidence
) -> GpuFinding | None:
    if not (gpu := evidence.gpu(label)):
        return None
    if not evidence.devices[label].whole:
        return GpuFinding(
            "warn", "it is part of a GPU, so no reference figure applies.", "", "input"
        )
    if not evidence.reference(label):
        message = f"{gpu.name} ({gpu.pci_id}) is not in the table of reference figures."
        advice = "Its speeds were measured. To have them judged, add a `references` file."
        return GpuFinding("warn", message, advice, "input")
    for kind in ("triad", "matmul"):
        alike = [grade for grade in grades if grade.metric.startswith(kind)]
        if alike and not any(grade.reference for grade in alike):
            message = f"the table of reference figures has no {kind} for {gpu.name}."
            return GpuFinding("warn", message, "Add one in a `references` file.", "input")
    return None


def _span(values: Sequence[float], pattern: str = "") -> str:
    ends = (format(v, pattern) if pattern else format_number(v) for v in (min(values), max(values)))
    return " to ".join(dict.fromkeys(ends))


def _against(values: Sequence[float], threshold: Threshold) -> str:
    shares = _span([value / threshold.value for value in values], ".0%")
    return f"{shares} of {_BASES[threshold.basis]} {format_number(threshold.value)}"


def _together(grades: Sequence[Grade]) -> Finding:
    first, values = grades[0], [grade.best.value for grade in grades]
    if first.reference and all(grade.reference == first.reference for grade in grades):
        judged = f", {_against(values, first.reference)}"
    elif first.status == "pass":
        judged = ", each in line with the other GPUs or its reference"
    else:
        judged = ", which is not judged: there is no reference for it"
    if first.reference and first.metric.startswith("sustained_"):
        judged += " in a burst"
    measured = f"{title(first.metric)}: {_span(values)} {first.best.unit}{judged}."
    message = f"{join_labels(grade.device for grade in grades)}: {measured}"
    return Finding(check=f"speed.{first.metric}", status=first.status, message=message)


def _low_figure(grade: Grade, evidence: Evidence) -> Finding:
    """Report a figure that is low, or was low at first."""
    readings = ", and measured again ".join(
        f"{format_number(r.value)} {r.unit}" for r in grade.readings
    )
    judged = " and ".join(_against([grade.best.value], each) for each in grade.thresholds)
    message = f"{grade.device}: {title(grade.metric)}: {readings}, which is {judged}."
    status, advice = grade.status, ""
    if status != "pass":
        cause, advice = cause_of(grade.device, grade.best, evidence)
        message += f" Likely cause: {cause}."
    elif grade.metric.startswith("sustained_") and len(evidence.devices) > 1:
        status, advice = "warn", "Have the machine's cooling and power supplies checked."
        message += " It was slow beside the other GPUs, and not alone."
    fault = None if status == "pass" else fault_under_load(grade.device, evidence)
    check = f"speed.{grade.metric}"
    return Finding(check=check, status=status, message=message, advice=advice, fault=fault)


def _sensors(grades: Sequence[Grade], evidence: Evidence) -> Iterator[Finding]:
    """Report each GPU's link while it copied, and its throttling under sustained load."""
    links, throttles = {}, {}
    for grade in grades:
        gpu, usage = evidence.gpu(grade.device), next(iter(grade.best.usage), None)
        if gpu and grade.metric == COPIES[0]:
            links[grade.device] = _link(gpu, usage)
        elif gpu and grade.metric.startswith("sustained_"):
            finding = _throttling(usage)
            if finding.status == "warn" or grade.device not in throttles:
                throttles[grade.device] = finding
    yield from group_findings("speed.link", links)
    yield from group_findings("speed.throttling", throttles)


def _link(gpu: Gpu, usage: Usage | None) -> GpuFinding:
    if not (usage and usage.link_generation and usage.link_width):
        return GpuFinding("skip", "its PCIe link could not be read under load.")
    if problem := link_fault(gpu, usage):
        cause, advice = problem
        return GpuFinding("warn", f"{cause}.", advice, "hardware")
    return GpuFinding("pass", f"PCIe {usage.link_generation} x{usage.link_width} under load.")


def _throttling(usage: Usage | None) -> GpuFinding:
    if not usage or usage.throttles is None:
        return GpuFinding("skip", "its reasons for slowing cannot be read.")
    if problem := hardware_throttle(usage):
        cause, advice = problem
        return GpuFinding("warn", f"{cause}.", advice, "hardware")
    return GpuFinding("pass", "no thermal or hardware slowdown.")


def _between_gpus(evidence: Evidence) -> Iterator[Finding]:
    if not (trial := evidence.trial("peers")):
        return
    finding, copies = partial(Finding, check="speed.gpu_to_gpu"), trial.measurements
    busy = any(other_process_on(label, evidence) for label in evidence.devices)
    fault: Fault = "tenant" if busy else "hardware"
    if broken := [_pair(copy) for copy in copies if not PeerCopyDetails.of(copy).intact]:
        message = f"Data changed on its way from {'; '.join(broken)}."
        advice = "See that the IOMMU and PCIe ACS settings allow peer copies."
        yield finding(status="fail", message=message, advice=advice, fault="hardware")
    if trial.failure:
        message = f"Copies between GPUs failed: {trial.failure.message}."
        yield finding(status="fail", message=message, advice="Read this trial's log.", fault=fault)
        return
    values, direct = [copy.value for copy in copies], sum(map(_is_direct, copies))
    message = f"Copies between GPUs: {_span(values)} GB/s; {direct} of {len(values)} are direct."
    if slow := [copy for copy in copies if _is_slow(copy, copies, evidence)]:
        for copy in slow[:8]:
            message += f" Slow: {_pair(copy)}, {format_number(copy.value)} GB/s."
        advice = "If `nvidia-smi topo -m` gives these pairs equal links, report them."
        yield finding(status="warn", message=message, advice=advice, fault=fault)
    else:
        yield finding(status="pass", message=message)


def _is_direct(copy: Measurement) -> bool:
    return PeerCopyDetails.of(copy).direct


def _pair(copy: Measurement) -> str:
    return f"{copy.labels['device']} to {copy.labels['target']}"


def _is_slow(copy: Measurement, copies: Sequence[Measurement], evidence: Evidence) -> bool:
    """Compare a copy with those of its kind, direct or not: many machines link some pairs better.

    A GPU that has no direct link at all, where others have, is compared with theirs.
    """
    source = str(copy.labels["device"])
    direct = [other for other in copies if _is_direct(other)]
    has_direct_link = any(other.labels["device"] == source for other in direct)
    if _is_direct(copy) or (direct and not has_direct_link):
        alike = direct
    else:
        alike = [other for other in copies if not _is_direct(other)]
    reference = reference_for(source, "gpu_to_gpu", evidence)
    if reference and reference.status(copy.value) != "pass":
        return True
    return copy.value < 0.6 * statistics.median_low(other.value for other in alike)
