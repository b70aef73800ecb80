"""The newest runs side by side: the outliers, and the figures in which a fleet splits in two."""

import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from gpukit.records import Fault, Measurement, Trial
from gpukit.studies.history import rules, series, timelines
from gpukit.studies.history.ages import oldest_of
from gpukit.studies.history.details import WHOLE_NODE, Digest
from gpukit.studies.history.differences import Difference, Setups
from gpukit.studies.history.noise import Noise
from gpukit.studies.history.peers import Peers
from gpukit.studies.history.series import Value, host_of
from gpukit.studies.history.standing import Standing
from gpukit.studies.node_check.grades import COPIES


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
    def oldest_evidence(self) -> Trial:
        """Its own run, or that of its peers if they were measured earlier."""
        return oldest_of([self.run, self.among.witness])

    @property
    def key(self) -> str:
        return f"{self.run.id} {self.device} {self.value.title}"

    @cached_property
    def noise(self) -> Noise | None:
        """Noise that explains its lag behind both the fleet and its peers, who may be slow too."""
        if not self.among.noise_in([self.value], self.among.usual):
            return None
        return self.among.noise_in([self.value], self.median)

    @cached_property
    def differences(self) -> list[Difference]:
        return self.among.differences(self.value)

    @cached_property
    def causes(self) -> list[Difference]:
        """The differences that may explain it, unless noise, sensors or another process do."""
        if self.noise or _is_shared(self.value) or self.device in Digest.of(self.run).throttled:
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


class Split(NamedTuple):
    """A figure in which the fleet falls into two groups."""

    slow: list[Value]
    among: Peers

    @property
    def fast(self) -> list[Value]:
        return [self.among.value_at(index) for index in self.among.groups[-1].tolist()]

    @property
    def ratio(self) -> float:
        """The slow group's median over the fast group's."""
        median = statistics.median(value.number for value in self.slow)
        return median / self.among.usual

    @property
    def noise(self) -> Noise | None:
        return self.among.noise_in(self.slow, self.among.usual)

    @property
    def is_shared(self) -> bool:
        """Whether others used every GPU of the slow group."""
        return all(map(_is_shared, self.slow))


class Fleet:
    """What stands out among the newest values of each GPU and node."""

    def __init__(self, current: Sequence[Trial], by_host: Mapping[str, Sequence[Trial]]) -> None:
        """Take the newest run of each timeline, and all the runs of each node, oldest first."""
        setups = Setups()
        self._standing = Standing(current, by_host)
        self._by_host = by_host
        self.peers = [Peers(*values, setups) for values in self._standing.figures()]
        self.splits: list[Split] = []
        self.recovered: list[Value] = []
        """Slow values that a later check of another kind has found normal."""
        found = [odd for peers in self.peers for odd in self._judge(peers)]
        self.outliers = self._once_each(found)
        """The worst first."""

    def _judge(self, peers: Peers) -> list[Outlier]:
        """Return the outliers in one figure, and note how it splits."""
        far = {}
        for group in (*peers.unexplained, *peers.groups):
            for place, median in rules.low_outliers(peers.scores[group], peers.least):
                far[int(group[place])] = median, len(group) - 1
        if len(peers.groups) == 2:
            slow, fast = peers.groups
            still_slow = []
            for index in slow.tolist():
                value = peers.value_at(index)
                if value.device in value.run.details.get("throttled", ()):
                    far[index] = peers.level, len(fast)
                elif index not in far and not self._has_recovered(value, peers):
                    still_slow.append(value)
            if still_slow:
                self.splits.append(Split(still_slow, peers))
        outliers = [
            Outlier(peers.value_at(index), peers.number_at(median), others, peers)
            for index, (median, others) in far.items()
        ]
        return [odd for odd in outliers if not self._has_recovered(odd.value, peers)]

    def _once_each(self, found: Sequence[Outlier]) -> list[Outlier]:
        """Keep the newest where a GPU lags in checks of several kinds, and put the worst first."""
        newest: dict[object, Outlier] = {}
        for odd in sorted(found, key=lambda odd: odd.run.started):
            where = odd.run.id if odd.device == WHOLE_NODE else self._standing.slot_of(odd.value)
            newest[where, odd.value.identity] = odd
        return sorted(newest.values(), key=lambda o: -abs(math.log(o.value.number / o.median)))

    def _has_recovered(self, value: Value, peers: Peers) -> bool:
        """Tell whether a slow GPU was normal in a later check, and if so note it."""
        for later in self._measured_again(value):
            if not rules.lags(later.score, peers.level, peers.least):
                self.recovered.append(value)
                return True
            if not later.was_disturbed:
                break
        return False

    def _measured_again(self, value: Value) -> Iterator[Value]:
        """List the same figure of the same GPU in later checks of any kind, the newest first."""
        if value.device == WHOLE_NODE:
            return
        slot_of = self._standing.slot_of
        for run in reversed(self._by_host[host_of(value.run)]):
            if run.started <= value.run.started:
                break
            for later in series.values_of(run):
                if later.title != value.title or slot_of(later) != slot_of(value):
                    continue
                # A longer load than the usual one has a definition, and only its like clears it.
                if value.details.definition in ("", later.details.definition):
                    yield later


def outliers(runs: Sequence[Trial]) -> list[Outlier]:
    """Find the values that are far behind their peers, the worst first."""
    return Fleet(timelines.current(runs), series.by_host(runs)).outliers
