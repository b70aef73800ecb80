"""Fingerprints compared across nodes and nights. Only those of one kind are ever compared."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from gpukit.records import Finding, Trial
from gpukit.studies.history.details import FingerprintDetails, GpuFingerprint
from gpukit.studies.history.hostlist import hostlist
from gpukit.studies.history.series import host_of
from gpukit.studies.node_check.causes import REPLACE_IT
from gpukit.studies.node_check.fingerprints import name_kernels, usual_checksum
from gpukit.text import count, shorten

Card = tuple[str, str]  # its host, and its id


class Reading(NamedTuple):
    """One GPU's fingerprint in one run."""

    run: Trial
    fingerprint: GpuFingerprint

    @property
    def card(self) -> Card:
        return host_of(self.run), self.fingerprint.gpu

    @property
    def place(self) -> tuple[str, str]:
        return host_of(self.run), self.fingerprint.address


@dataclass
class _Loss:
    """A card's newest reading that was outvoted."""

    reading: Reading
    against: str
    kernels: list[str] = field(default_factory=list)


class Vote(NamedTuple):
    findings: list[Finding]
    faulty_hosts: list[str]


def count_votes(trials: Sequence[Trial]) -> Vote:
    """Find the GPUs that gave other bits than their peers, or than they do on other nights."""
    readings = [
        Reading(run, fingerprint)
        for run in sorted(trials, key=lambda run: run.started)
        for fingerprint in FingerprintDetails.of(run).fingerprints
    ]
    newest = {reading.place: reading for reading in readings}
    kinds: dict[str, list[Reading]] = defaultdict(list)
    for reading in readings:
        kinds[reading.fingerprint.kind].append(reading)
    vote, installed = Vote([], []), {reading.card: reading.run for reading in newest.values()}
    for alike in kinds.values():
        losses, undecided = _vote_on(alike)
        for card, loss in losses.items():
            if card in installed:  # or it has been replaced
                is_newest = loss.reading.run is installed[card]
                vote.findings.append(_outvoted(loss, is_newest))
                vote.faulty_hosts.extend([card[0]] if is_newest else [])
        if undecided and any(reading.run is installed.get(reading.card) for reading in alike):
            vote.findings.append(_split(alike, undecided))
    if readings and not vote.findings:
        vote.findings.append(_nothing_differs(list(kinds.values())))
    return vote


def _vote_on(alike: Sequence[Reading]) -> tuple[dict[Card, _Loss], list[str]]:
    """Return the cards that are outvoted, and the kernels in which a vote settles nothing."""
    losses: dict[Card, _Loss] = {}
    undecided = []
    for kernel in dict.fromkeys(name for each in alike for name in each.fingerprint.checksums):
        voters = [each for each in alike if kernel in each.fingerprint.checksums]
        if len({each.fingerprint.checksums[kernel] for each in voters}) == 1:
            continue
        outvoted = list(_outvoted_in(kernel, voters))
        for reading, against in outvoted:
            known = losses.get(reading.card)
            if not known or known.reading.run.started < reading.run.started:
                known = losses[reading.card] = _Loss(reading, against)
            if known.reading.run is reading.run and kernel not in known.kernels:
                known.kernels.append(kernel)
        lost = {reading.fingerprint.checksums[kernel] for reading, _ in outvoted}
        if len({each.fingerprint.checksums[kernel] for each in voters} - lost) > 1:
            undecided.append(kernel)
    return losses, undecided


def _outvoted_in(kernel: str, voters: Sequence[Reading]) -> Iterator[tuple[Reading, str]]:
    """Yield each reading that is outvoted in a kernel, and by what.

    A checksum that two cards share is never blamed: two faults do not give the same bits, so it
    is their software that differs, in some way that was not recorded.
    """
    nights: dict[Card, Counter[str]] = defaultdict(Counter)
    for reading in voters:
        nights[reading.card][reading.fingerprint.checksums[kernel]] += 1
    cards = Counter(checksum for own in nights.values() for checksum in own)
    shared = [checksum for checksum, number in cards.items() if number > 1]
    for reading in voters:
        checksum, own = reading.fingerprint.checksums[kernel], nights[reading.card]
        if checksum in shared:
            continue
        if len(shared) == 1 and 2 * cards[shared[0]] >= len(nights):
            others = cards[shared[0]] - (shared[0] in own)
            yield reading, f"{count(others, 'other GPU')} of the same model and software"
        elif (usual := usual_checksum(own)) and usual != checksum:
            yield reading, f"{own[usual]} of its own runs with the same software"


def _outvoted(loss: _Loss, is_newest: bool) -> Finding:
    run, label = loss.reading.run, loss.reading.fingerprint.label
    message = (
        f"{host_of(run)} {label} was outvoted on {run.started:%Y-%m-%d} by {loss.against}, in "
        f"{name_kernels(loss.kernels)}."
    )
    finding = partial(Finding, check="fingerprints", fault="hardware")
    if is_newest:
        return finding(status="fail", message=message, advice=REPLACE_IT)
    message += " Its newest run does not show that."
    advice = "Such faults come and go: give it a long burn-in before you trust it."
    return finding(status="warn", message=message, advice=advice)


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
