"""Whether two stacks compute the same results."""

from collections.abc import Sequence
from decimal import Decimal, DecimalException

from gpukit.records import Trial


def agree(first: str, second: str, tolerance: float) -> bool:
    """Numbers agree within a share of the larger, and text if it is equal. NaN never agrees."""
    try:
        a, b = Decimal(first), Decimal(second)  # exact, for checksums too long for a float
        finite = a.is_finite() and b.is_finite()
        return finite and (a == b or abs(a - b) <= Decimal(tolerance) * max(abs(a), abs(b)))
    except DecimalException:
        return first == second


def paired_results(
    baseline: Sequence[Trial], own: Sequence[Trial], metric: str
) -> list[tuple[str, str]]:
    """The two stacks' results, round by round."""
    before, after = (
        {
            t.repeat: t.details["results"][metric]
            for t in side
            if not t.warmup and metric in t.details.get("results", {})
        }
        for side in (baseline, own)
    )
    return [(before[repeat], after[repeat]) for repeat in before if repeat in after]
