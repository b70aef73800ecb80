"""The findings along timelines: steps, drifts, flaky cases, missed nights and new beginnings."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import pairwise

from gpukit.records import Finding, Trial
from gpukit.studies.history import rules, series
from gpukit.studies.history.ages import Ages
from gpukit.studies.history.details import Digest
from gpukit.studies.history.noise import Noise, start_jitter
from gpukit.studies.history.series import Trend, Value, changes, host_of
from gpukit.studies.history.survey import Survey
from gpukit.text import count, join_truncated


def steps(trends: Sequence[Trend], ages: Ages) -> Iterator[Finding]:
    for values, found, _ in trends:
        for number, step in enumerate(found):
            yield _step(values, step, sum(later.change for later in found[number:]), ages)
    if any(trend.steps for trend in trends):
        return
    if judged := sum(len(trend.values) > rules.MIN_RUNS for trend in trends):
        message = f"No step in {count(judged, 'metric')} that have over {rules.MIN_RUNS} runs."
        yield Finding(check="step", status="pass", message=message)
    else:
        message = f"No metric has over {rules.MIN_RUNS} runs yet."
        yield Finding(check="step", status="skip", message=message)


def _step(values: Sequence[Value], step: rules.Step, change_since: float, ages: Ages) -> Finding:
    """Report a step. A drop fails while it is new, and then warns until the level is back."""
    before, after = values[step.at - 1], values[step.at]
    changed = _what_changed(before, after)
    where = f"{after.run.case} on {after.where}"
    moved = f"moved {math.expm1(after.sign * step.change):+.1%} on {after.run.started:%Y-%m-%d}"
    message = f"{where}: {after.title} {moved}. What changed then: {changed}."
    if step.change > 0 or change_since >= step.change / 2:
        return Finding(check="step", status="pass", message=message)
    if noise := _noise_in(before, step.change):
        return noise.warning("step", message)
    is_new = step.at >= len(values) - 2 and not ages.is_stale(values[-1].run)
    advice = "Run it again. If the drop stays, undo what changed, or run the node check there."
    return Finding(
        check="step", status="fail" if is_new else "warn", message=message, advice=advice
    )


def _noise_in(before: Value, change: float) -> Noise | None:
    """Find noise that may explain a change of score. The rules allow for that between runs."""
    return start_jitter(before, before.number * math.expm1(before.sign * change))


def _what_changed(before: Value, after: Value) -> str:
    return "; ".join(changes(before.run, after.run)) or "nothing that is recorded"


def drifts(trends: Sequence[Trend], ages: Ages) -> Iterator[Finding]:
    """Report the worst drift of each timeline, and name the other figures that drift."""
    by_run: dict[str, list[tuple[list[Value], rules.Drift]]] = defaultdict(list)
    for values, _, drift in trends:
        if drift:
            by_run[values[-1].run.id].append((values, drift))
    for found in by_run.values():
        found.sort(key=lambda pair: _gravest_first(*pair))
        yield _drift(*found[0], others=[values[-1] for values, _ in found[1:]], ages=ages)
    judged = sum(len(trend.values) >= rules.MIN_DRIFT_RUNS for trend in trends)
    if judged and not by_run:
        message = f"No drift in {count(judged, 'metric')} with {rules.MIN_DRIFT_RUNS} runs or more."
        yield Finding(check="drift", status="pass", message=message)


def _gravest_first(values: Sequence[Value], drift: rules.Drift) -> tuple[bool, bool, float]:
    return bool(_noise_in(values[drift.since], drift.change)), not drift.goes_on, drift.change


def _drift(
    values: Sequence[Value], drift: rules.Drift, others: Sequence[Value], ages: Ages
) -> Finding:
    """Report a drift. It fails while it goes on, and then warns until the level is back."""
    first, last, runs = values[drift.since], values[-1], len(values) - drift.since
    total = math.expm1(last.sign * drift.change)
    each = math.expm1(last.sign * drift.change / (runs - 1))
    message = (
        f"{last.run.case} on {last.where}: {last.title} drifted {total:+.1%} in {runs} runs, or "
        f"{each:+.2%} a run, from {first.run.started:%Y-%m-%d} to {last.run.started:%Y-%m-%d}."
    )
    if not drift.goes_on:
        message += " It has levelled off."
    if others:
        titles = join_truncated(list(dict.fromkeys(value.title for value in others)), 4, ", ")
        message += f" So did {count(len(others), 'more figure')}: {titles}."
    if noise := _noise_in(first, drift.change):
        return noise.warning("drift", message)
    changed = _what_changed(first, last)
    advice = (
        "A slow loss often comes of dust, a worn fan, a filling disk or growing input. Compare "
        "the temperatures and clocks in the first and the last run's reports."
    )
    return Finding(
        check="drift",
        status="fail" if drift.goes_on and not ages.is_stale(last.run) else "warn",
        message=f"{message} What changed meanwhile: {changed}.",
        advice=advice,
    )


def flaky(line: Sequence[Trial]) -> Iterator[Finding]:
    """Warn of a case that went between pass and fail twice while nothing else changed."""
    if len(line) < 3:
        return
    digests = [Digest.of(run) for run in line]
    for case in digests[-1].cases:
        ran = [digest for digest in digests if digest.cases.get(case) in ("pass", "fail")]
        flips = sum(
            before.cases[case] != after.cases[case] and before.setup == after.setup
            for before, after in pairwise(ran[-30:])
        )
        if flips >= 2:
            failures = sum(digest.cases[case] == "fail" for digest in ran)
            message = (
                f"{case} of {line[-1].case} is flaky: it failed {failures} of {len(ran)} times."
            )
            yield Finding(check="flaky", status="warn", message=message, fault="software")


def missed_nights(line: Sequence[Trial], newest: datetime) -> Iterator[Finding]:
    """Warn of nights without a run, on a timeline whose runs are usually a day apart."""
    gaps = [(a.started, (b.started - a.started) / timedelta(days=1)) for a, b in pairwise(line)]
    if len(line) >= rules.MIN_RUNS and round(statistics.median(days for _, days in gaps)) == 1:
        # One that has stopped, while other runs go on, has missed every night since.
        gaps.append((line[-1].started, (newest - line[-1].started) / timedelta(days=1)))
        missed = [
            f"{start + timedelta(days=n):%Y-%m-%d}"
            for start, days in gaps
            for n in range(1, round(days))
        ]
        if missed:
            nights = f"{count(len(missed), 'night')}: {', '.join(missed[-10:])}"
            message = f"{line[-1].case} on {host_of(line[-1])} missed {nights}."
            advice = "See whether the node was up, and what cron or the scheduler logged."
            yield Finding(check="missed", status="warn", message=message, advice=advice)


def restarts(survey: Survey) -> Iterator[Finding]:
    """Say which earlier runs a change has cut off from the newest of their name."""
    newest_ids = {run.id for run in survey.current}
    left: Counter[tuple[str | None, str]] = Counter()
    for line in survey.all_timelines:
        if line[-1].id not in newest_ids:
            left[line[-1].case, host_of(line[-1])] += len(line)
    for (name, host), number in left.items():
        message = (
            f"{name} on {host} is not compared with {count(number, 'earlier run')}, which had "
            "other parameters, secrets or GPUs."
        )
        yield Finding(check="timeline", status="skip", message=message)
    for line in survey.timelines:
        if redefined := series.redefined(line):
            message = (
                f"{line[-1].case} on {host_of(line[-1])} reads {join_truncated(redefined, 5)} "
                "otherwise than earlier runs did, so it is not compared with their values."
            )
            yield Finding(check="timeline", status="skip", message=message)
