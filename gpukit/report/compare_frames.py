"""A comparison's records as DataFrames to draw."""

import pandas as pd

from gpukit.runs import Run
from gpukit.studies.compare import wording
from gpukit.studies.compare.findings import index_of, measured, versions_of
from gpukit.sweep.jobs import describe_point
from gpukit.sweep.points import PointResult, by_point


def results_of(run: Run) -> list[tuple[str, list[PointResult]]]:
    """For each workload and metric, its name and the points of every stack, the baseline first."""
    design = index_of(run.params, run.info, run.trials).design
    found = []
    for workload, metrics in design.metrics.items():
        trials = [trial for trial in measured(run.trials) if (trial.case or "") == workload]
        for metric in metrics:
            points = sorted(by_point(trials, metric), key=lambda p: design.stacks.index(p.stack))
            found += [(workload, points)] * bool(points)
    return found


def ratios(run: Run) -> pd.DataFrame:
    """Each comparison as a change against the baseline: 0.05 is 5% more of the metric."""
    comparisons = list(index_of(run.params, run.info, run.trials).comparisons())
    several = len({comparison.metric for comparison in comparisons}) > 1
    rows = [
        {
            "what": ", ".join(
                filter(None, [c.stack, c.workload, describe_point(c.axes), c.metric * several])
            ),
            "outcome": c.outcome,
            "pairs": c.observations,
        }
        | {
            name: end - 1
            for name, end in (("change", c.ratio), ("low", c.low), ("high", c.high))
            if end
        }
        for c in comparisons
    ]
    frame = pd.DataFrame(rows, columns=["what", "outcome", "pairs", "change", "low", "high"])
    return frame.dropna(subset="change")


def failures(run: Run) -> pd.DataFrame:
    """How often each stack failed in any way, with the exact 95% interval."""
    counts: dict[tuple[str | None, str | None], list[bool]] = {}
    for trial in measured(run.trials):
        if trial.jobs:
            counts.setdefault((trial.case, trial.stack), []).append(trial.status != "ok")
    order = list(run.params.stacks)
    rows = [
        {"workload": case, "stack": stack, "failed (95% interval)": wording.rate(sum(f), len(f))}
        for (case, stack), f in sorted(
            counts.items(), key=lambda c: (c[0][0] or "", order.index(c[0][1]))
        )
    ]
    return pd.DataFrame(rows).dropna(axis="columns", how="all")


def versions(run: Run) -> tuple[pd.DataFrame, pd.DataFrame]:
    """What differs between the stacks, their own settings included, and what is the same."""
    seen = versions_of(run.params, run.info, run.trials)
    columns = {}
    for name, stack in run.params.stacks.items():
        words = {"prefix": stack.prefix, "command": stack.command or []}
        words["runs"] = [file for files in stack.runs.values() for file in files]
        settings = {key: " ".join(value) for key, value in words.items()} | stack.env
        settings |= {"interpreter": stack.python, "set-up": stack.setup}
        columns[name] = {key: value for key, value in settings.items() if value} | seen[name]
    frame = pd.DataFrame(columns, dtype=object).fillna("–").rename_axis("")
    differs = frame.nunique(axis="columns") > 1
    same = frame[~differs].iloc[:, :1].set_axis(["every stack"], axis="columns")
    return frame[differs].reset_index(), same.reset_index()
