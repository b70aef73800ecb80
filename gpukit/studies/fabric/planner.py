"""Which pairs to test next. No node is in two pairs of a round, so all of them run at once."""

import itertools
from collections.abc import Callable, Iterator, Sequence

from gpukit.studies.fabric.diagnosis import Diagnosis

Round = list[tuple[str, str]]

_FEW_NODES = 6  # up to here, one round has too few pairs to judge by each other
_PARTNERS_OF_A_SUSPECT = 3  # so that two unlucky readings cannot condemn a good node
_FOLLOW_UPS = 3  # rounds for repeating links, and for looking for a first good pair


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
    """Plan the round after so many follow-ups are `done`. An empty one ends the search.

    Each suspect gets a good partner that is new to it. Then pairs of good nodes that did not pass
    are repeated, to tell a bad link from an unlucky reading.
    """
    places = {host: place for place, host in enumerate(hosts)}
    suspects = [host for host in hosts if _is_undecided(host, diagnosis)]
    free = diagnosis.good & places.keys()
    if not free and done < _FOLLOW_UPS:
        suspects = [host for host in hosts if host not in diagnosis.good]
        free = set(suspects)
    pairs: Round = []
    paired: set[str] = set()
    for suspect in sorted(suspects, key=lambda host: len(diagnosis.tests_of(host))):
        candidates = free - diagnosis.partners_of(suspect) - {suspect}
        if candidates and suspect not in paired:
            # A neighbour in the list is likely to be on the same switch.
            partner = min(candidates, key=lambda h: (abs(places[h] - places[suspect]), places[h]))
            pairs.append((suspect, partner))
            paired |= {suspect, partner}
            free -= {suspect, partner}
    if pairs or done < _FOLLOW_UPS:
        for link, tests in diagnosis.doubtful_links.items():
            if len(tests) == 1 and link <= free:
                pairs.append(tests[0].hosts)
                free -= link
    return [(a, b) if places[a] < places[b] else (b, a) for a, b in pairs]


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
    return not diagnosis.is_bad(host) or len(diagnosis.partners_of(host)) < _PARTNERS_OF_A_SUSPECT
