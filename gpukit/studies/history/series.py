"""Digests sorted like with like: side by side as a fleet, and one after another in time."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from gpukit.hostlists import brief_hostlist
from gpukit.parse.numbers import units
from gpukit.parse.numbers.readings import conversion_between
from gpukit.records import Measurement, Trial
from gpukit.studies.history import rules
from gpukit.studies.history.ages import oldest_first
from gpukit.studies.history.details import WHOLE_NODE, Digest, FabricDetails, FigureDetails
from gpukit.text import join_given


class Value(NamedTuple):
    """One figure of one run, for one GPU or the whole node.

    In a long history, it may be that of the slowest of several GPUs, which `unpacked` lists.
    """

    run: Trial
    figure: Measurement
    device: str
    number: float
    details: FigureDetails

    @property
    def numbers(self) -> Collection[float]:
        return self.details.by_device.values() if self.details.by_device else (self.number,)

    def unpacked(self) -> list["Value"]:
        by_device = self.details.by_device or {self.device: self.number}
        return [Value(self.run, self.figure, *pair, self.details) for pair in by_device.items()]

    def alone(self) -> "Value":
        """Part an unpacked value from those of the other GPUs."""
        if not self.details.by_device:
            return self
        return self._replace(details=self.details.model_copy(update={"by_device": None}))

    @property
    def sign(self) -> int:
        """1 if higher is better, and otherwise -1."""
        return 1 if self.figure.labels["higher_is_better"] else -1

    @property
    def score(self) -> float:
        """The logarithm, signed so that higher is better."""
        return self.sign * math.log(self.number)

    @property
    def was_disturbed(self) -> bool:
        """Whether another process used the GPU meanwhile."""
        return self.device in self.run.details.get("busy", ())

    @property
    def title(self) -> str:
        return join_given(self.figure.metric, str(self.figure.labels["point"]), joint=" at ")

    @property
    def where(self) -> str:
        host = host_of(self.run)
        return host if self.device == WHOLE_NODE else f"{host} {self.device}"

    @property
    def identity(self) -> tuple[str, str]:
        """What is the same for the values of one figure."""
        return self.title, self.details.definition

    def converts_to(self, other: "Value") -> bool:
        """Tell whether the two can be given in one unit. Without a printed unit, any will do."""
        if not self.details.read_in or not other.details.read_in:
            return True
        return conversion_between(self.details.read_in, other.details.read_in) is not None

    def converted(self, unit: str) -> "Value":
        """Give the figure in another unit, if its own is known and of that kind."""
        conversion = conversion_between(self.details.read_in or self.figure.unit, unit)
        if not conversion or self.details.by_device:  # a GPU's figures never change their unit
            return self
        number = conversion.apply(self.number)
        figure = self.figure.model_copy(update={"value": number, "unit": unit})
        return self._replace(figure=figure, number=number)


def _packed_values(run: Trial) -> list[Value]:
    return [
        Value(run, figure, str(figure.labels["device"]), figure.value, FigureDetails.of(figure))
        for figure in run.measurements
    ]


def values_of(run: Trial) -> list[Value]:
    """List each figure of each of a run's GPUs."""
    return [value for packed in _packed_values(run) for value in packed.unpacked()]


def _in_one_unit(values: list[Value]) -> list[Value]:
    """Bring one figure's values, oldest first, to one unit, leaving out any that cannot be.

    That is the newest unit that suits `better`, since tqdm goes between it/s and s/it.
    """

    def units_of(values: Sequence[Value]) -> list[str]:
        return list(dict.fromkeys(v.details.read_in or v.figure.unit for v in reversed(values)))

    if len(units_of(values)) == 1:
        return values
    newest = values[-1]
    alike = [value for value in values if value.converts_to(newest)]
    seen = units_of(alike)
    if len(seen) == 1:
        return alike
    rates = set(filter(_is_rate, seen))
    suited = [text for text in seen if text and (text in rates) == (newest.sign > 0)]
    return [value.converted((suited or seen)[0]) for value in alike]


def _is_rate(unit_text: str) -> bool:
    unit = units.parse(unit_text)
    return bool(unit and unit.is_rate)


def host_of(run: Trial) -> str:
    """Name a run's node, or the nodes of a fabric test."""
    if is_fabric(run):
        return brief_hostlist(FabricDetails.of(run).hosts)
    return str(run.axes.get("host", ""))


