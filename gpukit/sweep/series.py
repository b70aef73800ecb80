"""Progress series: the steady rate of one job, and of several at once."""

import math
import time
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

from gpukit.errors import ParseError
from gpukit.launch.failures import TimeRanBackwards
from gpukit.records import Measurement
from gpukit.stats import Slope, fit_slope, overlap
from gpukit.sweep.details import RateDetails

_EPOCH_LIKE_S = 1e9


@dataclass(frozen=True)
class Series:
    """A count of work done, against seconds."""

    times: Sequence[float]
    counts: Sequence[float]

    def after(self, skip: float) -> Self:
        """Leave out the start. Below 1, `skip` is a fraction of the last count."""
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
    """Measure the jobs' summed rate, and for several also their rate while they all ran."""
    for series in jobs:
        if any(b < a for column in (series.times, series.counts) for a, b in pairwise(column)):
            raise TimeRanBackwards(f"the count or the time of {metric} runs backwards")
    steady = [series.after(skip) for series in jobs]
    if not (whole := _summed(steady)):
        raise ParseError(f"{metric} has fewer than two points left after skipping {skip:g}")
    if any(series.work == 0 for series in steady):
        raise ParseError(f"the count of {metric} never rose: no work was done")
    starts, stops = [series.times[0] for series in steady], [series.times[-1] for series in steady]
    span, shared = (min(starts), max(stops)), (max(starts), min(stops))
    details = _details(whole, steady, span)
    if span[0] > _EPOCH_LIKE_S:  # lets the runner attach the sensors of the steady part alone
        offset_s = time.monotonic() - time.time()
        details |= RateDetails(window=(span[0] + offset_s, span[1] + offset_s)).as_dict()
    if len(jobs) == 1:
        return [Measurement(metric=metric, value=whole.value, unit=unit, details=details)]
    share = overlap(list(zip(starts, stops, strict=True)))
    details |= RateDetails(overlap=share, shared=shared).as_dict()
    found = [Measurement(metric=metric, value=whole.value, unit=unit, details=details)]
    together = [series.during(*shared) for series in steady]
    if part := _summed(together):
        name, details = f"{metric}_overlap_only", _details(part, together, shared)
        found.append(Measurement(metric=name, value=part.value, unit=unit, details=details))
    return found


def _summed(jobs: Sequence[Series]) -> Slope | None:
    fits = list(filter(None, (series.fit() for series in jobs)))
    if len(fits) < len(jobs):
        return None
    return Slope(sum(fit.value for fit in fits), math.hypot(*(fit.error for fit in fits)))


def _details(rate: Slope, jobs: Sequence[Series], span: tuple[float, float]) -> dict[str, Any]:
    return RateDetails(fit_error=rate.error, work=[job.work for job in jobs], span=span).as_dict()
