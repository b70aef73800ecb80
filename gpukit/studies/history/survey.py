"""All that is worked out from a history's records, for its findings and its charts alike."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from gpukit.hostlists import short_name
from gpukit.records import RunInfo, Trial
from gpukit.store import gc_paused
from gpukit.studies.history import fabrics, series, timelines, votes
from gpukit.studies.history.ages import Ages, oldest_first
from gpukit.studies.history.counts import Shortfall, shortfalls
from gpukit.studies.history.details import FabricDetails
from gpukit.studies.history.fleet import Fleet
from gpukit.studies.history.gather import History


@dataclass(frozen=True)
class Survey:
    params: History
    info: RunInfo
    trials: Sequence[Trial]

    @cached_property
    def runs(self) -> list[Trial]:
        """Those that could be read."""
        return [trial for trial in self.trials if not trial.failure]

    @cached_property
    def by_host(self) -> dict[str, list[Trial]]:
        return series.by_host(self.runs)

    @cached_property
    def fabric_tests(self) -> list[Trial]:
        """The oldest first."""
        return oldest_first(filter(series.is_fabric, self.runs))

    @cached_property
    def open_fabric_tests(self) -> list[fabrics.OpenTest]:
        return list(fabrics.open_tests(self.fabric_tests))

    @cached_property
    def by_node(self) -> dict[str, list[Trial]]:
        """Like `by_host`, with the nodes that only fabric tests have seen."""
        others = defaultdict(list)
        for test in self.fabric_tests:
            for host in map(self.node_called, FabricDetails.of(test).answered):
                if host not in self.by_host:
                    others[host].append(test)
        return self.by_host | others

    def node_called(self, host: str) -> str:
        """Return the name of a fabric test's node here. With or without its domain, it is one."""
        if host in self.by_host:
            return host
        return self._by_short_name[short_name(host)]

    @cached_property
    def _by_short_name(self) -> dict[str, str]:
        tested = [host for test in self.fabric_tests for host in FabricDetails.of(test).hosts]
        return {short_name(host): host for host in (*tested, *self.by_host)}

    @cached_property
    def ages(self) -> Ages:
        return Ages.of(self.runs, self.info.started, self.params.max_age)

    @cached_property
    def all_timelines(self) -> list[list[Trial]]:
        return timelines.all_timelines(self.runs)

    @cached_property
    def timelines(self) -> list[list[Trial]]:
        """Those that go on."""
        return timelines.ongoing(self.all_timelines, self.by_host)

    @cached_property
    def current(self) -> list[Trial]:
        """The newest run of each timeline."""
        return [line[-1] for line in self.timelines]

    @cached_property
    @gc_paused()
    def fleet(self) -> Fleet:
        return Fleet(self.current, self.by_host)

    @cached_property
    def trends(self) -> list[series.Trend]:
        return series.trends(self.timelines)

    @cached_property
    def vote(self) -> votes.Vote:
        return votes.count_votes(self.trials)

    @cached_property
    def shortfalls(self) -> list[Shortfall]:
        return shortfalls(self.by_host)


_last: list[Survey] = []


def survey_of(params: History, info: RunInfo, trials: Sequence[Trial]) -> Survey:
    """Return the last survey again if it was of these very records. One can take seconds."""
    if not _last or _last[0].trials is not trials or _last[0].info is not info:
        _last[:] = [Survey(params, info, trials)]
    return _last[0]
