"""Which runs were made on one machine, and what to call it.

No one sign settles that. Cloned images share a name and a machine id, a pod has a new name each
night, a job may see only some GPUs, and one machine may stand for several nodes.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import pairwise
from typing import Self

from gpukit.hostlists import short_name
from gpukit.studies.history.details import NameDetails
from gpukit.studies.history.sightings import Installation, Sighting, is_an_images_name

_TIME_TO_REPLACE_GPUS = timedelta(hours=1)
_TIME_BETWEEN_REPLACEMENTS = timedelta(days=7)


@dataclass
class _Node:
    """Runs that are taken to be of one machine."""

    sightings: dict[int, Sighting] = field(default_factory=dict)
    """By their place among all."""
    gpus: dict[str, str] = field(default_factory=dict)
    machine_ids: set[str] = field(default_factory=set)
    domains: set[str] = field(default_factory=set)
    hosts: set[str] = field(default_factory=set)
    names_in_batches: dict[str, str] = field(default_factory=dict)
    has_moved_card: bool = False
    """Its first run had a GPU that another machine had before."""
    oldest: Sighting = field(init=False)
    newest: Sighting = field(init=False)

    @classmethod
    def of(cls, index: int, seen: Sighting) -> Self:
        node = cls({index: seen}, dict(seen.gpus), hosts={seen.host})
        node.oldest = node.newest = seen
        if seen.machine_id:
            node.machine_ids.add(seen.machine_id)
        if domain := seen.name.removeprefix(short_name(seen.name)):
            node.domains.add(domain)
        if seen.batch:
            node.names_in_batches[seen.batch] = seen.name
        return node

    def absorb(self, other: "_Node") -> None:
        self.sightings |= other.sightings
        self.gpus |= other.gpus
        self.machine_ids |= other.machine_ids
        self.domains |= other.domains
        self.hosts |= other.hosts
        self.names_in_batches |= other.names_in_batches
        self.oldest = min(self.oldest, other.oldest, key=lambda seen: seen.started)
        self.newest = max(other.newest, self.newest, key=lambda seen: seen.finished)

    def is_named_apart_from(self, other: "_Node") -> bool:
        """Tell whether one batch had both, under different names."""
        own = self.names_in_batches
        return any(own.get(batch, name) != name for batch, name in other.names_in_batches.items())

    @property
    def name(self) -> str:
        """The newest name. The user's comes before the host's own, and a container's comes last."""
        newest_first = sorted(self.sightings.values(), key=lambda seen: seen.started, reverse=True)
        host = next((s.host for s in newest_first if not s.has_passing_name), self.newest.host)
        given = (seen.given_name for seen in newest_first if seen.host == host)
        return next(filter(None, given), host)

    @property
    def is_a_container(self) -> bool:
        return all(seen.has_passing_name for seen in self.sightings.values())


def name_nodes(sightings: Sequence[Sighting]) -> list[tuple[str, NameDetails]]:
    """Return the name of each run's node. Machines that share one become `NAME#1`, `NAME#2`…"""
    nodes, with_new_gpus = [], set()
    for name, runs in _runs_by_name(sightings).items():
        first, *others = _tell_apart(runs)
        if others and _are_replacements(name, [first, *others]):
            for other in others:
                with_new_gpus.add(min(other.sightings, key=lambda i: sightings[i].started))
                first.absorb(other)
            others = []
        nodes += [first, *others]
    namesakes: dict[str, list[_Node]] = defaultdict(list)
    for node in _follow_renames(nodes):
        namesakes[node.name].append(node)
    named = {}
    for name, alike in namesakes.items():
        shared = len(alike) > 1
        for number, node in enumerate(alike, start=1):
            for index, seen in node.sightings.items():
                details = NameDetails(
                    given_name=seen.given_name,
                    shares_name=shared,
                    has_new_gpus=index in with_new_gpus,
                )
                named[index] = f"{name}#{number}" if shared else name, details
    return [named[index] for index in range(len(sightings))]


def _runs_by_name(sightings: Sequence[Sighting]) -> dict[str, list[_Node]]:
    """Group the runs by name, the oldest first. A batch's name for some GPUs holds outside it."""
    oldest_first = sorted(enumerate(sightings), key=lambda pair: pair[1].started)
    aliases = {(s.host, gpu): s.name for _, s in oldest_first if s.given_name for gpu in s.gpus}
    first_homes: dict[str, Installation] = {}
    by_name = defaultdict(list)
    for index, seen in oldest_first:
        run = _Node.of(index, seen)
        if home := seen.installation:
            homes = [first_homes.setdefault(gpu, home) for gpu in seen.gpus]
            run.has_moved_card = any(map(home.is_another_than, homes))
        known_as = (aliases.get((seen.host, gpu)) for gpu in seen.gpus)
        name = seen.given_name or next(filter(None, known_as), seen.host)
        by_name[short_name(name)].append(run)
    return by_name


