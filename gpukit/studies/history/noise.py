"""Lags and drops that the noise of the measurement may explain. They warn, and do not fail."""

import math
from typing import NamedTuple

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


def scattered_repeats(ratio: float, scatter: float) -> Noise | None:
    """Explain a ratio of two means, if each has the share `scatter` as its standard error."""
    if abs(math.log(ratio)) >= rules.DEVIATIONS * scatter:
        return None
    cause = f"the repeats differ so much that a node's mean is uncertain by {scatter:.0%}"
    return Noise(cause, "Run it again with more `repeats`, or with a warm-up.")
