"""The findings of the speed layer."""

from collections.abc import Iterator, Sequence
from functools import partial

from gpukit.machine.sensors import hardware_throttle
from gpukit.records import Fault, Finding, Usage
from gpukit.studies.node_check import host_link
from gpukit.studies.node_check.causes import IOMMU, cause_of, excuse_for
from gpukit.studies.node_check.evidence import Evidence, GpuFinding, group_findings, join_labels
from gpukit.studies.node_check.grades import COPIES, Grade, Threshold, grade_all, lacks_tf32
from gpukit.text import format_number

_BASES = {
    "typical": "a healthy card's",
    "peak": "the datasheet's peak of",
    "derived": "a derived peak of",
    "link": "the link's raw",
    "c2c": "the floor for NVLink-C2C of",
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
    yield from group_findings("speed.tf32", _without_tf32(evidence))


def _without_tf32(evidence: Evidence) -> dict[str, GpuFinding]:
    """Say why a GPU's TF32 rate is not judged, where its products were really in fp32."""
    found = {}
    for label, trial in evidence.by_device("check").items():
        if not lacks_tf32(label, "matmul_tf32", evidence):
            continue
        message = "TF32 was not in force, so its speed is not judged."
        if excuse := excuse_for("matmul_tf32", [], trial, evidence):
            message += f" Cause: {excuse.cause}."
            found[label] = GpuFinding("warn", message, excuse.advice, excuse.fault)
        else:
            advice = "On AMD's GPUs, an older PyTorch needs HIPBLASLT_ALLOW_TF32=1."
            found[label] = GpuFinding("skip", message, advice)
    return found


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
    unjudged = []
    for kind in ("matmul", "triad"):
        alike = [grade for grade in grades if grade.metric.startswith(kind)]
        if alike and not any(grade.reference for grade in alike):
            unjudged.append(kind)
    if not unjudged:
        return None
    message = f"no {' or '.join(unjudged)} figure is known or can be derived for {gpu.name}"
    if not evidence.devices[label].whole:
        return GpuFinding("warn", f"{message}, of which it is a part.", "", "input")
    advice = "Its speeds were measured. To have them judged, add a `references` file."
    return GpuFinding("warn", f"{message} ({gpu.pci_id}).", advice, "input")


def span(values: Sequence[float], pattern: str = "") -> str:
    """Write the lowest and the highest of some values."""
    ends = (format(v, pattern) if pattern else format_number(v) for v in (min(values), max(values)))
    return " to ".join(dict.fromkeys(ends))


def against(values: Sequence[float], threshold: Threshold) -> str:
    shares = span([value / threshold.value for value in values], ".0%")
    return f"{shares} of {_BASES[threshold.basis]} {format_number(threshold.value)}"


def _together(grades: Sequence[Grade]) -> Finding:
    first, values = grades[0], [grade.best.value for grade in grades]
    if first.reference and all(grade.reference == first.reference for grade in grades):
        judged = f", {against(values, first.reference)}"
    elif first.status == "pass":
        judged = ", each in line with the other GPUs or its reference"
    else:
        judged = ", which is not judged: there is no reference for it"
    if first.reference and first.reference.basis == "typical" and "sustained" in first.metric:
        judged += " in a burst"
    measured = f"{title(first.metric)}: {span(values)} {first.best.unit}{judged}."
    message = f"{join_labels(grade.device for grade in grades)}: {measured}"
    return Finding(check=f"speed.{first.metric}", status=first.status, message=message)


def _low_figure(grade: Grade, evidence: Evidence) -> Finding:
    """Report a figure that is low, or was low at first."""
    readings = ", and measured again ".join(
        f"{format_number(r.value)} {r.unit}" for r in grade.readings
    )
    judged = " and ".join(against([grade.best.value], each) for each in grade.thresholds)
    message = f"{grade.device}: {title(grade.metric)}: {readings}, which is {judged}."
    check = f"speed.{grade.metric}"
    finding = partial(Finding, check=check)
    trial = evidence.by_device("check")[grade.device]
    excuse = excuse_for(grade.metric, [grade.device], trial, evidence)
    if grade.status != "pass" and excuse:
        return excuse.warning(message).as_finding(check)
    if grade.status != "pass":
        cause, advice = cause_of(grade.device, grade.best, evidence)
        message += f" Likely cause: {cause}."
        fault: Fault = "software" if (cause, advice) == IOMMU else "hardware"
        return finding(status=grade.status, message=message, advice=advice, fault=fault)
    if grade.metric.startswith("sustained_") and len(evidence.devices) > 1 and not excuse:
        message += " It was slow beside the other GPUs, and not alone."
        advice = "Have the machine's cooling and power supplies checked."
        return finding(status="warn", message=message, advice=advice, fault="hardware")
    return finding(status="pass", message=message)


def _sensors(grades: Sequence[Grade], evidence: Evidence) -> Iterator[Finding]:
    """Report each GPU's link while it copied, and its throttling under sustained load."""
    links, throttles = {}, {}
    for grade in grades:
        gpu, usage = evidence.gpu(grade.device), next(iter(grade.best.usage), None)
        if gpu and grade.metric == COPIES[0]:
            links[grade.device] = host_link.under_load(gpu, usage, evidence)
        elif gpu and grade.metric.startswith("sustained_"):
            finding = _throttling(usage)
            if finding.status == "warn" or grade.device not in throttles:
                throttles[grade.device] = finding
    yield from group_findings("speed.link", links)
    yield from group_findings("speed.throttling", throttles)


def _throttling(usage: Usage | None) -> GpuFinding:
    if not usage or usage.throttles is None:
        return GpuFinding("skip", "its reasons for slowing cannot be read.")
    if problem := hardware_throttle(usage):
        cause, advice = problem
        return GpuFinding("warn", f"{cause}.", advice, "hardware")
    return GpuFinding("pass", "no thermal or hardware slowdown.")
