"""A history's records as DataFrames to draw. Of very many, the most telling are kept."""

import statistics

import pandas as pd

from gpukit.runs import Run
from gpukit.studies.history import series
from gpukit.studies.history.series import changes, host_of

_MAP_NODES = 40
_PANELS = 24
_NIGHTS = 120


def fleet(run: Run) -> pd.DataFrame:
    """For each node and metric, its slowest GPU as a share of the median of its peers."""
    rows = []
    for group in series.peers(series.current(run.trials)):
        median = statistics.median(value.figure.value for value in group)
        power = 1 if group[0].figure.labels["higher_is_better"] else -1
        rows += [
            (
                host_of(v.run),
                v.figure.labels["device"],
                v.title,
                v.figure.value,
                v.figure.unit,
                share,
            )
            for v in (group if len(group) > 1 else ())
            for share in [(v.figure.value / median) ** power]
        ]
    frame = pd.DataFrame(rows, columns=["node", "device", "metric", "value", "unit", "share"])
    frame = frame.sort_values("share")
    frame = frame[frame.node.isin(frame.node.unique()[:_MAP_NODES])]
    if frame.groupby(["node", "device"]).ngroups <= 2 * _MAP_NODES:
        frame = frame.assign(node=frame.node + " " + frame.device.replace("node", ""))
    return frame.drop_duplicates(["node", "metric"])


def nights(run: Run) -> pd.DataFrame:
    """Each metric in time, those with a step first. A step's row says what changed."""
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
    """Each smoke case's status in each of its last 30 runs."""
    rows = [
        (f"{each.case}: {case}", f"{each.started:%m-%d %H:%M}", status)
        for line in series.timelines(run.trials)[:_PANELS]
        for each in line[-30:]
        for case, status in each.details["cases"].items()
    ]
    return pd.DataFrame(rows, columns=["case", "run", "status"])


def runs(run: Run) -> pd.DataFrame:
    rows = [
        (f"{t.started:%Y-%m-%d %H:%M}", t.case, host_of(t), t.details["verdict"], t.details["path"])
        for t in sorted(run.trials, key=lambda trial: trial.started, reverse=True)
        if not t.failure
    ]
    return pd.DataFrame(rows, columns=["started (UTC)", "name", "node", "verdict", "folder"])
