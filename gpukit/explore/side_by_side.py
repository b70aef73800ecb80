"""Two runs side by side."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from gpukit.params.types import flattened
from gpukit.report.show import html_of, table_html
from gpukit.runs import Run
from gpukit.studies.history.details import WHOLE_NODE, Digest
from gpukit.studies.history.digest import digest
from gpukit.text import shorten

_CAUTION = "These are plain means, with no intervals: a small difference may be noise."


def side_by_side(first: Run, second: Run) -> str:
    """Show the figures of two runs, and what else differs. The first is the baseline."""
    figures, facts = zip(*map(_figures_and_facts, (first, second)), strict=True)
    shared = []
    for name in sorted(figures[0].keys() & figures[1].keys(), key=_natural):
        before, after = figures[0][name], figures[1][name]
        shared.append((name, before, after, f"{after / before - 1:+.1%}" if before else ""))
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
    first, second = (_figures_and_facts(run)[0] for run in runs)
    return not first.keys().isdisjoint(second)


def comparison_of(first: Path, second: Path) -> dict[str, Any]:
    """Return the parameters that compare two finished scans, with the first as the baseline."""
    names = [first.name, second.name] if first.name != second.name else ["baseline", "compared"]
    stacks = {name: {"runs": str(path)} for name, path in zip(names, (first, second), strict=True)}
    return {"notebook": "compare", "name": "two-scans", "stacks": stacks}


def _natural(name: str) -> str:
    """Return a key that sorts threads=2 before threads=12."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def _figures_and_facts(run: Run) -> tuple[dict[str, float], dict[str, Any]]:
    whole, figures = digest(run, ""), {}
    for m in whole.measurements:
        place = [
            str(m.labels[key])
            for key in ("device", "point")
            if m.labels[key] not in ("", WHOLE_NODE)
        ]
        figures[", ".join([f"{m.metric} ({m.unit})", *place])] = m.value
    details = Digest.of(whole)
    facts = {"verdict": details.verdict, "headline": details.headline, "model": details.model}
    cases = {f"case {name}": status for name, status in details.cases.items()}
    parameters = dict(flattened(run.shown_parameters))
    return figures, facts | details.setup | cases | parameters
