"""Each speed, compared with its reference and with the node's other GPUs of the same model."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from gpukit.machine import peaks
from gpukit.machine.pcie import raw_gb_s
from gpukit.records import WORST_FIRST, Measurement, Outcome
from gpukit.studies.node_check.details import CheckDetails
from gpukit.studies.node_check.evidence import Evidence
from gpukit.workloads.variables import forcing_tf32

Basis = Literal["typical", "peak", "derived", "link", "c2c", "peers"]
COPIES = ("host_to_device", "device_to_host")

# The fractions of a value to compare with, below which a figure warns, and fails.
_THRESHOLDS: dict[Basis, tuple[float, float]] = {
    "typical": (0.85, 0.70),
    "peak": (0.35, 0.25),
    "derived": (0.30, 0.15),  # from the top clock, and the model may be cut down in ways unknown
    "link": (0.50, 0.35),
    "c2c": (0.80, 0.30),  # of PCIe 5 x16, which it beats several times over
    "peers": (0.88, 0.70),
}
_MEMORY_THRESHOLDS: dict[Basis, tuple[float, float]] = {
    "peak": (0.65, 0.50),
    "derived": (0.55, 0.35),
}
_COPY_PEER_THRESHOLDS = (0.70, 0.50)  # healthy links differ more than healthy chips
_SUSTAINED_ALLOWANCE = 0.8  # references are bursts; the power limit takes 10 to 20% off them


@dataclass(frozen=True)
class Threshold:
    """A value to compare a figure with, and the shares of it at which the figure is low."""

    basis: Basis
    value: float
    warn_below: float
    fail_below: float
    source: str = ""

    def status(self, measured: float) -> Outcome:
        share = measured / self.value
        return "fail" if share < self.fail_below else "warn" if share < self.warn_below else "pass"


@dataclass(frozen=True)
class Grade:
    """One figure of one device, with its thresholds."""

    device: str
    readings: tuple[Measurement, ...]
    """The first, and the second if it was measured again."""
    reference: Threshold | None
    peers: Threshold | None = None

    @property
    def best(self) -> Measurement:
        return max(self.readings, key=lambda reading: reading.value)

    @property
    def metric(self) -> str:
        return self.best.metric

    @property
    def thresholds(self) -> list[Threshold]:
        return [threshold for threshold in (self.reference, self.peers) if threshold]

    @property
    def status(self) -> Outcome:
        statuses = {threshold.status(self.best.value) for threshold in self.thresholds}
        return min(statuses, key=WORST_FIRST.index, default="skip")


def grade_all(evidence: Evidence) -> list[Grade]:
    """Grade every figure of every device."""
    retries = evidence.by_device("retry")
    grades = []
    for label, trial in evidence.by_device("check").items():
        for first in trial.measurements:
            again = retries[label].measurement(first.metric) if label in retries else None
            readings = (first, again) if again else (first,)
            grade = Grade(label, readings, reference_for(label, first.metric, evidence))
            if not grade.reference and grade.metric in COPIES:
                grade = replace(grade, reference=_link_threshold(grade, evidence))
            if not lacks_tf32(label, grade.metric, evidence):
                grades.append(grade)
    return [replace(grade, peers=_peer_threshold(grade, grades, evidence)) for grade in grades]


def lacks_tf32(label: str, metric: str, evidence: Evidence) -> bool:
    """Tell whether a figure for TF32 was really taken in fp32, as its exact product shows."""
    test = evidence.checks[label].matmul
    if not metric.endswith("_tf32") or not test or not {"tf32", "fp32"} <= test.precisions.keys():
        return False
    error = test.precisions["tf32"].error
    return error is not None and error <= test.precisions["fp32"].tolerance


def fp32_was_tf32(details: CheckDetails) -> bool:
    """Tell whether a variable turned fp32 products into TF32 ones, as their error shows."""
    precisions = details.matmul.precisions if details.matmul else {}
    fp32, tf32 = precisions.get("fp32"), precisions.get("tf32")
    if not fp32 or not tf32 or not forcing_tf32(details.variables):
        return False
    return fp32.tolerance < (fp32.error or 0) <= tf32.tolerance


def reference_for(label: str, metric: str, evidence: Evidence) -> Threshold | None:
    """Find the threshold for a figure in the reference table, or else derive one."""
    reference, burst = evidence.reference(label), metric.replace("sustained_", "matmul_")
    basis: Basis = "derived"
    if reference and (figures := reference.figures_with(burst)):
        value = next(value for name, value in figures.values.items() if name == burst)
        basis, source = figures.kind, figures.source
    elif derived := _derived_peak(label, burst, evidence):
        value, source = derived
    else:
        return None
    warn_below, fail_below = _THRESHOLDS[basis]
    if basis in _MEMORY_THRESHOLDS and not burst.startswith("matmul_"):
        warn_below, fail_below = _MEMORY_THRESHOLDS[basis]
    scale = 1.0 if burst == metric else _SUSTAINED_ALLOWANCE
    return Threshold(basis, value, warn_below * scale, fail_below * scale, source)


def peak_for(label: str, metric: str, evidence: Evidence) -> Threshold | None:
    """Find a device's peak for a metric: the datasheet's, or else a derived one."""
    reference = evidence.reference(label)
    for figures in reference.figures if reference else ():
        for name, value in figures.values.items():
            if name == metric and figures.kind == "peak":
                return Threshold("peak", value, *_THRESHOLDS["peak"], figures.source)
    if derived := _derived_peak(label, metric, evidence):
        return Threshold("derived", derived[0], *_THRESHOLDS["derived"], derived[1])
    return None


def _derived_peak(label: str, metric: str, evidence: Evidence) -> tuple[float, str] | None:
    """Derive a device's peak, and say from what. A MIG instance has its share of the memory's."""
    gpu, seen = evidence.gpu(label), evidence.seen_by_torch(label)
    if not gpu or not seen:
        return None
    if metric.startswith("matmul_") and seen.architecture and seen.processors:
        precision = metric.removeprefix("matmul_")
        if peak := peaks.matmul_tflops(gpu, seen.architecture, seen.processors, precision):
            units = f"{seen.processors} units of {seen.architecture}"
            return peak, f"Derived from {units} at {gpu.max_clock_mhz:,.0f} MHz"
    if metric == "triad" and (peak := peaks.memory_gb_s(gpu)):
        source = f"Derived from {gpu.memory_bus_bits:,} bits at {gpu.max_memory_clock_mhz:,.0f} MHz"
        if evidence.devices[label].whole:
            return peak, source
        if seen.memory_bytes and gpu.memory_bytes:
            return peak * seen.memory_bytes / gpu.memory_bytes, f"{source}, by its share of memory"
    return None


def _link_threshold(grade: Grade, evidence: Evidence) -> Threshold | None:
    """Make a threshold of the raw rate of the PCIe link, at the width that it had under load."""
    gpu = evidence.gpu(grade.device)
    if not gpu or not evidence.devices[grade.device].whole:
        return None
    if gpu.c2c and (floor := raw_gb_s(5, 16)):
        return Threshold("c2c", floor, *_THRESHOLDS["c2c"], "Raw rate of PCIe 5 x16, as a floor")
    widths = [usage.link_width for usage in grade.best.usage if usage.gpu == gpu.id]
    width = next(filter(None, [*widths, gpu.link_width, gpu.max_link_width]), None)
    if not (rate := raw_gb_s(gpu.max_link_generation, width)):
        return None
    source = f"Raw rate of PCIe {gpu.max_link_generation} x{width}"
    return Threshold("link", rate, *_THRESHOLDS["link"], source)


def _peer_threshold(grade: Grade, grades: Sequence[Grade], evidence: Evidence) -> Threshold | None:
    """Make a threshold of the median of the other whole GPUs of the same model."""

    def model(label: str) -> tuple[str | None, str | None] | None:
        gpu = evidence.gpu(label)
        return (gpu.pci_id, gpu.name) if gpu and evidence.devices[label].whole else None

    others = [
        other.best.value
        for other in grades
        if other.metric == grade.metric
        and other.device != grade.device
        and model(other.device) == model(grade.device)
    ]
    if not others or not model(grade.device):
        return None
    if grade.metric in COPIES and _has_narrow_slot(grade, evidence):
        return None
    fractions = _COPY_PEER_THRESHOLDS if grade.metric in COPIES else _THRESHOLDS["peers"]
    return Threshold("peers", statistics.median(others), *fractions)


def _has_narrow_slot(grade: Grade, evidence: Evidence) -> bool:
    """Tell whether a GPU's slot has fewer lanes than another's, as on many desktops."""
    gpu = evidence.gpu(grade.device)
    own = evidence.path(gpu.address).slot_width if gpu else None
    widths = [evidence.path(other.address).slot_width or 0 for other in evidence.machine.gpus]
    return bool(own and own < max(widths) and not evidence.machine.virtual)
