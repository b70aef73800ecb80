"""A comparison's records as DataFrames to draw."""

import pandas as pd

from gpukit.report import stack_frames
from gpukit.report.compare_table import Row, overall_rows, rows_and_order
from gpukit.runs import Run
from gpukit.studies.compare import wording
from gpukit.studies.compare.findings import index_of, trials_of
from gpukit.studies.compare.stack_checks import differing_parameters, versions_of
from gpukit.sweep.jobs import Point, describe_point
from gpukit.sweep.points import PointResult, by_point
from gpukit.sweep.stacks import measured
from gpukit.text import join_given


def results_of(run: Run) -> list[tuple[str, list[PointResult]]]:
    """Return each workload's name and points for each metric, with the baseline's first.

    A warm-up that failed is among its point's trials, since the findings and tables count it too.
    """
    design = index_of(run.params, run.info, run.trials).design
    found = []
    for workload, metrics in design.metrics.items():
        own = trials_of(workload, run.trials)
        own = [t.model_copy(update={"warmup": False}) if t.failure else t for t in own]
        for metric in metrics:
            trials = [trial for trial in own if trial.failure or trial.measurement(metric)]
            points = sorted(by_point(trials, metric), key=lambda p: design.stacks.index(p.stack))
            if points:
                found.append((workload, points))
    return found


def ratios(run: Run) -> pd.DataFrame:
    """Return each comparison as a change against the baseline: 0.05 is 5% more of the metric."""
    index = index_of(run.params, run.info, run.trials)
    comparisons = list(index.comparisons())
    name_metric = len({comparison.metric for comparison in comparisons}) > 1
    rows = []
    for each in comparisons:
        what = _label(each.stack, each.workload, each.axes, each.metric if name_metric else "")
        ends = {"change": each.ratio, "low": each.low, "high": each.high}
        changes = {name: ratio - 1 for name, ratio in ends.items() if ratio is not None}
        row = {"what": what, "outcome": each.outcome, "pairs": each.observations}
        row |= {"metric": each.metric, "unit": each.unit, "baseline": index.design.baseline}
        row |= {"baseline_value": each.values[0], "value": each.values[1]}
        rows.append(row | changes | {"margin": each.margin})
    columns = ["what", "outcome", "pairs", "change", "low", "high", "margin"]
    columns += ["metric", "unit", "baseline", "baseline_value", "value"]
    return pd.DataFrame(rows, columns=columns).dropna(subset="change")


def table(run: Run) -> pd.DataFrame:
    """Return each workload's overall figure, and each comparison with both figures, to be read."""
    rows = [*overall_rows(run), *rows_and_order(run)[0]]
    frame = pd.DataFrame(rows, columns=Row._fields)
    return frame if any(row.failures for row in rows) else frame.drop(columns="failures")


def pairings(run: Run) -> pd.DataFrame:
    """Return, for each trial and metric of speed, its row `what` in `ratios`, and its `pairing`.

    Trials with one pairing are compared with each other. Those are one round at one point, or for
    stored runs, which were not interleaved, all the repeats at one point.
    """
    metrics = index_of(run.params, run.info, run.trials).design.metrics
    name_metric = len({metric for each in metrics.values() for metric in each}) > 1
    rows = []
    for trial in measured(run.trials):
        for metric in metrics.get(trial.case or "", ()):
            what = _label(trial.stack, trial.case, trial.axes, metric if name_metric else "")
            round_ = None if run.params.is_stored else trial.repeat
            pairing = repr((trial.case, sorted(trial.axes.items()), metric, round_))
            rows.append((trial.id, metric, what, pairing))
    return pd.DataFrame(rows, columns=["trial", "metric", "what", "pairing"])


def _label(stack: str | None, workload: str | None, axes: Point, metric: str) -> str:
    return join_given(stack, workload, describe_point(axes), metric)


def failures(run: Run) -> pd.DataFrame:
    """Return how often each stack failed, warm-ups included, with the exact 95% interval."""
    counts: dict[tuple[str | None, str | None], list[bool]] = {}
    for trial in measured(run.trials):
        if trial.jobs or trial.failure:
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
    """Return what differs between the stacks, their settings included, and what is the same."""
    seen = versions_of(run.params, run.info, run.trials)
    parameters = differing_parameters(run.info)
    for name, stack in run.params.stacks.items():
        files = " ".join(file for files in stack.runs.values() for file in files)
        seen[name] = {"runs": files} | parameters.get(name, {}) | seen[name]
    return stack_frames.differences(run.params.stacks, seen)
