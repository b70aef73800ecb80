"""A verdict and its figures as a text file for node_exporter."""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from gpukit.records import RunInfo, Summary, Trial
from gpukit.store import write_whole
from gpukit.text import join_given

_LEVELS = {"skip": -1, "pass": 0, "warn": 1, "fail": 2}


def write_prometheus(path: Path, info: RunInfo, summary: Summary, trials: Sequence[Trial]) -> None:
    """Write the file whole, so that the exporter never reads half of it."""
    registry = CollectorRegistry()
    run = {"notebook": info.notebook, "name": info.name}

    def gauge(name: str, text: str, *labels: str) -> Gauge:
        return Gauge(f"gpukit_{name}", text, [*run, *labels], registry=registry)

    verdict = gauge("verdict", "0 for pass, 1 for warn and 2 for fail.")
    verdict.labels(**run).set(_LEVELS[summary.verdict])
    drain = gauge("node_fault", "1 if a check failed by a fault of the hardware or the driver.")
    drain.labels(**run).set(any(finding.drains for finding in summary.findings))
    started = gauge("start_time_seconds", "When the run began, in seconds since 1970.")
    started.labels(**run).set(info.started.timestamp())
    status = gauge(
        "check_status", "A check's worst finding: as the verdict, or -1 if skipped.", "check"
    )
    for finding in sorted(summary.findings, key=lambda finding: _LEVELS[finding.status]):
        status.labels(**run, check=finding.check).set(_LEVELS[finding.status])
    figure = gauge(
        "figure", "The median of a figure over its good trials.", "metric", "unit", "point"
    )
    for (metric, unit, point), values in _figures(trials):
        figure.labels(**run, metric=metric, unit=unit, point=point).set(statistics.median(values))
    write_whole(path, generate_latest(registry).decode())


def _figures(trials: Sequence[Trial]) -> Iterator[tuple[tuple[str, str, str], list[float]]]:
    """Group the values by metric, unit and point. Users' axes may be named as no label can be.

    A burn-in's readings are one group, or each would start a series of its own.
    """
    groups = defaultdict(list)
    for trial in trials:
        if trial.warmup or trial.failure:
            continue
        for each in trial.measurements:
            labels = {name: value for name, value in each.labels.items() if name != "time_s"}
            pairs = [f"{name}={value}" for name, value in (trial.axes | labels).items()]
            point = join_given(trial.stack, trial.case, *pairs)
            groups[each.metric, each.unit, point].append(each.value)
    yield from groups.items()
