"""Progress series: the steady rate of one job, and of several at once."""

import math
import time
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

from gpukit.errors import ParseError
from gpukit.launch.failures import RUNS_BACKWARDS
from gpukit.records import Measurement
from gpukit.stats import Slope, fit_slope, overlap

_EPOCH_LIKE_S = 1e9


@dataclass(frozen=True)
class Series:
    """A count of work done, against seconds."""

    times: Sequence[float]
    counts: Sequence[float]

    def after(self, skip: float) -> Self:
        """Without its start. Below 1, `skip` is a share of the last count."""
        least = skip * self.counts[-1] if skip < 1 else skip
        start = next((n for n, done in enumerate(self.counts) if done >= least), len(self.counts))
        return type(self)(self.times[start:], self.counts[start:])

    def during(self, since: float, until: float) -> Self:
        inside = slice(bisect_left(self.times, since), bisect_right(self.times, until))
        return type(self)(self.times[inside], self.counts[inside])

    @property
    def work(self) -> float:
        return self.counts[-1] - self.counts[0]

    def fit(self) -> Slope | None:
        return fit_slope(self.times, self.counts)


def rates(metric: str, unit: str, jobs: Sequence[Series], skip: float) -> list[Measurement]:
    """The jobs' summed rate. For several, also their overlap, and their rate within it."""
    for series in jobs:
        if any(b < a for column in (series.times, series.counts) for a, b in pairwise(column)):
            raise ParseError(f"the count or the time of {metric} {RUNS_BACKWARDS}")
    steady = [series.after(skip) for series in jobs]
    if not (whole := _summed(steady)):
        raise ParseError(f"{metric} has fewer than two points left after skipping {skip:g}")
    if any(series.work == 0 for series in steady):
        raise ParseError(f"the count of {metric} never rose: no work was done")
    spans = [(series.times[0], series.times[-1]) for series in steady]
    start, stop = min(since for since, _ in spans), max(until for _, until in spans)
    details = _details(whole, steady, start, stop)
    if start > _EPOCH_LIKE_S:  # lets the runner attach the sensors of the steady part alone
        details["window"] = [moment - time.time() + time.monotonic() for moment in (start, stop)]
    if len(jobs) == 1:
        return [Measurement(metric=metric, value=whole.value, unit=unit, details=details)]
    since, until = max(since for since, _ in spans), min(until for _, until in spans)
    shared = {"overlap": overlap(spans), "shared": [since, until]}
    found = [Measurement(metric=metric, value=whole.value, unit=unit, details=details | shared)]
    together = [series.during(since, until) for series in steady]
    if part := _summed(together):
        name, details = f"{metric}_overlap_only", _details(part, together, since, until)
        found.append(Measurement(metric=name, value=part.value, unit=unit, details=details))
    return found


def _summed(jobs: Sequence[Series]) -> Slope | None:
    fits = [fit for series in jobs if (fit := series.fit())]
    if len(fits) < len(jobs):
        return None
    return Slope(sum(fit.value for fit in fits), math.hypot(*(fit.error for fit in fits)))


def _details(rate: Slope, jobs: Sequence[Series], start: float, stop: float) -> dict[str, Any]:
    return {"fit_error": rate.error, "work": [job.work for job in jobs], "span": [start, stop]}
