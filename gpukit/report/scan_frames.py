"""A scan's records as DataFrames to draw. Comparisons draw the same curves.

Axes and stacks go into the values of fixed columns, never into column names, which Vega-Lite
would read as expressions.
"""

import statistics
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from gpukit.params.types import to_text
from gpukit.records import Trial
from gpukit.runs import Run
from gpukit.sweep.cmssw import INPUT
from gpukit.sweep.details import RateDetails
from gpukit.sweep.findings import missed_bounds
from gpukit.sweep.jobs import describe_point
from gpukit.sweep.metrics import rate_or_time, speed_metrics
from gpukit.sweep.points import (
    NEAR_BEST,
    PointResult,
    best_and_cheapest,
    by_point,
    having,
    is_number,
)
from gpukit.text import join_given

_MAX_DOTS = 3000
_MAX_CURVES = 100


def results_of(run: Run) -> dict[str, list[PointResult]]:
    """Return the points for each metric that speed is judged by."""
    metrics = list(speed_metrics(run.params, run.trials)) if run.params.runs_something else []
    if run.params.csv_files:
        metrics.append("throughput")
    return {
        metric: having(
            by_point((t for t in run.trials if t.jobs or metric == "throughput"), metric)
        )
        for metric in metrics
    }


def drawn(points: Sequence[PointResult]) -> list[PointResult]:
    """Leave out the points that only read their input, which would flatten the other curves."""
    return [point for point in points if point.case != INPUT]


def axes_of(points: Sequence[PointResult]) -> list[str]:
    """List the axes that vary. A scan with none is drawn against the stand-in axis `point`."""
    values: dict[str, set[object]] = {}
    for point in points:
        for name, value in point.axes.items():
            values.setdefault(name, set()).add(value)
    return [name for name in values if len(values[name]) > 1] or ["point"]


def title_of(points: Sequence[PointResult]) -> str:
    """Write the metric with its unit."""
    unit = " or ".join(dict.fromkeys(point.good[0].unit for point in points if point.good))
    return f"{points[0].metric} ({unit})" if unit else points[0].metric


def _places(points: Sequence[PointResult], axis: str) -> list[tuple[PointResult, dict[str, Any]]]:
    """Give each point its x, its curve and its name."""
    on_axis = [point for point in points if axis in point.axes or axis == "point"]
    numeric = all(is_number(point.axes.get(axis, "")) for point in on_axis)
    varying = set(axes_of(points)) - {axis}
    places = []
    for point in on_axis:
        others = describe_point({name: v for name, v in point.axes.items() if name in varying})
        curve = join_given(point.stack, others) or "this run"
        x = point.axes.get(axis, point.stack or "all repeats")
        place = {"x": x if numeric else to_text(x), "curve": curve, "point": point.name}
        places.append((point, place))
    return places


def ranked(run: Run, frame: pd.DataFrame) -> pd.DataFrame:
    """Add each curve's `rank` by its best point, and the number of `curves`. Keep the best 100."""
    places = {name: place for place, name in enumerate(_best_first(run))}
    by_curve = frame.point.map(places).fillna(len(places)).groupby(frame.curve, sort=False).min()
    ranks = frame.curve.map(by_curve.rank(method="first"))
    return frame.assign(rank=ranks, curves=len(by_curve))[ranks <= _MAX_CURVES]


def _best_first(run: Run) -> list[str]:
    """List the best point in each metric, and then the others by the first metric.

    Each metric's best is the one that the findings would name, within the bounds.
    """
    higher = speed_metrics(run.params, run.trials)
    outside = {point.name for point, _ in missed_bounds(run.params, run.trials)}
    leaders: list[PointResult] = []
    others: list[PointResult] = []
    for metric, points in results_of(run).items():
        measured, is_higher = (
            [point for point in drawn(points) if point.good],
            higher.get(metric, True),
        )
        if within := [point for point in measured if point.name not in outside]:
            own = run.params.metric_for(metric)
            margin = NEAR_BEST if not own or own.margin is None else own.margin
            best, cheapest = best_and_cheapest(within, is_higher, margin)
            leaders += [best] if leaders else [best, cheapest]
        others += sorted(measured, key=lambda point: point.mean.value, reverse=is_higher)
    return list(dict.fromkeys(point.name for point in leaders + others))


