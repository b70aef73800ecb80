"""The findings of the burn-in: did each GPU stay right, and keep its speed?"""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from gpukit.machine.sensors import hardware_throttle
from gpukit.records import Finding, Measurement, Outcome, Trial
from gpukit.studies.node_check.causes import REPLACE_IT, cause_of, excuse_for
from gpukit.studies.node_check.details import BurnInDetails
from gpukit.studies.node_check.evidence import Evidence, GpuFinding, group_findings
from gpukit.studies.node_check.tenants import STOP_IT, was_shared
from gpukit.text import format_duration

WARN_BELOW = 0.85  # of the speed at the start
_FAIL_BELOW = 0.70
_READINGS = 3  # a speed is the median of so many in a row, so that one stall does not count


class Fade(NamedTuple):
    """How far one part of the load slowed down."""

    share: float
    part: str
    first: Measurement
    lowest: Measurement


def curves(trial: Trial) -> dict[str, list[Measurement]]:
    """Return the readings of each part of the load, in order of time."""
    parts = defaultdict(list)
    for reading in trial.measurements:
        parts[reading.metric.removeprefix("burn_in_")].append(reading)
    return parts


def at_start(readings: Sequence[Measurement]) -> Measurement:
    """Return the reading that a fade is measured from.

    A healthy card may boost for some seconds, and one with poor cooling may fade as soon. So it
    is the median of the first readings, or their best if the card is throttled at its slowest.
    """
    lowest = _lowest(readings)
    if lowest.usage and hardware_throttle(lowest.usage[0]):
        return max(readings[:_READINGS], key=lambda reading: reading.value)
    return _median(readings[:_READINGS])


def _lowest(readings: Sequence[Measurement]) -> Measurement:
    """Return the lowest median of readings in a row."""
    starts = range(max(1, len(readings) - _READINGS + 1))
    medians = (_median(readings[start : start + _READINGS]) for start in starts)
    return min(medians, key=lambda reading: reading.value)


def _median(readings: Sequence[Measurement]) -> Measurement:
    return sorted(readings, key=lambda reading: reading.value)[len(readings) // 2]


def correctness_findings(evidence: Evidence) -> list[Finding]:
    by_gpu = {label: _correctness(label, evidence) for label in evidence.burn_ins}
    return group_findings("correctness.burn_in", by_gpu)


def _correctness(label: str, evidence: Evidence) -> GpuFinding | None:
    details = evidence.burn_ins[label]
    if not details.burn_in:
        return None
    wrong = [
        f"{part.wrong:,} of {part.steps:,} steps of {name}"
        for name, part in details.burn_in.parts.items()
        if part.wrong
    ]
    if wrong:
        message = f"results went wrong in the burn-in: {'; '.join(wrong)}."
        return GpuFinding("fail", message, REPLACE_IT, "hardware")
    return GpuFinding("pass", "no result went wrong in the burn-in.")


def speed_findings(evidence: Evidence) -> list[Finding]:
    trials = evidence.by_device("burn_in").items()
    return group_findings("speed.burn_in", {k: _speed(k, trial, evidence) for k, trial in trials})


def _speed(label: str, trial: Trial, evidence: Evidence) -> GpuFinding | None:
    fades = [_fade(part, each) for part, each in curves(trial).items() if len(each) > _READINGS]
    if not fades:
        return None if trial.failure else GpuFinding("skip", "it was too short to show a fade.")
    fade = min(fades, key=lambda fade: fade.share)
    if fade.share < WARN_BELOW:
        return _faded(fade, label, trial, evidence)
    for reading in trial.measurements:
        if reading.usage and (problem := hardware_throttle(reading.usage[0])):
            message = f"{problem[0]}, {_when(reading)} into the burn-in."
            return GpuFinding("warn", message, problem[1], "hardware")
    if trial.failure:
        return None
    duration = format_duration(evidence.params.burn_in)
    message = f"it kept {min(1, fade.share):.0%} of its speed or more through {duration} of burn-in"
    return GpuFinding("pass", f"{message}{_power_and_heat(trial)}.")


def _fade(part: str, readings: Sequence[Measurement]) -> Fade:
    first, lowest = at_start(readings), _lowest(readings)
    return Fade(lowest.value / first.value, part, first, lowest)


def _faded(fade: Fade, label: str, trial: Trial, evidence: Evidence) -> GpuFinding:
    message = (
        f"it faded: {_when(fade.lowest)} into the burn-in, {fade.part} ran at {fade.share:.0%} "
        "of its first speed."
    )
    if excuse := excuse_for(fade.lowest.metric, [label], trial, evidence):
        return excuse.warning(message)
    if was_shared(label, [fade.lowest], evidence):
        return GpuFinding("warn", f"{message} Another process was using it.", STOP_IT, "tenant")
    if not _sensors_agree(fade):
        message += " Its sensors do not show why."
        return GpuFinding("warn", message, "See whether the CPUs were busy, and burn it in again.")
    cause, advice = cause_of(label, fade.lowest, evidence)
    status: Outcome = "fail" if fade.share < _FAIL_BELOW else "warn"
    return GpuFinding(status, f"{message} Likely cause: {cause}.", advice, "hardware")


def _sensors_agree(fade: Fade) -> bool:
    """Tell whether the GPU itself slowed down, by its reasons for that or by its clocks."""
    if not fade.first.usage or not fade.lowest.usage:
        return False
    first, lowest = fade.first.usage[0], fade.lowest.usage[0]
    clocks = [
        (first.mean_clock_mhz, lowest.mean_clock_mhz),
        (first.peak_memory_clock_mhz, lowest.peak_memory_clock_mhz),
    ]
    fell = any(before and after and after < 0.9 * before for before, after in clocks)
    return fell or bool(hardware_throttle(lowest))


def _when(reading: Measurement) -> str:
    return format_duration(round(BurnInDetails.of(reading).time_s))


def _power_and_heat(trial: Trial) -> str:
    usages = [usage for reading in trial.measurements for usage in reading.usage]
    watts = [usage.mean_power_w for usage in usages if usage.mean_power_w]
    degrees = [usage.peak_temperature_c for usage in usages if usage.peak_temperature_c]
    if not watts or not degrees:
        return ""
    return f", at {statistics.median(watts):.0f} W and up to {max(degrees):.0f} °C"
