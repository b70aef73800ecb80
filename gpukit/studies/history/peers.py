"""One figure across a fleet: who lags, who falls into which group, and what the slow ones share."""

import math
import statistics
from collections import defaultdict
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gpukit.records import Trial
from gpukit.studies.history import rules
from gpukit.studies.history.differences import Difference, Setup, Setups
from gpukit.studies.history.figures import BETWEEN_GPUS
from gpukit.studies.history.noise import Noise, Scatter, start_jitter
from gpukit.studies.history.series import Value
from gpukit.studies.node_check.grades import COPIES

_MIN_LAG = 0.12
_MIN_COPY_LAG = 0.3  # healthy links differ far more than healthy chips
_MOST_OUTLIERS = 1 / 3  # of the values; more are a group

Indices = NDArray[np.intp]


class Peers:
    """The values of one figure that may be compared, with a score for each GPU or node."""

    def __init__(self, packed: list[Value], earlier: list[Value], setups: Setups) -> None:
        """Take the values that stand, and those that the same GPUs had before."""
        self.packed, self._earlier = packed, earlier
        numbers = [value.numbers for value in packed]
        self.scores = packed[0].sign * np.log([number for own in numbers for number in own])
        is_copy = packed[0].figure.metric in (*COPIES, *BETWEEN_GPUS)
        self.least = _MIN_COPY_LAG if is_copy else _MIN_LAG
        self._starts = np.cumsum([0, *map(len, numbers)])
        self._setups = setups

    def value_at(self, index: int) -> Value:
        """Return the value that has one of the scores."""
        place = int(np.searchsorted(self._starts, index, side="right")) - 1
        return self.packed[place].unpacked()[index - int(self._starts[place])]

    def number_at(self, score: float) -> float:
        return math.exp(self.packed[0].sign * score)

    def noise_in(self, slow: list[Value], usual: float) -> Noise | None:
        """Find noise that may explain why the median of some values is not the usual one."""
        number = statistics.median(value.number for value in slow)
        jitter = start_jitter(slow[0], number - usual)
        return jitter or self._scatter.explains(slow, number / usual)

    @cached_property
    def _scatter(self) -> Scatter:
        """That of the values that do not lag, so that an erratic node is not its own excuse."""
        normal = [v for v in self.packed if not rules.lags(v.score, self.level, self.least)]
        return Scatter.of(normal)

    @cached_property
    def groups(self) -> list[Indices]:
        """The indices of the scores: as a slow and a fast group if they split, and else as one."""
        if (cut := rules.split_at(self.scores, self.least)) is not None:
            slow, fast = np.flatnonzero(self.scores < cut), np.flatnonzero(self.scores >= cut)
            far = rules.low_outliers(self.scores, self.least)
            if len(slow) > _MOST_OUTLIERS * len(self.scores) or 2 * len(far) < len(slow):
                return [slow, fast]
        return [np.arange(len(self.scores))]

    @cached_property
    def level(self) -> float:
        """The median score, which in a split is the fast group's."""
        return float(np.median(self.scores[self.groups[-1]]))

    @property
    def usual(self) -> float:
        """The `level`, in the figure's unit."""
        return self.number_at(self.level)

    @cached_property
    def unexplained(self) -> list[Indices]:
        """The indices of the scores without a version that slows others, if there is such a one.

        Among all, a slow GPU could pass for one of those that have it.
        """
        first = self.packed[0]
        is_explained = np.zeros(len(self.scores), dtype=bool)
        for (part, version), (_, usual) in self._slow_versions.items():
            if Difference(part, version, usual).may_slow(first):
                is_explained[self._indices_by_version[part][version]] = True
        return [np.flatnonzero(~is_explained)] if is_explained.any() else []

    @cached_property
    def witness(self) -> Trial:
        """The newest run by which two values had shown the usual level."""
        normal = 0
        for value in sorted(self.packed, key=lambda value: value.run.started, reverse=True):
            scores = (value.sign * math.log(number) for number in value.numbers)
            normal += sum(not rules.lags(score, self.level, self.least) for score in scores)
            if normal >= rules.MIN_PEERS - 1:
                break
        return value.run

    def differences(self, value: Value) -> list[Difference]:
        """List what a slow GPU or node has in common with other slow ones, and with no fast ones.

        That explains no GPU that is slow even among those with the same, or was slow without it.
        """
        setup, found = self._setups.of(value), []
        for part, version in setup:
            if (part, version) in self._slow_versions:
                level, usual = self._slow_versions[part, version]
                if not rules.lags(value.score, level, self.least):
                    found.append(Difference(part, version, usual))
        if not found or setup in self._setups_that_were_fast:
            return []
        return [each for each in found if not self._lagged_without(each, value)]

    def _lagged_without(self, difference: Difference, value: Value) -> bool:
        """Tell whether a GPU was already slow when it last had the usual version."""
        for earlier in reversed(self._earlier_by_gpu.get(value.where, [])):
            if (difference.part, difference.usual) in self._setups.of(earlier):
                return rules.lags(earlier.score, self.level, self.least)
        return False

    @cached_property
    def _earlier_by_gpu(self) -> dict[str, list[Value]]:
        by_gpu = defaultdict(list)
        for value in self._earlier:
            by_gpu[value.where].append(value)
        return by_gpu

    @cached_property
    def _setups_that_were_fast(self) -> set[Setup]:
        """Those under which GPUs that have since been upgraded ran as fast as the fleet does."""
        now = {each.where: self._setups.of(each) for p in self.packed for each in p.unpacked()}
        scores = defaultdict(list)
        for value in self._earlier:
            if (setup := self._setups.of(value)) != now.get(value.where):
                scores[setup].append(value.score)
        medians = {setup: float(np.median(own)) for setup, own in scores.items()}
        return {s for s in medians if not rules.lags(medians[s], self.level, self.least / 2)}

    @cached_property
    def _slow_versions(self) -> dict[tuple[str, str], tuple[float, str]]:
        """For each part and version that goes with a lag: its median, and the usual version."""
        found: dict[tuple[str, str], tuple[float, str]] = {}
        for part, by_version in self._indices_by_version.items():
            levels = {v: float(np.median(self.scores[own])) for v, own in by_version.items()}
            # Where half the fleet has each version, the median of all lies between the two.
            common = [v for v, own in by_version.items() if 3 * len(own) >= len(self.scores)]
            best = max([self.level, *map(levels.__getitem__, common)])
            slow = [v for v in levels if rules.lags(levels[v], best, self.least / 2)]
            fast = {v: len(own) for v, own in by_version.items() if v not in slow}
            usual = max(fast, key=fast.__getitem__, default=None)
            # Where nearly every node has its own, having one's own explains nothing.
            if usual and 3 * fast[usual] > sum(fast.values()):
                found |= {(part, version): (levels[version], usual) for version in slow}
        return found

    @cached_property
    def _indices_by_version(self) -> dict[str, dict[str, list[int]]]:
        """For each part of which there are several versions, the indices of the scores of each."""
        by_setup: dict[Setup, list[int]] = defaultdict(list)
        starts = self._starts.tolist()
        for value, start, end in zip(self.packed, starts, starts[1:], strict=False):
            if self._setups.has_like_gpus(value.run):
                by_setup[self._setups.of(value)] += range(start, end)
            else:
                for index, each in enumerate(value.unpacked(), start):
                    by_setup[self._setups.of(each)].append(index)
        parts: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        for setup, indices in by_setup.items():
            for part, version in setup:
                parts[part][version] += indices
        return {part: by_version for part, by_version in parts.items() if len(by_version) > 1}