def _tell_apart(runs: Sequence[_Node]) -> list[_Node]:
    """Sort the runs of one name by machine, the oldest first."""
    nodes: list[_Node] = []
    for run in sorted(runs, key=lambda run: not run.gpus):  # those with most to go on come first
        possible = [
            node
            for node in nodes
            if not _differ(node.domains, run.domains) and not node.is_named_apart_from(run)
        ]
        if node := _with_most_gpus_of(run, possible) or _only_match(run, possible):
            node.absorb(run)
        else:
            nodes.append(run)
    return sorted(nodes, key=lambda node: node.oldest.started)


def _differ(first: set[str], second: set[str]) -> bool:
    return bool(first and second) and first.isdisjoint(second)


def _with_most_gpus_of(run: _Node, nodes: Iterable[_Node]) -> _Node | None:
    sharing = [node for node in nodes if not node.gpus.keys().isdisjoint(run.gpus)]
    return max(sharing, key=lambda node: len(node.gpus.keys() & run.gpus), default=None)


def _only_match(run: _Node, nodes: Iterable[_Node]) -> _Node | None:
    """Find the one node of a run's name that nothing tells from it, though they share no GPU."""
    matches = [
        node
        for node in nodes
        if (_are_named_by_the_user(run, node) or not _differ(node.machine_ids, run.machine_ids))
        and (not run.gpus or _explains_other_gpus(run, node))
    ]
    if len(matches) > 1:
        matches = [node for node in matches if node.machine_ids & run.machine_ids] or matches
    if len(matches) > 1:
        matches = [node for node in matches if not node.gpus]
    return matches[0] if matches else None


def _are_named_by_the_user(*nodes: _Node) -> bool:
    return all(node.names_in_batches for node in nodes)


def _explains_other_gpus(run: _Node, node: _Node) -> bool:
    """Tell whether a run had a card that was changed, or was a job with a node's other GPUs."""
    this, that = run.newest, node.newest
    has_same_id = not run.machine_ids.isdisjoint(node.machine_ids)
    if has_same_id and (run.has_moved_card or this.is_known_to_a_scheduler):
        return True
    if not this.confinement and not that.confinement:
        return False
    if this.bus and that.bus and this.bus != that.bus:
        return False
    return set(run.gpus.values()).isdisjoint(node.gpus.values())


def _are_replacements(name: str, nodes: Sequence[_Node]) -> bool:
    """Tell whether machines of one name each took the place of the last, and are so one node."""
    pairs = list(pairwise(nodes))
    if any(_differ(old.domains, new.domains) or old.is_named_apart_from(new) for old, new in pairs):
        return False
    shortest_gap = min(new.oldest.started - old.newest.finished for old, new in pairs)
    if all(node.names_in_batches or node.newest.is_known_to_a_scheduler for node in nodes):
        return shortest_gap > timedelta(0)  # the user or a scheduler knows it by this name
    if is_an_images_name(name) or shortest_gap < _TIME_TO_REPLACE_GPUS:
        return False
    if any(_differ(old.machine_ids, new.machine_ids) for old, new in pairs):
        return False
    lives = [new.oldest.started - old.oldest.started for old, new in pairs[1:]]
    return all(life >= _TIME_BETWEEN_REPLACEMENTS for life in lives)


def _follow_renames(nodes: Sequence[_Node]) -> list[_Node]:
    """Join the nodes of different names that had the same GPUs. Return them, the oldest first."""
    joined: dict[int, _Node] = {}
    last_holder: dict[str, int] = {}
    for place, node in enumerate(sorted(nodes, key=lambda node: node.oldest.started)):
        holders = Counter(last_holder[gpu] for gpu in node.gpus if gpu in last_holder)
        whole = node
        for holder, _ in holders.most_common():  # containers may each have had some of its GPUs
            if _is_renamed(joined[holder], node) and not whole.is_named_apart_from(joined[holder]):
                joined[holder].absorb(whole)
                whole = joined.pop(holder)
        joined[place] = whole
        last_holder |= dict.fromkeys(whole.gpus, place)
    return sorted(joined.values(), key=lambda node: node.oldest.started)


def _is_renamed(old: _Node, new: _Node) -> bool:
    """Tell a new name from a moved card, and from a second node on the same machine."""
    kept = new.gpus.keys() & old.gpus
    slots = set(old.gpus.values())
    changed = [gpu for gpu, address in new.gpus.items() if gpu not in kept and address in slots]
    is_mostly_same = len(kept) > len(changed)
    if not old.hosts.isdisjoint(new.hosts):  # one name is the user's for the other
        return is_mostly_same
    if old.newest.finished >= new.oldest.started:  # only a container runs beside its host
        return is_mostly_same and old.is_a_container != new.is_a_container
    if old.is_a_container or new.is_a_container:
        return len(kept) >= len(changed)
    has_moved = old.newest.installation and _differ(old.machine_ids, new.machine_ids)
    return is_mostly_same and not has_moved
