"""Fingerprints compared across nodes and nights. Only those of one kind are ever compared."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from gpukit.hostlists import brief_hostlist, hostlist
from gpukit.records import Finding, Trial
from gpukit.studies.history.cards import Reading, cards_in_use, readings_of
from gpukit.studies.history.series import host_of
from gpukit.studies.node_check.causes import REPLACE_IT
from gpukit.studies.node_check.fingerprints import (
    OTHER_BUILD,
    name_kernels,
    unsteady_kernels,
    usual_checksum,
)
from gpukit.text import count, shorten


@dataclass
class _Loss:
    """A card's newest reading that was outvoted."""

    reading: Reading
    against: str
    kernels: list[str] = field(default_factory=list)


class Vote(NamedTuple):
    findings: list[Finding]
    faulty: list[tuple[str, Trial]]
    """The node that each faulty card is in, with the run that last showed its fault."""
    excused_runs: set[str]


def count_votes(trials: Sequence[Trial]) -> Vote:
    """Find the GPUs that gave other bits than their peers, or than they do on other nights."""
    readings = readings_of(trials)
    in_use = cards_in_use(readings, trials)
    kinds: dict[str, list[Reading]] = defaultdict(list)
    for reading in readings:
        kinds[reading.fingerprint.kind].append(reading)
    unsteady = {kind: _unsteady(alike) for kind, alike in kinds.items()}
    vote = Vote([], [], _excused_runs(readings, unsteady))
    for kind, alike in kinds.items():
        losses, undecided = _vote_on(alike, unsteady[kind])
        for card, loss in losses.items():
            if card in in_use:
                cleared = _is_cleared(loss, readings)
                vote.findings.append(_outvoted(loss, in_use[card], cleared))
                if not cleared:
                    vote.faulty.append((host_of(in_use[card].run), loss.reading.run))
        current = [reading for reading in alike if reading is in_use.get(reading.card)]
        for reading, kernels in _odd_ones(current, unsteady[kind]):
            vote.findings.append(_does_not_repeat(reading, kernels))
            vote.faulty.append((host_of(reading.run), reading.run))
        if undecided and current:
            vote.findings.append(_split(alike, undecided))
        if unsteady[kind] and current:
            vote.findings.append(_blame_software(alike, unsteady[kind]))
    if readings and not vote.findings:
        vote.findings.append(_nothing_differs(list(kinds.values())))
    return vote


def _unsteady(alike: Sequence[Reading]) -> set[str]:
    """Find the kernels that most cards fail to repeat, in half or more of their runs of a name."""
    runs: dict[tuple[str, str | None], list[Reading]] = defaultdict(list)
    for reading in alike:
        runs[reading.card, reading.run.case].append(reading)
    by_card: dict[str, set[str]] = defaultdict(set)
    for (card, _), own in runs.items():
        failures = Counter(kernel for each in own for kernel in each.fingerprint.unrepeated)
        by_card[card] |= {kernel for kernel, times in failures.items() if 2 * times >= len(own)}
    return unsteady_kernels(by_card.values())


def _odd_ones(
    current: Sequence[Reading], unsteady: set[str]
) -> Iterator[tuple[Reading, list[str]]]:
    """Yield each reading with the kernels that it did not repeat, though most cards did."""
    failures = Counter(kernel for each in current for kernel in each.fingerprint.unrepeated)
    rare = {kernel for kernel, cards in failures.items() if 2 * cards < len(current)} - unsteady
    for reading in current:
        if odd := [kernel for kernel in reading.fingerprint.unrepeated if kernel in rare]:
            yield reading, odd


def _excused_runs(readings: Sequence[Reading], unsteady: Mapping[str, set[str]]) -> set[str]:
    """Return the ids of the runs in which only kernels that are unsteady failed to repeat."""
    failed = [(run.id, each) for run, each in readings if each.unrepeated]
    blamed = {run for run, each in failed if not unsteady[each.kind].issuperset(each.unrepeated)}
    return {run for run, _ in failed} - blamed


def _vote_on(
    alike: Sequence[Reading], unsteady: Collection[str]
) -> tuple[dict[str, _Loss], list[str]]:
    """Return the cards that are outvoted, and the kernels in which a vote settles nothing."""
    losses: dict[str, _Loss] = {}
    undecided = []
    for kernel in dict.fromkeys(name for each in alike for name in each.fingerprint.checksums):
        voters = [each for each in alike if kernel in each.fingerprint.checksums]
        checksums = {each.fingerprint.checksums[kernel] for each in voters}
        if len(checksums) == 1 or kernel in unsteady:
            continue
        for reading, against in _outvoted_in(kernel, voters):
            known = losses.get(reading.card)
            if not known or known.reading.run.started < reading.run.started:
                known = losses[reading.card] = _Loss(reading, against)
            if known.reading.run is reading.run and kernel not in known.kernels:
                known.kernels.append(kernel)
            checksums.discard(reading.fingerprint.checksums[kernel])
        if len(checksums) > 1:
            undecided.append(kernel)
    return losses, undecided


