"""The findings of the speed rung."""

import statistics
from collections.abc import Iterator, Sequence

from gpukit.machine.sensors import hardware_throttle
from gpukit.records import Finding, Measurement, Outcome
from gpukit.studies.node_check.causes import cause_of, link_fault
from gpukit.studies.node_check.evidence import Evidence, GpuFinding, group_findings, join_labels
from gpukit.studies.node_check.grades import COPIES, Grade, Threshold, grade_all, reference_for
from gpukit.text import format_number

_BASES = {
    "typical": "a healthy card's",
    "peak": "the datasheet's peak of",
    "link": "the link's raw",
    "siblings": "its siblings'",
}
_TITLES = {
    "triad": "memory triad",
    "host_to_device": "copy from host",
    "device_to_host": "copy to host",
}


def title(metric: str) -> str:
    kind, _, precision = metric.partition("_")
    return _TITLES.get(metric) or f"{precision} matmul, {'burst' if kind == 'matmul' else kind}"


def findings(evidence: Evidence) -> Iterator[Finding]:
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


def _unlisted(grades: Sequence[Grade], evidence: Evidence) -> dict[str, GpuFinding]:
    notes = {}
    for label in dict.fromkeys(grade.device for grade in grades):
        if (gpu := evidence.gpu(label)) and not evidence.reference(label):
            if evidence.devices[label].whole:
                message = f"{gpu.name} ({gpu.pci_id}) is not in the table of reference figures."
                advice = "Its speeds were measured. To have them judged, add a `references` file."
            else:
                message, advice = "it is part of a GPU, so no reference figure applies.", ""
            notes[label] = GpuFinding("warn", message, advice)
        elif gpu:
            own = [grade for grade in grades if grade.device == label]
            for kind in ("matmul", "triad"):
                alike = [grade for grade in own if grade.metric.startswith(kind)]
                if alike and not any(grade.reference for grade in alike):
                    message = f"the table of reference figures has no {kind} for {gpu.name}."
                    notes[label] = GpuFinding("warn", message, "Add one in a `references` file.")
    return notes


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
        judged = ", each in line with its siblings or its reference"
    else:
        judged = ", which is not judged: there is no reference for it"
    burst = " in a burst" * bool(first.reference and first.metric.startswith("sustained_"))
    measured = f"{title(first.metric)}: {_span(values)} {first.best.unit}{judged}{burst}."
    message = f"{join_labels(grade.device for grade in grades)}: {measured}"
    return Finding(check=f"speed.{first.metric}", status=first.status, message=message)


def _low_figure(grade: Grade, evidence: Evidence) -> Finding:
    """A figure that is low, or was low at first."""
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
    return Finding(check=f"speed.{grade.metric}", status=status, message=message, advice=advice)


def _sensors(grades: Sequence[Grade], evidence: Evidence) -> Iterator[Finding]:
    links, throttles = {}, {}
    for grade in grades:
        gpu, usage = evidence.gpu(grade.device), next(iter(grade.best.usage), None)
        if gpu and grade.metric == COPIES[0]:
            links[grade.device] = GpuFinding("skip", "its PCIe link could not be read under load.")
            if usage and usage.link_generation and usage.link_width:
                fault = link_fault(gpu, usage)
                link = f"PCIe {usage.link_generation} x{usage.link_width} under load."
                links[grade.device] = (
                    GpuFinding("warn", f"{fault[0]}.", fault[1])
                    if fault
                    else GpuFinding("pass", link)
                )
        elif gpu and grade.metric.startswith("sustained_"):
            if usage and (fault := hardware_throttle(usage)):
                throttles[grade.device] = GpuFinding("warn", f"{fault[0]}.", fault[1])
            elif usage and usage.throttles is not None:
                throttles.setdefault(
                    grade.device, GpuFinding("pass", "no thermal or hardware slowdown.")
                )
            else:
                throttles[grade.device] = GpuFinding(
                    "skip", "its reasons for slowing cannot be read."
                )
    yield from group_findings("speed.link", links)
    yield from group_findings("speed.throttling", throttles)


def _between_gpus(evidence: Evidence) -> Iterator[Finding]:
    check = "speed.gpu_to_gpu"
    if not (trial := evidence.trial("peers")):
        return
    if trial.failure:
        message = f"Copies between GPUs failed: {trial.failure.message}."
        yield Finding(check=check, status="fail", message=message, advice="Read this trial's log.")
        return
    if broken := [_pair(copy) for copy in trial.measurements if not copy.details["intact"]]:
        yield Finding(
            check=check,
            status="fail",
            message=f"Data changed on its way from {'; '.join(broken)}.",
            advice="See that the IOMMU and PCIe ACS settings allow peer copies.",
        )
    values = [copy.value for copy in trial.measurements]
    slow = [copy for copy in trial.measurements if _is_slow(copy, trial.measurements, evidence)]
    direct = sum(bool(copy.details["direct"]) for copy in trial.measurements)
    message = f"Copies between GPUs: {_span(values)} GB/s; {direct} of {len(values)} are direct."
    status: Outcome = "warn" if slow else "pass"
    advice = "If `nvidia-smi topo -m` gives these pairs equal links, report them." if slow else ""
    message += "".join(
        f" Slow: {_pair(copy)}, {format_number(copy.value)} GB/s." for copy in slow[:8]
    )
    yield Finding(check=check, status=status, message=message, advice=advice)


def _pair(copy: Measurement) -> str:
    return f"{copy.labels['device']} to {copy.labels['target']}"


def _is_slow(copy: Measurement, copies: Sequence[Measurement], evidence: Evidence) -> bool:
    """Many machines link some pairs better than others, so a pair is held against its own kind.

    A GPU that has no direct link at all, where others have, is held against theirs.
    """
    reference = reference_for(str(copy.labels["device"]), "gpu_to_gpu", evidence)
    alike = [other.value for other in copies if other.details["direct"] == copy.details["direct"]]
    if all(c.labels["device"] != copy.labels["device"] or not c.details["direct"] for c in copies):
        alike = [other.value for other in copies if other.details["direct"]] or alike
    below_reference = reference is not None and reference.status(copy.value) != "pass"
    return below_reference or copy.value < 0.6 * statistics.median_low(alike)
