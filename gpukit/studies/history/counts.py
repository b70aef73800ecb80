"""Nodes that have fewer GPUs than they had, or than like nodes have."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from gpukit.records import Trial
from gpukit.studies.history.details import CountDetails
from gpukit.text import count


class Shortfall(NamedTuple):
    run: Trial
    """The newest that counted the node's GPUs."""
    found: int
    against: str
    """What shows that there should be more."""


class _Count(NamedTuple):
    run: Trial
    number: int
    details: CountDetails


def shortfalls(by_host: Mapping[str, Sequence[Trial]]) -> list[Shortfall]:
    """Find the nodes that lack a GPU. Each node's runs come oldest first."""
    found = []
    alike: dict[tuple[str, str], list[_Count]] = defaultdict(list)
    for runs in by_host.values():
        newest, most = _newest_and_most(runs)
        if newest and most and newest.number < most.number:
            against = f"it had {most.number} on {most.run.started:%Y-%m-%d}"
            found.append(Shortfall(newest.run, newest.number, against))
        elif newest and most:
            # A node's size stays agreed when a later run, such as a scan, expects nothing.
            details = most.details if most.details.count_was_expected else newest.details
            alike[details.gpu_model, details.cpus].append(newest._replace(details=details))
    for counts in alike.values():
        found += _short_of_peers(counts)
    return found


def _newest_and_most(runs: Sequence[Trial]) -> tuple[_Count | None, _Count | None]:
    """Return a node's newest whole count, and its highest since it was last rebuilt."""
    newest = most = None
    for run in runs:
        details = CountDetails.of(run)
        if details.gpu_count is None:
            continue
        now = _Count(run, details.gpu_count, details)
        if not most or now.number > most.number:
            newest, most = None, now
        elif not details.may_have_more and _is_rebuilt(details, most.details):
            most = now
        elif now.number == most.number:
            newest = None  # even a job that may have seen only some has seen them all
            most = most if most.details.count_was_expected else now
        if not details.may_have_more:
            newest = now
    return newest, most


def _is_rebuilt(now: CountDetails, before: CountDetails) -> bool:
    """Tell whether the user has agreed to a count, or the node is now another kind of machine."""
    if now.cpus != before.cpus and (now.gpu_count or 0).bit_count() == 1:
        return True  # a virtual machine was resized
    models = [set(each.gpu_model.split(", ")) for each in (now, before) if each.gpu_model]
    return now.count_was_expected or (len(models) == 2 and models[0].isdisjoint(models[1]))


def _short_of_peers(counts: Sequence[_Count]) -> Iterator[Shortfall]:
    """Compare nodes with the same GPUs and CPUs. Many are built with 1, 2, 4 or 8, and a few 6."""
    nodes = Counter(each.number for each in counts)
    for run, number, details in counts:
        if number.bit_count() <= 1 or details.count_was_expected:
            continue
        larger = [size for size in nodes if number < size < 2 * number]
        usual = max(larger, key=nodes.__getitem__, default=None)
        if usual and nodes[usual] >= nodes[number] * (1 if number % 2 else 3):
            others = f"{count(nodes[usual], 'node')} with the same GPUs and CPUs"
            yield Shortfall(run, number, f"there are {usual} in {others}")
