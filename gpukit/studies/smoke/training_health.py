"""Whether a curve of losses shows that a model has learnt."""

import re
import statistics
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

from gpukit.text import format_number, format_percent

# An infinite norm is no fault: in mixed precision it only makes the scaler skip a step.
NAN_GRADIENT = re.compile(
    r"""(?ix)
    (?: (?: grad(?:ient)?s? | total | global ) [\s_./-]? (?: (?: l2 | \d\.\d ) [\s_.-]? )? norm\w*
      | (?<![a-z]) g_?norm | \b norm )
    (?: \(\w+\) )? \W{1,40} (?: (?: tensor | array | np\.\w+ ) \W{1,3} )? nan\b"""
)
# A loss has exploded if it ends at the first multiple of its start, or ever gets to the second.
_EXPLODED_AT_END, _EXPLODED = 3, 1000
_SHOT_UP = 3  # times the highest loss of the third quarter
_EXPLODED_DOWNWARDS = 10_000  # some losses are rightly far below 0


class Trouble(NamedTuple):
    wanted: str
    found: str
    step: int
    """The index of the loss that shows it."""


def collapse(losses: Sequence[float]) -> Trouble | None:
    """Find a jump to a loss of exactly 0, which is how some trainers log NaN.

    A loss that comes down to 0 by degrees is no collapse, and nor is a 0 now and then.
    """
    end = losses[-max(3, len(losses) // 4) :]
    before_summary = list(losses[-3:-1]) == [0, 0]  # the last may be the mean of the whole run
    if losses[-1] != 0 and not before_summary and 2 * end.count(0) < len(end):
        return None
    wanted = "a loss that does not collapse"
    if not any(losses):
        return Trouble(wanted, "that it was exactly 0 throughout", 0)
    first_zero = max(index for index, loss in enumerate(losses) if loss == 0)
    while first_zero and losses[first_zero - 1] == 0:
        first_zero -= 1
    if not first_zero:
        return None
    before, start = abs(losses[first_zero - 1]), _scale(losses)
    last_digit = min(10.0 ** int(Decimal(repr(x)).as_tuple().exponent) for x in losses[:1000])
    was_falling_fast = first_zero > 1 and before < abs(losses[first_zero - 2]) / 2
    small = start / 100 if was_falling_fast else start / 1000
    if before <= max(small, min(2 * last_digit, start / 50)):
        return None
    if was_falling_fast and before <= start / 20:
        expected_next = before * before / abs(losses[first_zero - 2])
        if expected_next < last_digit:
            return None
    found = f"that it collapsed from {format_number(losses[first_zero - 1])} to exactly 0"
    return Trouble(wanted, found, first_zero)


def lack_of_fall(losses: Sequence[float], share: float) -> Trouble | None:
    """Check that the last quarter is below the start by a share of it, and has not exploded."""
    wanted = f"the loss to fall by {format_percent(share)}"
    start, end = _start(losses), _mean(losses[-_quarter(losses) :])
    scale, last = _scale(losses), len(losses) - 1
    for step, loss in enumerate(losses):
        limit = _EXPLODED_AT_END if step == last else _EXPLODED
        if scale and not -_EXPLODED_DOWNWARDS < loss / scale < limit:
            found = f"that it exploded from {format_number(start)} to {format_number(loss)}"
            return Trouble(wanted, found, step)
    if _has_shot_back_up(losses):
        found = f"that it fell, and shot back up to {format_number(losses[-1])}"
        return Trouble(wanted, found, last)
    if end < start - share * abs(start):
        return None
    return Trouble(
        wanted, f"that it went from {format_number(start)} to {format_number(end)}", last
    )


def _has_shot_back_up(losses: Sequence[float]) -> bool:
    """Tell whether a loss ends above its start, by more than its third quarter's noise explains."""
    third_quarter = losses[len(losses) // 2 : 3 * len(losses) // 4]
    if len(third_quarter) < 2 or min(third_quarter) <= 0:
        return False
    return losses[-1] > max(_scale(losses), _SHOT_UP * max(third_quarter))


def _scale(losses: Sequence[float]) -> float:
    return max(abs(losses[0]), abs(_start(losses)))


def _quarter(losses: Sequence[float]) -> int:
    return max(1, len(losses) // 4)


def _start(losses: Sequence[float]) -> float:
    """Return the first quarter's mean, or the first loss if that quarter has already blown up."""
    mean = _mean(losses[: _quarter(losses)])
    return losses[0] if 0 < 2 * losses[0] < mean else mean


def _mean(losses: Sequence[float]) -> float:
    """Average without the zeros, which may each stand for a NaN."""
    return statistics.mean([loss for loss in losses if loss] or [0.0])
