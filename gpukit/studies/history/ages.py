"""How old a run is, and whether it still says anything of its node."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Self

from gpukit.records import Trial
from gpukit.text import count

_BEHIND_THE_NEWEST = timedelta(days=30)
_OLDEST = timedelta(days=365)


def oldest_first(runs: Iterable[Trial]) -> list[Trial]:
    return sorted(runs, key=lambda run: run.started)


def oldest_of(runs: Iterable[Trial]) -> Trial:
    return min(runs, key=lambda run: run.started)


def newest_of(runs: Iterable[Trial]) -> Trial:
    return max(runs, key=lambda run: run.started)


@dataclass(frozen=True)
class Ages:
    now: datetime
    """When the history was made, so that it reads the same later."""
    stale_before: datetime

    @classmethod
    def of(cls, runs: Sequence[Trial], now: datetime, max_age_s: float | None) -> Self:
        """Without a `max_age_s`, go by the newest run, so that an archive can still be judged."""
        if max_age_s is not None:
            return cls(now, now - timedelta(seconds=max_age_s))
        # One node whose clock is years ahead must not make the others' runs stale.
        newest = min(now, max((run.started for run in runs), default=now))
        return cls(now, max(newest - _BEHIND_THE_NEWEST, now - _OLDEST))

    def is_stale(self, run: Trial) -> bool:
        return run.started < self.stale_before

    def days(self, run: Trial) -> float:
        return max(0.0, (self.now - run.started) / timedelta(days=1))

    def describe(self, run: Trial) -> str:
        """Write a run's age like `3 days old`."""
        days = self.days(run)
        if days >= 2:
            return f"{int(days):,} days old"
        return f"{count(int(24 * days), 'hour')} old" if 24 * days >= 1 else "under an hour old"

    def remark(self, run: Trial) -> str:
        """Return a sentence to add to a finding on a run that is not today's or yesterday's."""
        if self.days(run) < 2 and not self.is_stale(run):
            return ""
        return f" That run is {self.describe(run)}."
