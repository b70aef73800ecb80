"""A history's records as DataFrames to draw. Of very many, the most telling are kept."""

import statistics

import pandas as pd

from gpukit.runs import Run
from gpukit.studies.history import series
from gpukit.studies.history.details import WHOLE_NODE, Digest
from gpukit.studies.history.series import changes, host_of

_MAP_NODES = 40
_PANELS = 24
_NIGHTS = 120


def fleet(run: Run) -> pd.DataFrame:
    """Return each node's slowest GPU in each metric, as a fraction of the median of its peers."""
    rows = []
    for group in series.peers(series.current(run.trials)):
        if len(group) == 1:
            continue
        median = statistics.median(each.figure.value for each in group)
        for each in group:
            value, share = each.figure.value, (each.figure.value / median) ** each.sign
            rows.append(
                (host_of(each.run), each.device, each.title, value, each.figure.unit, share)
            )
    columns = ["node", "device", "metric", "value", "unit", "share"]
    return slowest(pd.DataFrame(rows, columns=columns))


def peer_groups(run: Run) -> pd.DataFrame:
    """Return the figures of the newest runs, each with the number of its group of `peers`."""
    rows = [
        (each.run.id, each.device, each.figure.metric, each.figure.labels["point"], each.title, n)
        for n, group in enumerate(series.peers(series.current(run.trials)))
        if len(group) > 1
        for each in group
    ]
    return pd.DataFrame(rows, columns=["trial", "device", "metric", "point", "figure", "peers"])


def slowest(frame: pd.DataFrame) -> pd.DataFrame:
    """Keep the nodes with the lowest `share`: each of their GPUs if they are few, or else one."""
    frame = frame.sort_values("share")
    frame = frame[frame.node.isin(frame.node.unique()[:_MAP_NODES])]
    if frame.groupby(["node", "device"]).ngroups <= 2 * _MAP_NODES:
        frame = frame.assign(node=frame.node + " " + frame.device.replace(WHOLE_NODE, ""))
    return frame.drop_duplicates(["node", "metric"])


def nights(run: Run) -> pd.DataFrame:
    """Return each metric in time, those with a step first. A row says what changed before it."""
    rows = []
    trends = sorted(series.trends(series.timelines(run.trials)), key=lambda trend: not trend.steps)
    for number, (values, steps) in enumerate(trends[:_PANELS], start=1):
        last, at = values[-1], {step.at for step in steps}
        where = f"{last.run.case}, {host_of(last.run)} {last.figure.labels['device']}".removesuffix(
            " node"
        )
        panel = f"{number}. {where}\n{last.title} ({last.figure.unit})"
        for index in range(max(0, len(values) - _NIGHTS), len(values)):
            value = values[index]
            changed = "; ".join(changes(values[index - 1].run, value.run)) if index else ""
            rows.append(
                (panel, value.run.started.isoformat(), value.figure.value, index in at, changed)
            )
    return pd.DataFrame(rows, columns=["panel", "started", "value", "step", "changed"])


def cases(run: Run) -> pd.DataFrame:
    """Return each smoke case's status in each of its last 30 runs."""
    rows = [
        (f"{each.case}: {case}", f"{each.started:%m-%d %H:%M}", status)
        for line in series.timelines(run.trials)[:_PANELS]
        for each in line[-30:]
        for case, status in Digest.of(each).cases.items()
    ]
    return pd.DataFrame(rows, columns=["case", "run", "status"])


def runs(run: Run) -> pd.DataFrame:
    """Return the runs that were read, the newest first."""
    rows = []
    for trial in sorted(run.trials, key=lambda trial: trial.started, reverse=True):
        if not trial.failure:
            digest, started = Digest.of(trial), f"{trial.started:%Y-%m-%d %H:%M}"
            rows.append((started, trial.case, host_of(trial), digest.verdict, digest.path))
    return pd.DataFrame(rows, columns=["started (UTC)", "name", "node", "verdict", "folder"])
