"""The body of a comparison's summary.md: the versions that differ, and one table."""

from collections.abc import Sequence

from gpukit.report import compare_frames, markdown
from gpukit.report.compare_table import Row, overall_rows, rows_and_order
from gpukit.report.markdown import escaped
from gpukit.runs import Run
from gpukit.studies.compare.findings import CompareSummary
from gpukit.text import count, shorten

_SHOWN_ROWS = 12
_MOST_FOLDED_ROWS = 200  # a comment on GitHub holds 65,536 characters
_LONGEST_VERSION = 80


def parts(run: Run) -> list[str]:
    """Return the paragraphs and tables that follow the headline."""
    rest = [finding for finding in run.findings if finding.check.partition(".")[0] != "speed"]
    return [*_differences(run), *_figures(run), _terms(run), *markdown.problems_first(rest)]


def _differences(run: Run) -> list[str]:
    differing, _ = compare_frames.versions(run)
    if differing.empty:
        return ["No version or setting was found to differ."]
    header = ["Differs", *differing.columns[1:]]
    rows = [[shorten(str(cell), _LONGEST_VERSION) for cell in row] for row in differing.to_numpy()]
    found = [markdown.table(header, rows[:_SHOWN_ROWS])]
    if more := rows[_SHOWN_ROWS:]:
        title = count(len(more), "more difference")
        found.append(markdown.folded(title, markdown.table(header, more)))
    return found


def _figures(run: Run) -> list[str]:
    """Write the table. Of many rows, it shows those that matter most, and folds the others."""
    rows, notable = rows_and_order(run)
    chosen = range(len(rows)) if len(rows) <= _SHOWN_ROWS else notable[:_SHOWN_ROWS]
    shown = [*overall_rows(run), *(rows[number] for number in chosen)]
    in_turn = dict.fromkeys([*notable, *range(len(rows))])
    tail = [rows[number] for number in in_turn if number not in chosen]
    found = [_table(run, shown)] if shown else []
    if tail:
        title = count(len(tail), "more row" if shown else "row")
        if len(notable) <= _SHOWN_ROWS:
            title += ", all equivalent"
        body = _table(run, tail[:_MOST_FOLDED_ROWS])
        if tail[_MOST_FOLDED_ROWS:]:
            body += "\n\nThe rest are in summary.json."
        found.append(markdown.folded(title, body))
    return found


def _table(run: Run, rows: Sequence[Row]) -> str:
    baseline, *candidates = run.params.stacks
    candidate = f"Candidate ({candidates[0]})" if len(candidates) == 1 else "Candidate"
    header = ["Metric", f"Baseline ({baseline})", candidate, "Change", "Interval", "Outcome"]
    if any(row.failures for row in rows):
        header.append("Failed trials")
    return markdown.table(header, (row[: len(header)] for row in rows), right=range(1, 5))


def _terms(run: Run) -> str:
    """Name the baseline, the confidence level and the margin, and what few rounds leave open."""
    assert isinstance(run.summary, CompareSummary)
    params = run.params
    text = (
        f"The baseline is {escaped(next(iter(params.stacks)))}. All the intervals hold together "
        f"with {100 * (1 - params.alpha):g}% confidence. The margin is {100 * params.margin:g}%."
    )
    passed = [c for c in run.summary.comparisons if c.outcome in ("equivalent", "faster")]
    if share := max((c.could_miss or 0 for c in passed), default=0):
        text += (
            " With so few launches, this could have missed a slow or failed one that comes up to "
            f"{share:.0%} of the time."
        )
    return text
