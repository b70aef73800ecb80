"""A history's records as DataFrames to draw. Of very many, the most telling are kept."""

import math

import pandas as pd

from gpukit.runs import Run
from gpukit.studies.history import drain
from gpukit.studies.history.details import WHOLE_NODE, Digest
from gpukit.studies.history.series import Trend, changes, host_of
from gpukit.studies.history.survey import Survey, survey_of

_MAP_NODES = 40
_PANELS = 24
_NIGHTS = 200
_SPLITS = 4
_DOTS = 150  # of each group


def _survey(run: Run) -> Survey:
    return survey_of(run.params, run.info, run.trials)


def fleet(run: Run) -> pd.DataFrame:
    """Return each node's slowest GPU in each metric, as a fraction of the median of its peers."""
    rows = []
    for peers in _survey(run).fleet.peers:
        if len(peers.scores) > 1:
            for each in peers.packed:
                where, share = (host_of(each.run), each.device), math.exp(each.score - peers.level)
                rows.append((*where, each.title, each.number, each.figure.unit, share))
    columns = ["node", "device", "metric", "value", "unit", "share"]
    return slowest(pd.DataFrame(rows, columns=columns))


def peer_groups(run: Run) -> pd.DataFrame:
    """Return the figures of the newest runs, each with the number of its group of `peers`.

    `usual` is their median, or where they split in two, that of the faster group.
    """
    rows = []
    for number, peers in enumerate(_survey(run).fleet.peers):
        if len(peers.scores) > 1:
            first, usual = peers.packed[0], peers.usual
            figure = first.figure.metric, first.figure.labels["point"], first.title, number, usual
            rows += [(each.run.id, each.device, *figure) for each in peers.packed]
    columns = ["trial", "device", "metric", "point", "figure", "peers", "usual"]
    return pd.DataFrame(rows, columns=columns)


def slowest(frame: pd.DataFrame) -> pd.DataFrame:
    """Keep the nodes with the lowest `share`: each of their GPUs if they are few, or else one."""
    frame = frame.sort_values("share")
    frame = frame[frame.node.isin(frame.node.unique()[:_MAP_NODES])]
    if frame.groupby(["node", "device"]).ngroups <= 2 * _MAP_NODES:
        frame = frame.assign(node=frame.node + " " + frame.device.replace(WHOLE_NODE, ""))
    return frame.drop_duplicates(["node", "metric"])


def groups(run: Run) -> pd.DataFrame:
    """Return the slow and the fast group of the figures in which the fleet splits the widest."""
    rows = []
    splits = sorted(_survey(run).fleet.splits, key=lambda split: -abs(math.log(split.ratio)))
    for number, split in enumerate(splits[:_SPLITS], start=1):
        first = split.slow[0]
        panel = f"{number}. {first.title} ({first.figure.unit})"
        for name, values in (("slow", split.slow), ("fast", split.fast)):
            shown = values[:: math.ceil(len(values) / _DOTS)]
            figure = first.title, first.figure.unit
            rows += [(panel, name, value.where, value.number, *figure) for value in shown]
    return pd.DataFrame(rows, columns=["panel", "group", "where", "value", "metric", "unit"])


def nodes(run: Run) -> pd.DataFrame:
    """Return each node with the age of its evidence: those to drain, and then the oldest first."""
    survey, rows = _survey(run), []
    suspects = {suspect.host: suspect for suspect in drain.suspects(survey)}
    evidence = {host: own[-1] for host, own in survey.by_node.items()}
    evidence |= {host: suspect.run for host, suspect in suspects.items()}
    for host, shown in sorted(evidence.items(), key=lambda pair: pair[1].started):
        own = survey.by_node.get(host, [shown])
        why = suspects[host].reason if host in suspects else ""
        state = "stale" if survey.ages.is_stale(shown) else "drain" if why else ""
        age = survey.ages.describe(shown).removesuffix(" old")
        rows.append((host, Digest.of(own[-1]).model, len(own), age, state, why))
    rows.sort(key=lambda row: row[4] != "drain")
    return pd.DataFrame(rows, columns=["node", "hardware", "runs", "age", "state", "why"])


def nights(run: Run) -> pd.DataFrame:
    """Return each metric in time, those with a drift or a step first.

    A row says what `changed` before it, and has the value of any `drift`'s fitted line.
    `figures` counts those that could be followed, of which the first 24 are given.
    """
    rows = []
    trends = sorted(_survey(run).trends, key=lambda trend: not (trend.drift or trend.steps))
    for number, trend in enumerate(trends[:_PANELS], start=1):
        values, at = trend.values, {step.at for step in trend.steps}
        last = values[-1]
        panel = f"{number}. {last.run.case}, {last.where}\n{last.title} ({last.figure.unit})"
        for index in range(max(0, len(values) - _NIGHTS), len(values)):
            value, started = values[index], values[index].run.started.isoformat()
            changed = "; ".join(changes(values[index - 1].run, value.run)) if index else ""
            night = started, value.number, index in at, changed, _fitted(trend, index)
            rows.append((panel, *night, last.run.case, last.where, last.title, last.figure.unit))
    columns = ["panel", "started", "value", "step", "changed", "drift"]
    frame = pd.DataFrame(rows, columns=[*columns, "name", "where", "metric", "unit"])
    return frame.assign(figures=len(trends))


def _fitted(trend: Trend, index: int) -> float | None:
    values, steps, drift = trend
    if not drift or index < drift.since:
        return None
    score = drift.level + drift.change * (index - drift.since) / (len(values) - 1 - drift.since)
    score += sum(step.change for step in steps if drift.since < step.at <= index)
    return math.exp(values[-1].sign * score)


def cases(run: Run) -> pd.DataFrame:
    """Return each smoke case's status in each of its last 30 runs."""
    suites = [line for line in _survey(run).timelines if Digest.of(line[-1]).cases]
    rows = [
        (f"{each.case}: {case}", f"{each.started:%m-%d %H:%M}", status)
        for line in suites[:_PANELS]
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
