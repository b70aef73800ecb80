"""The newest runs side by side: the outliers, and the figures in which a fleet splits in two."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from gpukit.records import Fault, Measurement, Trial
from gpukit.studies.history import rules, series
from gpukit.studies.history.details import WHOLE_NODE, Digest
from gpukit.studies.history.differences import Difference, Setups
from gpukit.studies.history.figures import BETWEEN_GPUS
from gpukit.studies.history.series import Value, host_of
from gpukit.studies.node_check.grades import COPIES

_MIN_LAG = 0.12
_MIN_COPY_LAG = 0.3  # healthy links differ far more than healthy chips
_MOST_OUTLIERS = 1 / 3  # of the values; more are a group


class Peers:
    """The values of one figure that may be compared."""

    def __init__(self, values: list[Value], setups: Setups) -> None:
        self.values = values
        self.scores = [value.score for value in values]
        is_copy = values[0].figure.metric in (*COPIES, *BETWEEN_GPUS)
        self.least = _MIN_COPY_LAG if is_copy else _MIN_LAG
        self._setups = setups
        self._levels: dict[str, dict[str, float]] = {}
        self._usual: dict[str, str] = {}

    @cached_property
    def groups(self) -> list[list[int]]:
        """The indices of the values: as a slow and a fast group if they split, and else as one."""
        everyone = range(len(self.values))
        if (cut := rules.split_at(self.scores, self.least)) is not None:
            slow = [index for index in everyone if self.scores[index] < cut]
            far = rules.low_outliers(self.scores, self.least)
            if len(slow) > _MOST_OUTLIERS * len(everyone) or 2 * len(far) < len(slow):
                return [slow, [index for index in everyone if self.scores[index] >= cut]]
        return [list(everyone)]

    @cached_property
    def level(self) -> float:
        """The median score, which in a split is the fast group's."""
        return statistics.median(self.scores[index] for index in self.groups[-1])

    def number_at(self, score: float) -> float:
        return math.exp(self.values[0].sign * score)

    def differences(self, value: Value) -> list[Difference]:
        """List what a slow GPU or node has in common with other slow ones, and with no fast ones.

        One that is slow even among those that have the same is not explained by it.
        """
        found = []
        for part, own in self._setups.of(value).items():
            if part not in self._levels:
                self._compare(part)
            level, usual = self._levels[part][own], self._usual.get(part, own)
            if (
                usual != own
                and rules.lags(level, self.level, self.least / 2)
                and not rules.lags(value.score, level, self.least)
            ):
                found.append(Difference(part, own, usual))
        return found

    def _compare(self, part: str) -> None:
        """Find the median score for each version of a part, and the usual one among the fast."""
        scores: dict[str, list[float]] = {}
        for value, score in zip(self.values, self.scores, strict=True):
            if version := self._setups.of(value).get(part):
                scores.setdefault(version, []).append(score)
        levels = self._levels[part] = {v: statistics.median(own) for v, own in scores.items()}
        fast = {
            version: len(scores[version])
            for version, level in levels.items()
            if not rules.lags(level, self.level, self.least / 2)
        }
        commonest = max(fast, key=fast.__getitem__, default=None)
        # Where nearly every node has its own, having one's own explains nothing.
        if commonest and 3 * fast[commonest] > sum(fast.values()):
            self._usual[part] = commonest


@dataclass(frozen=True)
class Outlier:
    value: Value
    median: float
    peers: int
    among: Peers

    @property
    def run(self) -> Trial:
        return self.value.run

    @property
    def figure(self) -> Measurement:
        return self.value.figure

    @property
    def device(self) -> str:
        return self.value.device

    @property
    def key(self) -> str:
        return f"{self.run.id} {self.device} {self.value.title}"

    @cached_property
    def differences(self) -> list[Difference]:
        return self.among.differences(self.value)

    @cached_property
    def causes(self) -> list[Difference]:
        """The differences that may explain it, unless its sensors or another process do."""
        if _is_shared(self.value) or _was_throttled(self.value):
            return []
        return [each for each in self.differences if each.may_slow(self.value)]

    @cached_property
    def fault(self) -> Fault | None:
        """Whose fault it is. A whole node's figure also rests on its software and CPUs."""
        if self.device == WHOLE_NODE:
            return None
        if _is_shared(self.value):
            return "tenant"
        behind_iommu = self.device in Digest.of(self.run).behind_iommu
        if self.causes or (behind_iommu and self.figure.metric in COPIES):
            return "software"
        return "hardware"


def _is_shared(value: Value) -> bool:
    digest = Digest.of(value.run)
    return value.device in digest.busy + digest.vgpus


def _was_throttled(value: Value) -> bool:
    return value.device in Digest.of(value.run).throttled


class Split(NamedTuple):
    """A figure in which the fleet falls into two groups."""

    slow: list[Value]
    among: Peers

    @property
    def fast(self) -> list[Value]:
        return [self.among.values[index] for index in self.among.groups[-1]]

    @property
    def ratio(self) -> float:
        """The slow group's median over the fast group's."""
        median = statistics.median(value.number for value in self.slow)
        return median / self.among.number_at(self.among.level)

    @property
    def is_shared(self) -> bool:
        """Whether others used every GPU of the slow group."""
        return all(map(_is_shared, self.slow))


class Fleet:
    """What stands out among the newest run of each timeline."""

    def __init__(self, runs: Sequence[Trial]) -> None:
        setups = Setups()
        self.peers = [Peers(values, setups) for values in series.peers(runs)]
        self.outliers: list[Outlier] = []
        """The worst first."""
        self.splits: list[Split] = []
        self.recovered: list[Value] = []
        """Slow values that a later check of another kind has found normal."""
        self._by_host = series.by_host(runs)
        for peers in self.peers:
            self._judge(peers)
        self.outliers.sort(key=lambda odd: -abs(math.log(odd.value.number / odd.median)))

    def _judge(self, peers: Peers) -> None:
        far = {}
        for group in peers.groups:
            scores = [peers.scores[index] for index in group]
            for place, median in rules.low_outliers(scores, peers.least):
                far[group[place]] = median, len(group) - 1
        if len(peers.groups) == 2:
            slow, fast = peers.groups
            still_slow = []
            for index in slow:
                if _was_throttled(peers.values[index]):
                    far[index] = peers.level, len(fast)
                elif not self._has_recovered(peers.values[index], peers):
                    still_slow.append(peers.values[index])
            if still_slow:
                self.splits.append(Split(still_slow, peers))
        for index, (median, others) in far.items():
            if not self._has_recovered(peers.values[index], peers):
                self.outliers.append(
                    Outlier(peers.values[index], peers.number_at(median), others, peers)
                )

    def _has_recovered(self, value: Value, peers: Peers) -> bool:
        """Tell whether a slow GPU was normal in a later check, and if so note it."""
        later = self._measured_again(value)
        if not later or rules.lags(later.score, peers.level, peers.least):
            return False
        self.recovered.append(value)
        return True

    def _measured_again(self, value: Value) -> Value | None:
        """Find the same figure of the same GPU in the newest later check, whatever its name."""
        if value.device == WHOLE_NODE:
            return None
        for run in reversed(self._by_host[host_of(value.run)]):
            if run.started <= value.run.started:
                break
            if not Digest.of(run).missed_gpus_of(Digest.of(value.run)):
                for later in series.values_of(run):
                    if (later.device, later.title) == (value.device, value.title):
                        return later
        return None


def outliers(runs: Sequence[Trial]) -> list[Outlier]:
    """Find the values that are far behind their peers, the worst first."""
    return Fleet(runs).outliers
