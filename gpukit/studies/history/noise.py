"""Lags and drops that the noise of the measurement may explain. They warn, and do not fail."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from gpukit.records import Finding
from gpukit.studies.history import rules
from gpukit.studies.history.series import Value
from gpukit.sweep.metrics import WALL_TIME

_START_JITTER_S = 0.02


class Noise(NamedTuple):
    cause: str
    advice: str

    def warning(self, check: str, message: str) -> Finding:
        """Make the finding for the lag or the drop that a message describes."""
        message += f" That may be noise: {self.cause}."
        return Finding(check=check, status="warn", message=message, advice=self.advice)


def start_jitter(value: Value, change: float) -> Noise | None:
    """Explain a change in a command's wall time that is too small to tell from its start."""
    is_timed_by_gpukit = value.figure.metric == WALL_TIME and not value.details.definition
    if not is_timed_by_gpukit or abs(change) >= _START_JITTER_S:
        return None
    cause = f"the time that a process takes to start varies by up to {_START_JITTER_S:g} s"
    return Noise(cause, "Make the command run for longer, or read a figure that it prints.")


@dataclass(frozen=True)
class Scatter:
    """How the repeats of a figure differ, on the nodes that keep up."""

    share: float
    """The median of their standard deviations, each as a share of its mean."""
    repeats: int
    """Of all those nodes together."""

    @classmethod
    def of(cls, values: Sequence[Value]) -> Self:
        shares = [value.details.scatter for value in values if value.details.repeats > 1]
        return cls(statistics.median(shares or [0]), _repeats(values))

    def explains(self, slow: Sequence[Value], ratio: float) -> Noise | None:
        """Explain why some nodes' figure is that multiple of the usual one, if chance can."""
        if not self.share:
            return None
        standard_error = self.share * math.sqrt(1 / _repeats(slow) + 1 / self.repeats)
        if max(ratio, 1 / ratio) - 1 >= rules.DEVIATIONS * standard_error:
            return None
        cause = f"repeats on one node have a standard deviation of {self.share:.0%}"
        return Noise(cause, "Run it again with more `repeats`, or with a warm-up.")


def _repeats(values: Sequence[Value]) -> int:
    return sum(value.details.repeats for value in values)