def curve_of_trials(points: Sequence[PointResult], axis: str) -> pd.DataFrame:
    """Return where on a chart each trial belongs, and whether its value counts in the mean.

    One that failed does not, nor one whose jobs hardly overlapped while another's did.
    """
    rows = []
    for point, place in _places(points, axis):
        counted = set(map(id, point.counted))
        for trial in point.trials:
            in_mean = id(trial.measurement(point.metric)) in counted
            rows.append({"trial": trial.id, **place, "in_mean": in_mean})
    return pd.DataFrame(rows, columns=["trial", "x", "curve", "in_mean", "point"])


def means(points: Sequence[PointResult], axis: str) -> pd.DataFrame:
    """Return each point's mean and 95% interval, and its lost repeats."""
    rows = []
    for point, place in _places(points, axis):
        lost = len(point.trials) - len(point.good)
        interval = point.mean._asdict() if point.good else {}
        rows.append(place | interval | {"lost": lost})
    return pd.DataFrame(rows, columns=["x", "curve", "value", "low", "high", "lost", "point"])


def repeats(points: Sequence[PointResult], axis: str) -> pd.DataFrame:
    """Return each good repeat's value, or an even sample of very many."""
    rows = [
        place | {"value": m.value} for point, place in _places(points, axis) for m in point.good
    ]
    return pd.DataFrame(rows[:: 1 + len(rows) // _MAX_DOTS], columns=["x", "curve", "value"])


def efficiency(run: Run, points: Sequence[PointResult], axis: str) -> pd.DataFrame:
    """Return the gain over each curve's first point, as a fraction of the growth in the axis."""
    frame = means(points, axis).dropna(subset="value")
    if frame.x.dtype.kind not in "if" or (frame[["x", "value"]] <= 0).any(axis=None):
        return frame.iloc[:0]
    first = frame.sort_values("x").groupby("curve")[["x", "value"]].transform("first")
    gain = frame.value / first.value
    higher = speed_metrics(run.params, run.trials).get(points[0].metric, True)
    return frame.assign(efficiency=(gain if higher else 1 / gain) / (frame.x / first.x))


def bounds(run: Run, metric: str) -> pd.DataFrame:
    """Return a metric's `min` and `max`, where it has them, each as a `value` with its `label`."""
    own = run.params.metric_for(metric)
    given = {"min": own.min, "max": own.max} if own else {}
    rows = [(value, f"{name} {value:,.15g}") for name, value in given.items() if value is not None]
    return pd.DataFrame(rows, columns=["value", "label"])


def latencies(run: Run) -> list[tuple[list[PointResult], list[PointResult]]]:
    """Pair the points of the first metric for which higher is better with those of each time."""
    found, higher = results_of(run), speed_metrics(run.params)
    good = {name: next((p.good[0] for p in found.get(name, ()) if p.good), None) for name in higher}
    throughput = next((name for name in higher if higher[name] and good[name]), None)
    pairs = []
    for name, metric in run.params.metrics.items():
        if throughput and (measurement := good.get(name)) and not higher[name]:
            _, is_time = rate_or_time(name, metric, RateDetails.of(measurement).read_in or "")
            if is_time:
                pairs.append((found[throughput], found[name]))
    return pairs


def against(run: Run, across: Sequence[PointResult], up: Sequence[PointResult]) -> pd.DataFrame:
    """Return each point's means of two metrics, and whether it is `within` all the bounds.

    A curve follows the load, which is taken to be the numeric axis that has the most values.
    """
    ys = {point.name: point.mean.value for point in up if point.good}
    points = [point for point in across if point.good and point.name in ys]
    outside = {point.name for point, _ in missed_bounds(run.params, run.trials)}

    def likeness_to_load(axis: str) -> tuple[bool, int]:
        values = {point.axes.get(axis, "") for point in points}
        return all(map(is_number, values)), len(values)

    axis = max(reversed(axes_of(points)), key=likeness_to_load)
    rows = []
    for point, place in _places(points, axis):
        label = describe_point({axis: point.axes[axis]}) if axis in point.axes else ""
        within = point.name not in outside
        rows.append((place["curve"], label, point.mean.value, ys[point.name], within, point.name))
    return pd.DataFrame(rows, columns=["curve", "label", "x", "y", "within", "point"])


def rows_of(run: Run) -> dict[str, pd.DataFrame]:
    """Return, under the title of each metric with `by`, every row's mean at every point."""
    found: dict[str, list[tuple[Any, ...]]] = {}
    for name, points in results_of(run).items():
        if name in run.params.metrics or not run.params.metric_for(name):
            continue
        metric, _, row = name.partition("[")
        for point in (point for point in points if point.good):
            title = f"{metric} ({point.good[0].unit})" if point.good[0].unit else metric
            found.setdefault(title, []).append((row[:-1], point.name, *point.mean))
    columns = ["row", "curve", "value", "low", "high"]
    return {title: pd.DataFrame(rows, columns=columns) for title, rows in found.items()}


def services(trials: Sequence[Trial]) -> pd.DataFrame:
    """Return how often each service got ready, and how long that took."""
    startups: dict[tuple[str | None, ...], list[float]] = {}
    for trial in trials:
        for service in trial.services:
            if service.startup_s is not None:
                place = trial.case, trial.stack, service.name, service.per
                startups.setdefault(place, []).append(service.startup_s)
    rows = [(*place, len(s), statistics.median(s), max(s)) for place, s in startups.items()]
    columns = [
        "workload",
        "stack",
        "service",
        "per",
        "starts",
        "median start-up (s)",
        "longest (s)",
    ]
    return pd.DataFrame(rows, columns=columns).dropna(axis="columns", how="all")


def table(points: Sequence[PointResult]) -> pd.DataFrame:
    """Return a row for each point, to be read."""
    rows, title = [], title_of(points) if points else ""
    for point in points:
        row: dict[str, Any] = {"point": point.name}
        row["repeats that count"] = f"{len(point.counted)} of {len(point.trials)}"
        if point.good:
            mean, low, high = point.mean
            row |= {title: mean, "95% from": low, "to": high}
        for name in ("overlap", f"{point.metric}_overlap_only"):
            found = (trial.measurement(name) for trial in point.trials)
            row[name.replace("_", " ")] = _mean(m.value for m in found if m)
        rows.append(row)
    return pd.DataFrame(rows).dropna(axis="columns", how="all")


def telemetry(points: Sequence[PointResult]) -> pd.DataFrame:
    """Return what the jobs used, as the mean over each point's good repeats."""
    rows = []
    for point in points:
        if ran := [trial for trial in point.trials if trial.jobs and trial.status == "ok"]:
            each = [_telemetry(trial, point.metric) for trial in ran]
            places = dict.fromkeys(" | ".join(job.cpus or "?" for job in t.jobs) for t in ran)
            reasons = {name for t in ran for usage in t.usage for name in usage.throttles or ()}
            averages = {name: _mean(row.get(name) for row in each) for name in each[0]}
            row = {"point": point.name, "ran on CPUs": "; ".join(places)} | averages
            rows.append(row | {"throttled by": ", ".join(sorted(reasons)) or None})
    return pd.DataFrame(rows).dropna(axis="columns", how="all")


def _telemetry(trial: Trial, metric: str) -> dict[str, float | None]:
    rate = trial.measurement(metric)
    usages = (rate.usage if rate else ()) or trial.usage  # the steady part, if that is known
    power_w = _total(usage.mean_power_w for usage in usages)
    row = {
        "CPU time (s)": _total(job.cpu_s for job in trial.jobs),
        "host peak (GiB)": _total((job.peak_memory_bytes for job in trial.jobs), 2**-30),
        "GPU peak (GiB)": _total((usage.peak_memory_bytes for usage in trial.usage), 2**-30),
        "GPU use (%)": _mean(usage.mean_use_percent for usage in usages),
        "GPU power (W)": power_w,
    }
    if rate and rate.unit.endswith("/s") and rate.value > 0:
        return row | {f"GPU J/{rate.unit[:-2]}": power_w and power_w / rate.value}
    return row | {"GPU J/trial": _total(usage.energy_j for usage in trial.usage)}


def _total(values: Iterable[float | None], scale: float = 1) -> float | None:
    known = [value for value in values if value is not None]
    return float(sum(known) * scale) if known else None


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.fmean(known) if known else None
