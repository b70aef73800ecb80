"""Telling bad nodes and bad links from good ones, by the results of pairs.

A pair that passes shows that both of its nodes work. One that does not pass shows only that one
of them, or the path between them, is at fault.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

Pair = frozenset[str]
_MIN_GOOD_PARTNERS = 2  # with only one, the link to it could be at fault


class PairTest(NamedTuple):
    hosts: tuple[str, str]
    gb_s: float | None
    """None after a hang, a crash or wrong data."""
    id: str = ""
    """Of its trial."""
    has_wrong_data: bool = False
    over_network: bool = True
    """False if the data took NVLink, or ran faster than the adapters can."""
    was_cut_short: bool = False
    """A job was killed, or gpukit lost its connection to one. That says nothing of the network."""

    def partner_of(self, host: str) -> str:
        return self.hosts[1] if host == self.hosts[0] else self.hosts[0]


@dataclass(frozen=True)
class Diagnosis:
    tests: Sequence[PairTest]
    margin: float

    @cached_property
    def healthy_gb_s(self) -> float | None:
        """The upper quartile of the nodes' best rates. It holds until most nodes are slow."""
        best = self._best_gb_s
        return sorted(best.values())[len(best) * 3 // 4] if best else None

    def passed(self, test: PairTest) -> bool:
        return bool(test.gb_s and test.gb_s >= (1 - self.margin) * (self.healthy_gb_s or 0))

    def outruns_healthy(self, gb_s: float) -> bool:
        """Tell whether the healthy rate would be slow beside this one."""
        return (1 - self.margin) * gb_s > (self.healthy_gb_s or 0)

    @cached_property
    def good(self) -> set[str]:
        """The nodes that have passed with some partner, and do not corrupt data."""
        return self._have_passed - self.corrupting

    @cached_property
    def faster(self) -> set[str]:
        """The nodes whose best rate outruns the healthy one."""
        return {host for host, gb_s in self._best_gb_s.items() if self.outruns_healthy(gb_s)}

    @cached_property
    def corrupting(self) -> set[str]:
        """The nodes that had wrong data with several partners, which are not to blame for it."""
        partners = defaultdict(set)
        for first, second in (test.hosts for test in self.tests if test.has_wrong_data):
            partners[first].add(second)
            partners[second].add(first)
        found = set()
        for host, others in partners.items():
            blameless = others & self._have_passed
            if host in self._have_passed:
                blameless = {other for other in blameless if partners[other] == {host}}
            if len(blameless) >= _MIN_GOOD_PARTNERS:
                found.add(host)
        return found

    def tests_of(self, host: str) -> list[PairTest]:
        return self._by_host.get(host, [])

    def partners_of(self, host: str) -> set[str]:
        return {test.partner_of(host) for test in self.tests_of(host)}

    def fair_partners_of(self, host: str) -> set[str]:
        """Return the partners with which a node had a test that nothing cut short."""
        return {test.partner_of(host) for test in self.tests_of(host) if not test.was_cut_short}

    def is_proven_bad(self, host: str) -> bool:
        """Tell whether a bad node is so even without the tests that were cut short."""
        return len(self.fair_partners_of(host) & self.good) >= _MIN_GOOD_PARTNERS

    def is_bad(self, host: str) -> bool:
        """Tell whether a node corrupts data, or never passed beside several good partners."""
        if host in self.corrupting:
            return True
        good_partners = self.partners_of(host) & self.good
        return host not in self.good and len(good_partners) >= _MIN_GOOD_PARTNERS

    @cached_property
    def doubtful_links(self) -> dict[Pair, list[PairTest]]:
        """The tests of each pair of good nodes that has not always passed."""
        by_pair = defaultdict(list)
        for test in self.tests:
            if self.good.issuperset(test.hosts):
                by_pair[Pair(test.hosts)].append(test)
        return {pair: tests for pair, tests in by_pair.items() if not all(map(self.passed, tests))}

    @cached_property
    def bad_links(self) -> dict[Pair, list[PairTest]]:
        """Those of them that never passed, in two tests or more that nothing cut short."""
        return {
            pair: tests
            for pair, tests in self.doubtful_links.items()
            if sum(not test.was_cut_short for test in tests) > 1
            and not any(map(self.passed, tests))
        }

    @cached_property
    def _have_passed(self) -> set[str]:
        return {host for test in self.tests if self.passed(test) for host in test.hosts}

    @cached_property
    def _best_gb_s(self) -> dict[str, float]:
        """Each node's best rate, over the network if any pair's was."""
        timed = [test for test in self.tests if test.gb_s]
        best: dict[str, float] = {}
        for test in [test for test in timed if test.over_network] or timed:
            for host in test.hosts:
                best[host] = max(best.get(host, 0), test.gb_s or 0)
        return best

    @cached_property
    def _by_host(self) -> dict[str, list[PairTest]]:
        by_host = defaultdict(list)
        for test in self.tests:
            for host in test.hosts:
                by_host[host].append(test)
        return by_host
