"""Two runs side by side."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from gpukit.params.types import flattened
from gpukit.report.show import html_of, table_html
from gpukit.runs import Run
from gpukit.studies.history.details import Digest
from gpukit.studies.history.digest import digest
from gpukit.studies.history.figures import tracked_values
from gpukit.text import join_given, shorten

_CAUTION = "These are plain means, with no intervals: a small difference may be noise."


def side_by_side(first: Run, second: Run) -> str:
    """Show the figures of two runs, and what else differs. The first is the baseline."""
    figures, facts = (_figures(first), _figures(second)), (_facts(first), _facts(second))
    shared = []
    for name in sorted(figures[0].keys() & figures[1].keys(), key=_natural):
        before, after = figures[0][name], figures[1][name]
        change = f"{(after - before) / abs(before):+.1%}" if before else ""
        shared.append((name, before, after, change))
    differing = [
        (name, *(shorten(str(side.get(name, "–")), 200) for side in facts))
        for name in facts[0] | facts[1]
        if facts[0].get(name) != facts[1].get(name)
    ]
    sides = ["baseline", "compared"]
    return (
        html_of("note", text=_CAUTION if shared else "These runs have no figure in common.")
        + table_html(pd.DataFrame(shared, columns=["figure", *sides, "change"]))
        + table_html(pd.DataFrame(differing, columns=["what differs", *sides]))
    )


def can_be_judged(*runs: Run) -> bool:
    if not all(run.complete and run.info.notebook == "scan" for run in runs):
        return False
    first, second = map(_figures, runs)
    return not first.keys().isdisjoint(second)


def comparison_of(first: Path, second: Path) -> dict[str, Any]:
    """Return the parameters that compare two finished scans, with the first as the baseline."""
    names = [first.name, second.name] if first.name != second.name else ["baseline", "compared"]
    stacks = {name: {"runs": str(path)} for name, path in zip(names, (first, second), strict=True)}
    return {"notebook": "compare", "name": "two-scans", "stacks": stacks}


def _natural(name: str) -> str:
    """Return a key that sorts threads=2 before threads=12."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def _figures(run: Run) -> dict[str, float]:
    figures = {}
    for tracked, reading, _ in tracked_values(run):
        metric = f"{reading.metric} ({reading.unit})" if reading.unit else reading.metric
        figures[join_given(metric, tracked.device, tracked.point)] = reading.value
    return figures


def _facts(run: Run) -> dict[str, Any]:
    details = Digest.of(digest(run, ""))
    facts = {"verdict": details.verdict, "headline": details.headline, "model": details.model}
    cases = {f"case {name}": status for name, status in details.cases.items()}
    return facts | details.setup | cases | dict(flattened(run.shown_parameters))