def is_fabric(run: Trial) -> bool:
    return run.details.get("notebook") == "fabric"


def group_alike(runs: Sequence[Trial]) -> list[list[Trial]]:
    """Group the runs whose figures may be compared, each group oldest first.

    Those are runs with the same parameters. Of runs with one name, only the parameters that bear
    on a figure must be the same, so that a nightly file can be given more repeats or more points.
    """
    from scipy.cluster.hierarchy import DisjointSet

    runs = oldest_first(runs)
    digests = [Digest.of(run) for run in runs]
    # A run that recorded nothing of its secrets is taken to have had those that came next.
    first_secrets = {d.figure_kind: d.secrets for d in reversed(digests) if d.secrets}
    kinds, keys = DisjointSet(), []
    for run, digest in zip(runs, digests, strict=True):
        secrets = (
            first_secrets.get(digest.figure_kind) if digest.secrets is None else digest.secrets
        )
        by_parameters = digest.kind, secrets
        by_name = run.case, digest.figure_kind or digest.kind, secrets
        kinds.add(by_parameters)
        kinds.add(by_name)
        kinds.merge(by_parameters, by_name)
        keys.append(by_parameters)
    groups: dict[object, list[Trial]] = defaultdict(list)
    for run, key in zip(runs, keys, strict=True):
        groups[kinds[key]].append(run)
    return list(groups.values())


def by_host(runs: Sequence[Trial]) -> dict[str, list[Trial]]:
    """Group the runs that stand for one node by that node, each node's oldest first."""
    groups: dict[str, list[Trial]] = defaultdict(list)
    for run in oldest_first(runs):
        if not run.failure and not is_fabric(run):
            groups[host_of(run)].append(run)
    return dict(groups)


def peers(runs: Sequence[Trial]) -> list[list[Value]]:
    """Group the values of each figure among alike runs on the same model of GPU, and like links."""
    groups: dict[object, list[Value]] = defaultdict(list)
    for number, alike in enumerate(group_alike(runs)):
        for run in alike:
            for value in _packed_values(run):
                labels, details = value.figure.labels, value.details
                figure = value.figure.metric, labels["point"], details.definition
                groups[number, labels["model"], figure, details.link].append(value)
    return [_in_one_unit(values) for values in groups.values()]


class Trend(NamedTuple):
    values: list[Value]
    steps: list[rules.Step]
    drift: rules.Drift | None = None


def trends(lines: Sequence[Sequence[Trial]]) -> list[Trend]:
    """Follow each figure of each timeline that has more than one run."""
    found = [values for line in lines if len(line) > 1 for values in _series(line)]
    return [
        Trend(values, *rules.steps_and_drift([value.score for value in values], len(found)))
        for values in found
    ]


def _series(line: Sequence[Trial]) -> list[list[Value]]:
    """Return the values in time of each figure that the newest parameters ask for."""
    groups: dict[object, list[Value]] = defaultdict(list)
    for run in line:
        for value in values_of(run):
            groups[value.device, value.identity].append(value)
    kind = Digest.of(line[-1]).kind
    asked_for = [values for values in groups.values() if Digest.of(values[-1].run).kind == kind]
    return [_in_one_unit(values) for values in asked_for]


def redefined(line: Sequence[Trial]) -> list[str]:
    """Name the newest run's metrics that an earlier run of the timeline read in another way."""
    if len(line) == 1:
        return []
    newest = {value.figure.metric: value for value in _packed_values(line[-1])}
    found = set()
    for run in line[:-1]:
        for earlier in _packed_values(run):
            now = newest.get(earlier.figure.metric, earlier)
            if earlier.details.definition != now.details.definition or not earlier.converts_to(now):
                found.add(earlier.figure.metric)
    return sorted(found)


def changes(before: Trial, after: Trial) -> list[str]:
    """List what differs in the software and hardware of two runs."""
    old, new = Digest.of(before).setup, Digest.of(after).setup
    names = [name for name in old | new if old.get(name) != new.get(name)]
    # Where one of two releases of gpukit recorded nothing, nothing need have changed.
    if old.get("gpukit") != new.get("gpukit"):
        names = [name for name in names if name in old and name in new]
    return [f"{name} {old.get(name, 'none')} → {new.get(name, 'none')}" for name in names]