def _outvoted_in(kernel: str, voters: Sequence[Reading]) -> Iterator[tuple[Reading, str]]:
    """Yield each reading that is outvoted in a kernel, and by what. A shared checksum never is."""
    nights: dict[str, Counter[str]] = defaultdict(Counter)
    first_repeated: dict[str, str] = {}  # a fault that stays would in time outnumber it
    for reading in voters:
        checksum = reading.fingerprint.checksums[kernel]
        if checksum in nights[reading.card]:
            first_repeated.setdefault(reading.card, checksum)
        nights[reading.card][checksum] += 1
    cards = Counter(checksum for own in nights.values() for checksum in own)
    usual = usual_checksum(cards, len(nights))
    for reading in voters:
        checksum, own = reading.fingerprint.checksums[kernel], nights[reading.card]
        if cards[checksum] > 1:
            continue
        if usual:
            others = cards[usual] - 1 if usual in own else cards[usual]
            yield reading, f"{count(others, 'other GPU')} of the same model and software"
        elif (its_usual := first_repeated.get(reading.card, checksum)) != checksum:
            yield reading, f"{own[its_usual]} of its own runs with the same software"


def _is_cleared(loss: _Loss, readings: Sequence[Reading]) -> bool:
    """Tell whether a later run has shown the card to be right where it was outvoted.

    Under other software, only another card with the same checksums can show that.
    """
    lost = loss.reading
    for later in readings:
        if later.card != lost.card or later.run.started <= lost.run.started:
            continue
        kind, checksums = later.fingerprint.kind, later.checksums_of(loss.kernels)
        if None in checksums:
            continue
        if kind == lost.fingerprint.kind:
            return True
        peers = (each for each in readings if each.fingerprint.kind == kind)
        if any(p.card != lost.card and p.checksums_of(loss.kernels) == checksums for p in peers):
            return True
    return False


def _outvoted(loss: _Loss, newest: Reading, cleared: bool) -> Finding:
    message = (
        f"{newest.where} was outvoted on {loss.reading.run.started:%Y-%m-%d} by {loss.against}, "
        f"in {name_kernels(loss.kernels)}."
    )
    if loss.reading.where != newest.where:
        message += f" It was then {loss.reading.where}."
    finding = partial(Finding, check="fingerprints", fault="hardware")
    if cleared:
        advice = "Such faults come and go: give it a long burn-in before you trust it."
        return finding(status="warn", message=f"{message} A later run was right.", advice=advice)
    if loss.reading is newest:
        return finding(status="fail", message=message, advice=REPLACE_IT)
    advice = "Check it with the software of that day, or check a second such GPU with today's."
    return finding(status="fail", message=f"{message} No later run clears it.", advice=advice)


def _does_not_repeat(reading: Reading, kernels: Sequence[str]) -> Finding:
    message = (
        f"{reading.where} does not repeat its results in {name_kernels(kernels)}, though most GPUs "
        "of the same model and software do."
    )
    return Finding(
        check="fingerprints", status="fail", message=message, advice=REPLACE_IT, fault="hardware"
    )


def _blame_software(alike: Sequence[Reading], kernels: set[str]) -> Finding:
    runs = [each.run for each in alike if kernels.intersection(each.fingerprint.unrepeated)]
    message = (
        f"The results of {name_kernels(sorted(kernels))} do not repeat on most GPUs of one model, "
        f"so the software is the likely cause: {brief_hostlist(map(host_of, runs))}."
    )
    return Finding(
        check="fingerprints", status="warn", message=message, advice=OTHER_BUILD, fault="software"
    )


def _split(alike: Sequence[Reading], kernels: Sequence[str]) -> Finding:
    groups: dict[str, set[str]] = defaultdict(set)
    for reading in alike:
        if checksum := reading.fingerprint.checksums.get(kernels[0]):
            groups[checksum].add(host_of(reading.run))
    hosts = shorten(" against ".join(hostlist(group) for group in groups.values()), 300)
    message = (
        f"GPUs of one model differ in {name_kernels(kernels)}, and no vote settles it: {hosts}."
    )
    advice = (
        "Check them again, with a third GPU if there are only two. Where several agree on each "
        "side, look for a difference in their software."
    )
    return Finding(check="fingerprints", status="warn", message=message, advice=advice)


def _nothing_differs(kinds: Sequence[Sequence[Reading]]) -> Finding:
    compared = [reading for alike in kinds if len(alike) > 1 for reading in alike]
    if not compared:
        message = "No two fingerprints are of the same model of GPU under the same software."
        return Finding(check="fingerprints", status="skip", message=message)
    gpus = count(len({reading.card for reading in compared}), "GPU")
    message = f"No GPU in use is outvoted, in {len(compared):,} fingerprints of {gpus}."
    return Finding(check="fingerprints", status="pass", message=message)
