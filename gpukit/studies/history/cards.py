"""Each GPU of a history followed from run to run, as it is moved, removed or replaced."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gpukit.parse.common import card_of
from gpukit.records import Trial
from gpukit.studies.history.ages import oldest_first
from gpukit.studies.history.details import Digest, FingerprintDetails, GpuFingerprint
from gpukit.studies.history.series import host_of


class Reading(NamedTuple):
    """One GPU's fingerprint in one run."""

    run: Trial
    fingerprint: GpuFingerprint

    @property
    def card(self) -> str:
        """What identifies the card. Only NVIDIA's UUID is known to be unique beyond one host."""
        gpu = self.fingerprint.gpu
        return gpu if gpu.startswith("GPU-") else f"{host_of(self.run)} {gpu}"

    @property
    def where(self) -> str:
        return f"{host_of(self.run)} {self.fingerprint.label}"

    def checksums_of(self, kernels: Iterable[str]) -> list[str | None]:
        return [self.fingerprint.checksums.get(kernel) for kernel in kernels]


def readings_of(trials: Sequence[Trial]) -> list[Reading]:
    """List every fingerprint, the oldest first."""
    return [
        Reading(run, fingerprint)
        for run in oldest_first(trials)
        for fingerprint in FingerprintDetails.of(run).fingerprints
    ]


def cards_in_use(readings: Sequence[Reading], trials: Sequence[Trial]) -> dict[str, Reading]:
    """Return the newest reading of each card that has not been replaced or taken out."""
    if not readings:
        return {}
    newest = {reading.card: reading for reading in readings}
    in_slot = {(host_of(each.run), each.fingerprint.address): each.card for each in readings}
    checks = [t for t in trials if not t.failure and Digest.of(t).notebook == "node_check"]
    last_check = {host_of(run): run for run in oldest_first(checks)}

    def is_in_use(reading: Reading) -> bool:
        host, address = host_of(reading.run), reading.fingerprint.address
        empty = taken_out(Digest.of(reading.run), Digest.of(last_check[host]))
        return in_slot[host, address] == reading.card and card_of(address) not in empty

    return {card: reading for card, reading in newest.items() if is_in_use(reading)}


def taken_out(earlier: Digest, later: Digest) -> set[str]:
    """Return the PCI addresses that had a GPU in one check, and had none in a later one."""
    if later.bus_is_hidden:
        return set()
    return set(earlier.seen_cards) - {*later.seen_cards, *later.unseen_cards}
