"""A comparison as one table of text, for summary.md and the report."""

from typing import NamedTuple

from gpukit.runs import Run
from gpukit.studies.compare.decision import Comparison, TrialIndex
from gpukit.studies.compare.findings import CompareSummary, index_of, outside_bounds
from gpukit.studies.compare.overall import Overall
from gpukit.studies.compare.wording import OF_A_COUNT
from gpukit.sweep.jobs import describe_point
from gpukit.text import format_number, format_percent, join_given, shorten

# The most telling come first.
_MARKS = {"slower": "✗", "inconclusive": "!", "faster": "✓", "equivalent": "✓"}
_LONGEST_LABEL = 160


class Row(NamedTuple):
    what: str
    baseline: str
    candidate: str
    change: str
    interval: str
    outcome: str
    failures: str = ""


def overall_rows(run: Run) -> list[Row]:
    """Return a row for each workload's overall figure."""
    assert isinstance(run.summary, CompareSummary)
    rows = []
    for each in run.summary.overall:
        total = each.included + each.left_out
        number = f"{each.included} of {total}" if each.left_out else str(total)
        what = _label(run, each, f"{each.metric} overall (geometric mean of {number})")
        outcome = f"{_MARKS[each.outcome]} {each.outcome}"
        rows.append(Row(what, "", "", *_change(each), outcome))
    return rows


def rows_and_order(run: Run) -> tuple[list[Row], list[int]]:
    """Return a row for each comparison, and the numbers of those that matter, worst first."""
    assert isinstance(run.summary, CompareSummary)
    index, comparisons = index_of(run.params, run.info, run.trials), run.summary.comparisons
    missed = [
        (point.stack, point.case or "", point.metric, point.axes)
        for point, _ in outside_bounds(run.params, run.trials)
    ]
    outside = [(c.stack, c.workload, c.metric, c.axes) in missed for c in comparisons]
    rows = [_row(run, each, index, outside[n]) for n, each in enumerate(comparisons)]

    def weight(number: int) -> tuple[bool, int, bool, float]:
        each = comparisons[number]
        rank, size = list(_MARKS).index(each.outcome), abs((each.ratio or 1) - 1)
        return not outside[number], rank, not rows[number].failures, -size

    notable = [
        number
        for number, each in enumerate(comparisons)
        if each.outcome != "equivalent" or rows[number].failures or outside[number]
    ]
    return rows, sorted(notable, key=weight)


def _row(run: Run, each: Comparison, index: TrialIndex, is_outside_bounds: bool) -> Row:
    what = _label(run, each, join_given(each.metric, describe_point(each.axes)))
    baseline, candidate = _figures(each)
    outcome = f"{_MARKS[each.outcome]} {_outcome(run, each)}"
    if is_outside_bounds:
        outcome = f"✗ out of bounds; {_outcome(run, each)}"
    return Row(what, baseline, candidate, *_change(each), outcome, _failures(each, index))


def _label(run: Run, each: Comparison | Overall, rest: str) -> str:
    stack = each.stack if len(run.params.stacks) > 2 else None
    return shorten(join_given(stack, each.workload, rest), _LONGEST_LABEL)


def _figures(each: Comparison) -> list[str]:
    """Write the baseline's figure and the stack's. Short times get a unit that suits them."""
    unit, scale = each.unit, 1
    if unit == "s" and (largest := max(abs(value or 0) for value in each.values)):
        for smaller in ("ms", "µs", "ns"):
            if largest * scale < 1:
                unit, scale = smaller, scale * 1000
    return [_figure(value and value * scale, unit) for value in each.values]


def _figure(value: float | None, unit: str) -> str:
    if value is None:
        return "–"
    is_whole = not unit and value.is_integer() and abs(value) < 1000
    return f"{f'{value:g}' if is_whole else format_number(value, 4)} {unit}".strip()


def _change(each: Comparison | Overall) -> tuple[str, str]:
    """Write the change in the metric, and its interval."""
    if isinstance(each, Comparison) and each.values == (0, 0):
        return "none", "–"
    change = "–" if each.ratio is None else f"{each.ratio - 1:+.1%}"
    if each.low is None or each.high is None:
        return change, "–"
    return change, f"{100 * (each.low - 1):+.1f} to {each.high - 1:+.1%}"


def _outcome(run: Run, each: Comparison) -> str:
    """Write the outcome, with why it is inconclusive, and a margin of the metric's own."""
    word = OF_A_COUNT.get(each.outcome, each.outcome) if each.means else each.outcome
    notes = []
    if each.missing_in:
        notes.append(f"not in {each.missing_in}")
    elif each.units:
        notes.append("the units differ")
    elif None in each.values:
        notes.append("no value")
    elif each.one_sided_failures:
        notes.append("as fast when it runs")
    elif each.rounds_needed:
        notes.append(f"needs about {each.rounds_needed} repeats")
    if each.margin is not None and each.margin != run.params.margin:
        notes.append(f"margin {format_percent(each.margin)}")
    return f"{word} ({'; '.join(notes)})" if notes else word


def _failures(each: Comparison, index: TrialIndex) -> str:
    """Write how many of the baseline's trials at its point failed, and of the stack's, if any."""
    stacks = index.design.baseline, each.stack
    sides = [index.at(each.workload, each.axes, stack) for stack in stacks]
    counts = [(sum(bool(trial.failure) for trial in side), len(side)) for side in sides]
    if not any(failed for failed, _ in counts):
        return ""
    return " → ".join(f"{failed} of {tries}" for failed, tries in counts)
