"""A comparison in the words of a release note."""

import signal

from gpukit.records import Finding
from gpukit.stats import clopper_pearson
from gpukit.studies.compare.decision import Comparison
from gpukit.studies.compare.failures import FailureCount
from gpukit.sweep.jobs import describe_point
from gpukit.text import count, format_number

# A finding, and what the opening sentence says of it, if anything.
FindingWithClause = tuple[Finding, str]

OF_A_COUNT = {"slower": "worse", "faster": "better"}
"""The outcomes' words for a figure that is no speed."""


def check_name(kind: str, workload: str) -> str:
    return f"{kind}.{workload}" if workload else kind


def place(comparison: Comparison, name_metric: bool) -> str:
    """Write ` on pixel at threads=4`, or nothing if there is only one workload and point."""
    parts = {
        "in": comparison.metric if name_metric else "",
        "on": comparison.workload,
        "at": describe_point(comparison.axes),
    }
    return "".join(f" {word} {name}" for word, name in parts.items() if name)


def speed(comparison: Comparison, where: str) -> str:
    """Write what follows the stack's name: `is 6.1% slower on pixel (5.2 to 7.0%)`."""
    ratio, low, high = comparison.ratio, comparison.low, comparison.high
    if comparison.means:
        return _of_count(comparison, *comparison.means)
    if comparison.missing_in:
        return f"cannot be compared{where}, which {comparison.missing_in} does not have"
    if ratio is None:
        return f"cannot be compared{where}"
    change = f"{ratio - 1:+.1%}"
    if low is None or high is None:
        return f"is inconclusive{where} ({change} from {count(comparison.observations, 'pair')})"
    if comparison.outcome in ("faster", "slower"):
        near, far = sorted(abs(end - 1) for end in (low, high))
        return (
            f"is {abs(ratio - 1):.1%} {comparison.outcome}{where} ({100 * near:.1f} to {far:.1%})"
        )
    state = "as fast when it runs" if comparison.one_sided_failures else comparison.outcome
    return f"is {state}{where} ({change}, from {100 * (low - 1):+.1f} to {high - 1:+.1%})"


def _of_count(comparison: Comparison, before: float, after: float) -> str:
    """Write the like for a count, which is neither fast nor slow, and may have no ratio."""
    state = OF_A_COUNT.get(comparison.outcome, comparison.outcome)
    figures = (
        f"{value:g}" if value.is_integer() else format_number(value) for value in (after, before)
    )
    return f"is {state}{place(comparison, name_metric=True)} ({', against '.join(figures)})"


def blind_spot(comparison: Comparison) -> str:
    """Write what a pass after few rounds could have missed, as a sentence to add, or nothing."""
    if comparison.outcome not in ("equivalent", "faster") or comparison.could_miss is None:
        return ""
    return (
        f" With only {comparison.observations} launches of each, this could have missed a slow or "
        f"failed launch that comes up to {comparison.could_miss:.0%} of the time."
    )


def verb(failures: FailureCount) -> str:
    how, _, _cause = failures.signature.partition(": ")
    if how == signal.SIGABRT.name:
        return "aborts"
    verbs = {"crashed": "crashes", "timeout": "hangs", "invalid": "gives no value"}
    return verbs.get(failures.status, "fails")


def failure(failures: FailureCount, workload: str, stack: str) -> str:
    """Write a clause such as `hcal aborts in both`."""
    subject = workload or "the program"
    does = f"{verb(failures)} at {failures.where}" if failures.where else verb(failures)
    return {
        "new": f"{subject} newly {does} in {stack}",
        "more often": f"{subject} {does} more often in {stack}",
        "in both": f"{subject} {does} in both",
        "fixed": f"{subject} no longer {does} in {stack}",
    }[failures.kind]


def rate(number: int, tries: int) -> str:
    """Write how often something happened, with the exact 95% interval."""
    low, high = clopper_pearson(number, tries)
    return f"{number} of {tries} ({100 * low:.0f} to {high:.0%})"
