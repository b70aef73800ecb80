"""Which pairs to test next. No node is in two pairs of a round, so all of them run at once."""

import itertools
from collections.abc import Callable, Collection, Iterator, Sequence

from gpukit.studies.fabric.diagnosis import Diagnosis

Round = list[tuple[str, str]]

_FEW_NODES = 6  # up to here, one round has too few pairs to judge by each other
_PARTNERS_OF_A_SUSPECT = 3  # so that two unlucky readings cannot condemn a good node
_SPARE_PARTNERS = 2  # in place of those whose test was cut short
_FOLLOW_UPS = 3  # rounds for repeating links, and for looking for the healthy rate


def rounds(
    hosts: Sequence[str], all_pairs: bool, so_far: Callable[[], tuple[Sequence[str], Diagnosis]]
) -> Iterator[Round]:
    """Yield every round. `so_far` gives the nodes that still answer, and the results up to now."""
    for pairs in screening(hosts, all_pairs):
        answering = set(so_far()[0])
        yield [pair for pair in pairs if answering.issuperset(pair)]
    for done in itertools.count():
        if not (pairs := _follow_up(*so_far(), done)):
            return
        yield pairs


def screening(hosts: Sequence[str], all_pairs: bool) -> Iterator[Round]:
    """Yield the rounds that come first: each node with its neighbour, or with every other."""
    if not all_pairs and len(hosts) > _FEW_NODES:
        yield list(zip(hosts[::2], hosts[1::2], strict=False))
        return
    # As in a tournament: one seat stays, the others move on, and an empty seat is a rest.
    seats = list(range(len(hosts) + len(hosts) % 2))
    for _ in range(len(seats) - 1):
        facing = (sorted((seats[n], seats[-1 - n])) for n in range(len(seats) // 2))
        yield [(hosts[first], hosts[second]) for first, second in facing if second < len(hosts)]
        seats.insert(1, seats.pop())


def _follow_up(hosts: Sequence[str], diagnosis: Diagnosis, done: int) -> Round:
    """Plan the round after so many follow-ups are `done`. An empty one ends the search."""
    pairing = _Pairing(hosts, diagnosis)
    good = diagnosis.good.intersection(hosts)
    undecided = [host for host in hosts if _is_undecided(host, diagnosis)]
    pairing.match(undecided, good)
    if not good and done < _FOLLOW_UPS:
        pairing.match(hosts, hosts)

    # Nodes that fail with every good one may only be in another rack, and pass with each other.
    bad = set(filter(diagnosis.is_bad, hosts)).difference(undecided)
    cleared = {host for host in good if _was_condemned(host, diagnosis)}
    untried = [h for h in hosts if h in bad and not diagnosis.partners_of(h) & (cleared or bad)]
    pairing.match(untried, cleared or untried)

    # If nearly every pair has one slow node, the few fast pairs show the healthy rate.
    if diagnosis.faster and done < _FOLLOW_UPS:
        others = [h for h in hosts if not diagnosis.partners_of(h) & diagnosis.faster]
        pairing.match([host for host in hosts if host in diagnosis.faster], others)

    # A repeat tells a bad link from an unlucky reading.
    if pairing.pairs or cleared or done < _FOLLOW_UPS:
        for link, tests in diagnosis.doubtful_links.items():
            if len(tests) == 1 and link <= pairing.free:
                pairing.add(*link)
    return pairing.pairs


class _Pairing:
    """The pairs of one round, as they are chosen."""

    def __init__(self, hosts: Sequence[str], diagnosis: Diagnosis) -> None:
        self.pairs: Round = []
        self.free = set(hosts)
        self._places = {host: place for place, host in enumerate(hosts)}
        self._diagnosis = diagnosis

    def match(self, hosts: Sequence[str], partners: Collection[str]) -> None:
        """Give each host a partner that is new to it. The least tested choose first."""
        places = self._places
        for host in sorted(hosts, key=lambda each: len(self._diagnosis.tests_of(each))):
            new = self.free.intersection(partners) - self._diagnosis.partners_of(host) - {host}
            if new and host in self.free:
                # A neighbour in the list is likely to be on the same switch.
                self.add(host, min(new, key=lambda h: (abs(places[h] - places[host]), places[h])))

    def add(self, *hosts: str) -> None:
        first, second = sorted(hosts, key=self._places.__getitem__)
        self.pairs.append((first, second))
        self.free -= {first, second}


def for_last_all_reduce(hosts: Sequence[str], diagnosis: Diagnosis) -> list[str]:
    """List the good nodes, less one end of each bad link, which would spoil the figure."""
    chosen = diagnosis.good.intersection(hosts)
    for link, tests in diagnosis.bad_links.items():
        if link <= chosen:
            ends = tests[0].hosts[::-1]
            chosen.remove(
                max(ends, key=lambda end: sum(end in each for each in diagnosis.bad_links))
            )
    return [host for host in hosts if host in chosen]


def _is_undecided(host: str, diagnosis: Diagnosis) -> bool:
    if host in diagnosis.good:
        return False
    if not diagnosis.is_bad(host):
        return True
    has_spares = len(diagnosis.partners_of(host)) < _PARTNERS_OF_A_SUSPECT + _SPARE_PARTNERS
    return has_spares and len(diagnosis.fair_partners_of(host)) < _PARTNERS_OF_A_SUSPECT


def _was_condemned(host: str, diagnosis: Diagnosis) -> bool:
    """Tell whether a node passed with none of the partners that a suspect is given."""
    return not any(map(diagnosis.passed, diagnosis.tests_of(host)[:_PARTNERS_OF_A_SUSPECT]))
