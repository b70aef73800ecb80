"""Which runs follow one another in time, and which of those timelines still go on."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from gpukit.records import Trial
from gpukit.studies.history import rules
from gpukit.studies.history.ages import oldest_first
from gpukit.studies.history.details import Digest, FabricDetails
from gpukit.studies.history.series import by_host, group_alike, host_of, is_fabric


def all_timelines(trials: Sequence[Trial]) -> list[list[Trial]]:
    """Split alike runs by GPU model and node, and a node check's by the GPUs that it was given.

    A job that runs once a day, wherever the scheduler puts it, is one timeline over all hosts.
    """
    lines = []
    for alike in group_alike([trial for trial in trials if not trial.failure]):
        digests = {run.id: Digest.of(run) for run in alike}
        for runs in _split(alike, [digest.model for digest in digests.values()]):
            is_daily = len({run.started.date() for run in runs}) == len(runs) >= rules.MIN_RUNS
            if is_fabric(runs[0]):
                lines += _split(runs, _networks(runs))
            elif is_daily and digests[runs[0].id].notebook != "node_check":
                lines.append(runs)
            else:
                lines += _split(runs, [(host_of(r), _gpus_given(digests[r.id])) for r in runs])
    return lines


def _split(runs: Sequence[Trial], keys: Sequence[Hashable]) -> list[list[Trial]]:
    groups: dict[Hashable, list[Trial]] = defaultdict(list)
    for run, key in zip(runs, keys, strict=True):
        groups[key].append(run)
    return list(groups.values())


def _gpus_given(digest: Digest) -> tuple[str, ...]:
    """Return what is the same for checks of the same GPUs. It is empty for a whole node's."""
    return digest.seen_cards if digest.bus_is_hidden else digest.unseen_cards


def _networks(tests: Sequence[Trial]) -> list[int]:
    """Number fabric tests, giving those that mostly have the same nodes the same number."""
    last_nodes: list[set[str]] = []
    numbers = []
    for test in tests:
        nodes = set(FabricDetails.of(test).hosts)
        alike = (number for number, last in enumerate(last_nodes) if _mostly_same(nodes, last))
        number = next(alike, len(last_nodes))
        last_nodes[number : number + 1] = [nodes]
        numbers.append(number)
    return numbers


def _mostly_same(first: set[str], second: set[str]) -> bool:
    return 2 * len(first & second) > max(len(first), len(second))


def ongoing(lines: Sequence[list[Trial]], hosts: dict[str, list[Trial]]) -> list[list[Trial]]:
    """Keep the timelines that no later run of the same name, on the same GPUs, has left."""
    fabric_tests = oldest_first(line[-1] for line in lines if is_fabric(line[-1]))

    def goes_on(last: Trial) -> bool:
        for later in reversed(fabric_tests if is_fabric(last) else hosts[host_of(last)]):
            if later is last:
                break
            if later.case == last.case and _takes_the_place_of(later, last):
                return False
        return True

    return [line for line in lines if goes_on(line[-1])]


def _takes_the_place_of(later: Trial, earlier: Trial) -> bool:
    if is_fabric(earlier):
        return _mostly_same(*(set(FabricDetails.of(run).hosts) for run in (later, earlier)))
    return not Digest.of(later).missed_gpus_of(Digest.of(earlier))


def timelines(trials: Sequence[Trial]) -> list[list[Trial]]:
    """Return the timelines that go on."""
    return ongoing(all_timelines(trials), by_host(trials))


def current(trials: Sequence[Trial]) -> list[Trial]:
    """Return the newest run of each timeline."""
    return [line[-1] for line in timelines(trials)]
