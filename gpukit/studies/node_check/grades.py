"""Each speed, compared with its reference and with the node's other GPUs of the same model."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from gpukit.records import Measurement, Outcome
from gpukit.studies.node_check.evidence import Evidence

Basis = Literal["typical", "peak", "link", "peers"]
COPIES = ("host_to_device", "device_to_host")

# The fractions of a value to compare with, below which a figure warns, and fails.
_THRESHOLDS: dict[Basis, tuple[float, float]] = {
    "typical": (0.85, 0.70),
    "peak": (0.35, 0.25),
    "link": (0.60, 0.40),
    "peers": (0.88, 0.70),
}
_MEMORY_PEAK_THRESHOLDS = (0.65, 0.50)
_COPY_PEER_THRESHOLDS = (0.70, 0.50)  # healthy links differ more than healthy chips
_SUSTAINED_ALLOWANCE = 0.8  # references are bursts; the power limit takes 10 to 20% off them
_LANE_GB_S = {1: 0.25, 2: 0.5, 3: 0.985, 4: 1.969, 5: 3.938, 6: 7.563}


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
        order: tuple[Outcome, ...] = ("fail", "warn", "pass")
        return next((status for status in order if status in statuses), "skip")


def grade_all(evidence: Evidence) -> list[Grade]:
    """Grade every figure of every device."""
    retries = evidence.by_device("retry")
    grades = []
    for label, trial in evidence.by_device("check").items():
        for first in trial.measurements:
            again = retries[label].measurement(first.metric) if label in retries else None
            readings = (first, again) if again else (first,)
            grades.append(Grade(label, readings, reference_for(label, first.metric, evidence)))
    return [replace(grade, peers=_peer_threshold(grade, grades, evidence)) for grade in grades]


def reference_for(label: str, metric: str, evidence: Evidence) -> Threshold | None:
    """Find the threshold for a figure in the reference table, or else in the link's raw rate."""
    reference, burst = evidence.reference(label), metric.replace("sustained_", "matmul_")
    if reference and (figures := reference.figures_with(burst)):
        warn_below, fail_below = _THRESHOLDS[figures.kind]
        if figures.kind == "peak" and not burst.startswith("matmul_"):
            warn_below, fail_below = _MEMORY_PEAK_THRESHOLDS
        scale = 1.0 if burst == metric else _SUSTAINED_ALLOWANCE
        value = next(value for name, value in figures.values.items() if name == burst)
        return Threshold(
            figures.kind, value, warn_below * scale, fail_below * scale, figures.source
        )
    gpu = evidence.gpu(label)
    if metric in COPIES and gpu and evidence.devices[label].whole:
        generation, width = gpu.max_link_generation, gpu.max_link_width
        if generation in _LANE_GB_S and width:
            source = f"Raw rate of PCIe {generation} x{width}"
            return Threshold("link", _LANE_GB_S[generation] * width, *_THRESHOLDS["link"], source)
    return None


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
    fractions = _COPY_PEER_THRESHOLDS if grade.metric in COPIES else _THRESHOLDS["peers"]
    return Threshold("peers", statistics.median(others), *fractions)
