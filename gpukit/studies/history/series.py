"""Digests sorted like with like: side by side as a fleet, and one after another in time."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gpukit.records import Measurement, Trial
from gpukit.studies.history import rules

_MIN_LAG = 0.12
_MIN_COPY_LAG = 0.3  # healthy links differ far more than healthy chips


class Value(NamedTuple):
    run: Trial
    figure: Measurement

    @property
    def score(self) -> float:
        """The logarithm, signed so that higher is better."""
        return math.log(self.figure.value) * (1 if self.figure.labels["higher_is_better"] else -1)

    @property
    def title(self) -> str:
        return " at ".join(filter(None, [self.figure.metric, str(self.figure.labels["point"])]))


def host_of(run: Trial) -> str:
    return str(run.axes.get("host", ""))


def timelines(trials: Sequence[Trial]) -> list[list[Trial]]:
    """Runs with the same parameters and model, oldest first, for each host.

    A job that runs once a day, wherever the scheduler puts it, is one timeline over all hosts.
    One that has since been given other parameters is left out.
    """
    runs = sorted((trial for trial in trials if not trial.failure), key=lambda run: run.started)
    alike: dict[tuple[str, str], list[Trial]] = {}
    for run in runs:
        alike.setdefault((run.details["kind"], run.details["model"]), []).append(run)
    lines: dict[object, list[Trial]] = {}
    for key, group in alike.items():
        days = {run.started.date() for run in group}
        roams = (
            len(days) == len(group) >= rules.MIN_RUNS
            and group[0].details["notebook"] != "node_check"
        )
        for run in group:
            lines.setdefault((key, roams or host_of(run)), []).append(run)
    newest = {(run.case, host_of(run)): run.id for run in runs}
    return [
        line for line in lines.values() if newest[line[-1].case, host_of(line[-1])] == line[-1].id
    ]


def current(trials: Sequence[Trial]) -> list[Trial]:
    return [line[-1] for line in timelines(trials)]


def peers(runs: Sequence[Trial]) -> list[list[Value]]:
    """The values of each metric, for each set of parameters and GPU model."""
    groups: dict[object, list[Value]] = {}
    for run in runs:
        for m in run.measurements:
            key = run.details["kind"], m.labels["model"], m.metric, m.labels["point"]
            groups.setdefault(key, []).append(Value(run, m))
    return list(groups.values())


@dataclass(frozen=True)
class Outlier:
    run: Trial
    figure: Measurement
    title: str
    median: float
    peers: int

    @property
    def device(self) -> str:
        return str(self.figure.labels["device"])

    @property
    def key(self) -> str:
        return f"{self.run.id} {self.device} {self.title}"


def outliers(runs: Sequence[Trial]) -> list[Outlier]:
    """The worst first."""
    found = []
    for group in peers(runs):
        least = _MIN_COPY_LAG if "_to_" in group[0].figure.metric else _MIN_LAG
        sign = 1 if group[0].figure.labels["higher_is_better"] else -1
        for index, median in rules.low_outliers([value.score for value in group], least):
            value = group[index]
            found.append(Outlier(*value, value.title, math.exp(sign * median), len(group) - 1))
    return sorted(found, key=lambda odd: -abs(math.log(odd.figure.value / odd.median)))


class Trend(NamedTuple):
    values: list[Value]
    steps: list[rules.Step]


def trends(lines: Sequence[Sequence[Trial]]) -> list[Trend]:
    """Each metric of each timeline that has been measured more than once."""
    found = [values for line in lines if len(line) > 1 for values in _series(line)]
    return [Trend(values, rules.steps([v.score for v in values], len(found))) for values in found]


def _series(line: Sequence[Trial]) -> Iterator[list[Value]]:
    groups: dict[object, list[Value]] = {}
    for run in line:
        for m in run.measurements:
            groups.setdefault((m.metric, m.labels["device"], m.labels["point"]), []).append(
                Value(run, m)
            )
    yield from groups.values()


def changes(before: Trial, after: Trial) -> list[str]:
    old, new = before.details["setup"], after.details["setup"]
    names = [name for name in old | new if old.get(name) != new.get(name)]
    return [f"{name} {old.get(name, 'none')} → {new.get(name, 'none')}" for name in names]
