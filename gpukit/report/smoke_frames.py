"""A smoke suite's records as DataFrames to draw."""

from collections.abc import Mapping

import pandas as pd

from gpukit.report.exports import MARKS
from gpukit.runs import Run


def _marked(case: str | None, statuses: Mapping[str, str]) -> str:
    """With a mark unless it passed, so that its colour is not all that tells."""
    status = statuses.get(case or "", "pass")
    return f"{case}" if status == "pass" else f"{MARKS[status]} {case}"


def losses(run: Run) -> pd.DataFrame:
    """Each loss curve that an expectation read. `n` counts the values as they were printed."""
    statuses = {finding.check: finding.status for finding in run.findings}
    rows = [
        (_marked(trial.case, statuses), statuses.get(trial.case or ""), source, n + 1, value)
        for trial in sorted(run.trials, key=lambda trial: list(statuses).index(trial.case or ""))
        for source, curve in trial.details.get("losses", {}).items()
        for n, value in curve
    ]
    return pd.DataFrame(rows, columns=["case", "status", "source", "n", "loss"])


def timeline(run: Run) -> pd.DataFrame:
    """When each case ran, in seconds from the start of the first."""
    ran = sorted((trial for trial in run.trials if trial.jobs), key=lambda trial: trial.started)
    statuses = {finding.check: finding.status for finding in run.findings}
    rows = [
        (
            _marked(trial.case, statuses),
            statuses.get(trial.case or ""),
            start,
            start + trial.wall_s,
            trial.jobs[0].cpus,
        )
        for trial in ran
        for start in [(trial.started - ran[0].started).total_seconds()]
    ]
    return pd.DataFrame(rows, columns=["case", "status", "start_s", "end_s", "cpus"])
