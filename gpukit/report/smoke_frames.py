"""A smoke suite's records as DataFrames to draw."""

import pandas as pd

from gpukit.report.exports import MARKS
from gpukit.runs import Run
from gpukit.studies.smoke.details import CaseDetails


def _marked(case: str, status: str) -> str:
    """Put a mark before a case that did not pass, so that colour is not all that tells."""
    return case if status == "pass" else f"{MARKS[status]} {case}"


def losses(run: Run) -> pd.DataFrame:
    """Return each loss curve that an expectation read. `n` counts the values as printed."""
    trials = {trial.case: trial for trial in run.trials}
    rows = []
    for finding in run.findings:
        if trial := trials.get(finding.check):
            case = _marked(finding.check, finding.status)
            for source, curve in CaseDetails.of(trial).losses.items():
                rows += [(case, finding.status, source, n + 1, value) for n, value in curve]
    return pd.DataFrame(rows, columns=["case", "status", "source", "n", "loss"])


def starts(run: Run) -> pd.DataFrame:
    """Return each case that ran, with its finding's status and its start after the first's."""
    ran = sorted((trial for trial in run.trials if trial.jobs), key=lambda trial: trial.started)
    statuses = {finding.check: finding.status for finding in run.findings}
    rows = []
    for trial in ran:
        case, start_s = trial.case or "", (trial.started - ran[0].started).total_seconds()
        status = statuses.get(case, "skip")
        rows.append((trial.id, _marked(case, status), status, start_s, trial.jobs[0].cpus))
    return pd.DataFrame(rows, columns=["trial", "case", "status", "start_s", "cpus"])


def timeline(run: Run) -> pd.DataFrame:
    """Return `starts`, with when each case ended."""
    frame = starts(run)
    frame["end_s"] = frame.start_s + frame.trial.map({t.id: t.wall_s for t in run.trials})
    return frame[["case", "status", "start_s", "end_s", "cpus"]]
