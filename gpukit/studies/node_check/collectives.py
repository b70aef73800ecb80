"""The findings of the collectives, against what the GPUs' links should carry."""

from collections.abc import Iterator, Sequence
from functools import partial

from gpukit.machine.gpu import Gpu
from gpukit.records import Finding, Measurement, Outcome, Trial
from gpukit.studies.node_check.causes import excuse_for, slowing_setting, stopped
from gpukit.studies.node_check.details import CheckDetails, CollectiveDetails
from gpukit.studies.node_check.evidence import Evidence
from gpukit.studies.node_check.grades import Threshold
from gpukit.studies.node_check.links import direct_gb_s, ring_gb_s
from gpukit.studies.node_check.peer_copies import pcie_floor
from gpukit.text import count, format_number, format_size

# A ring over healthy A100, H100, B200 or MI300X reaches this share of their links' raw rate.
_RING_SHARE = 0.72
_LATENCY_S = 100e-6  # fitted to eight A100, from 16 MiB to 8 GiB
_THRESHOLDS = (0.60, 0.35)  # the shares of that rate below which a figure warns, and fails
_TUNED = (0.80, 0.55)  # for all-reduce where links join every pair, which NCCL does best
_PCIE_FLOOR = 0.04  # of its raw rate
_SMALLEST_JUDGED = 16 << 20
_SMALLEST_TO_FAIL = 256 << 20


def findings(evidence: Evidence) -> Iterator[Finding]:
    if not evidence.params.collectives.enabled:
        yield Finding(check="collectives", status="skip", message="Collectives were turned off.")
    if not (trial := evidence.trial("collectives")):
        return
    for metric in dict.fromkeys(rate.metric for rate in trial.measurements):
        rates = [rate for rate in trial.measurements if rate.metric == metric]
        yield _finding(rates, trial, evidence)
    if trial.failure:
        stage = CheckDetails.of(trial).stage or "their start"
        message = f"The collectives stopped in {stage}: {trial.failure.message}."
        if setting := slowing_setting(_team(trial, evidence), evidence):
            message += f" A possible cause: {setting[0]}."
        yield stopped(message, list(evidence.checks), None, evidence).as_finding("collectives")


def _team(trial: Trial, evidence: Evidence) -> list[Gpu]:
    return [gpu for gpu in evidence.machine.gpus if any(gpu.id in job.gpus for job in trial.jobs)]


def _threshold(rate: Measurement, trial: Trial, evidence: Evidence) -> Threshold | None:
    """Work out what a collective should reach on these GPUs, at its size."""
    details, team = CollectiveDetails.of(rate), _team(trial, evidence)
    if details.ranks != len(team) or details.size_bytes < _SMALLEST_JUDGED:
        return None
    rates = [direct_gb_s(gpu, [g for g in team if g is not gpu], evidence) or 0 for gpu in team]
    raw_gb_s = min(rates)
    warn_below, fail_below = _TUNED if rate.metric == "all_reduce" and raw_gb_s else _THRESHOLDS
    if not raw_gb_s and rate.metric != "all_to_all":  # which needs a link between every pair
        raw_gb_s = ring_gb_s(team, evidence) or 0
    if not raw_gb_s:
        return pcie_floor(team, _PCIE_FLOOR)
    seconds = _LATENCY_S + details.size_bytes / (_RING_SHARE * raw_gb_s) / 1e9
    if details.size_bytes < _SMALLEST_TO_FAIL:  # the host's CPUs move these too
        warn_below, fail_below = fail_below, 0
    value = details.size_bytes / seconds / 1e9
    return Threshold("typical", value, warn_below, fail_below, "A ring over their links")


def _finding(rates: Sequence[Measurement], trial: Trial, evidence: Evidence) -> Finding:
    metric, team = rates[0].metric, _team(trial, evidence)
    check = f"collectives.{metric}"
    finding = partial(Finding, check=check)
    ranks = CollectiveDetails.of(rates[0]).ranks
    shared = "" if ranks == len(team) else f"{ranks} ranks on "
    subject = f"{metric.replace('_', '-').capitalize()} over {shared}{count(len(team), 'GPU')}"
    if wrong := sum(CollectiveDetails.of(rate).wrong for rate in rates):
        return finding(
            status="fail",
            message=f"{subject}: {count(wrong, 'value')} arrived wrong.",
            advice="Do not train on this machine. Check again after a reboot, and report it.",
            fault="input" if evidence.params.inject == "collectives" else "hardware",
        )
    thresholds = [_threshold(rate, trial, evidence) for rate in rates]
    figures = "; ".join(map(_describe, rates, thresholds))
    message = f"{subject}, with every value right: bus bandwidth {figures}."
    statuses = {t.status(rate.value) for rate, t in zip(rates, thresholds, strict=True) if t}
    if statuses <= {"pass"}:
        return finding(status="pass", message=message)
    if excuse := excuse_for(metric, list(evidence.checks), trial, evidence):
        return excuse.warning(message).as_finding(check)
    over_links = any(each and each.basis == "typical" for each in thresholds)
    if not over_links and (setting := slowing_setting(team, evidence)):
        message += f" Likely cause: {setting[0]}."
        return finding(status="warn", message=message, advice=setting[1], fault="software")
    # The copies between the same GPUs tell whether their links are at fault.
    status: Outcome = "fail" if "fail" in statuses else "warn"
    advice = "If the copies between GPUs passed, suspect NCCL or RCCL: run with NCCL_DEBUG=INFO."
    return finding(status=status, message=message, advice=advice)


def _describe(rate: Measurement, threshold: Threshold | None) -> str:
    size = format_size(CollectiveDetails.of(rate).size_bytes)
    figure = f"{format_number(rate.value)} GB/s at {size}"
    if not threshold:
        return f"{figure}, not judged"
    if threshold.basis == "link":
        floor = format_number(threshold.value * threshold.warn_below, 2)
        return f"{figure}, where the floor for PCIe is {floor}"
    share = rate.value / threshold.value
    return f"{figure}, {share:.0%} of a healthy ring's {format_number(threshold.value)}"
