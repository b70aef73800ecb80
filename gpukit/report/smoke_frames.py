"""A smoke suite's records as DataFrames to draw."""

import math

import pandas as pd

from gpukit.report import stack_frames
from gpukit.report.exports import MARKS
from gpukit.runs import Run
from gpukit.studies.smoke.details import CaseDetails
from gpukit.studies.smoke.findings import comparisons_of, results_of
from gpukit.sweep.stacks import versions_seen


def _marked(case: str, status: str) -> str:
    """Put a mark before a case that did not pass, so that colour is not all that tells."""
    return case if status == "pass" else f"{MARKS[status]} {case}"


def losses(run: Run) -> pd.DataFrame:
    """Return each loss curve that an expectation read. `n` counts the values as printed.

    A curve that turned NaN or infinite ends in a row that is not `finite`, and has no `loss`.
    """
    rows = []
    for result in results_of(run.params, run.info, run.trials):
        if result.trial:
            status = result.finding.status
            case, details = _marked(result.title, status), CaseDetails.of(result.trial)
            for source, curve in details.losses.items():
                rows += [(case, status, source, n + 1, value, True) for n, value in curve]
            for source, n in (details.not_finite or {}).items():
                rows.append((case, status, source, n + 1, math.nan, False))
    return pd.DataFrame(rows, columns=["case", "status", "source", "n", "loss", "finite"])


def starts(run: Run) -> pd.DataFrame:
    """Return each case that ran, in each stack, with its status and its start after the first's."""
    results = results_of(run.params, run.info, run.trials)
    ran = [(each.trial, each) for each in results if each.trial and each.trial.jobs]
    ran.sort(key=lambda pair: pair[0].started)
    rows = []
    for trial, result in ran:
        status, start_s = result.finding.status, (trial.started - ran[0][0].started).total_seconds()
        rows.append((trial.id, _marked(result.title, status), status, start_s, trial.jobs[0].cpus))
    return pd.DataFrame(rows, columns=["trial", "case", "status", "start_s", "cpus"])


def timeline(run: Run) -> pd.DataFrame:
    """Return `starts`, with when each case ended."""
    frame = starts(run)
    frame["end_s"] = frame.start_s + frame.trial.map({t.id: t.wall_s for t in run.trials})
    return frame[["case", "status", "start_s", "end_s", "cpus"]]


def changes(run: Run) -> pd.DataFrame:
    """Return what became of each case in each stack after the baseline, with both its times."""
    results = results_of(run.params, run.info, run.trials)
    rows = [
        (c.candidate.name, c.candidate.stack, c.change, c.baseline.seconds, c.candidate.seconds)
        for c in comparisons_of(run.params, run.info, results)
    ]
    return pd.DataFrame(rows, columns=["case", "stack", "change", "baseline_s", "stack_s"])


def versions(run: Run) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return what differs between the stacks, their settings included, and what is the same."""
    if not run.params.stacks:
        return pd.DataFrame(), pd.DataFrame()
    return stack_frames.differences(run.params.stacks, versions_seen(run.trials))
