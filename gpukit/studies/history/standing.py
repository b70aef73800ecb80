"""The values that a fleet is judged on: the newest of each figure for each GPU or node.

A GPU's value stands until that GPU is measured again, replaced or taken out. So a slow one is not
forgotten when a later check measures nothing, or its peers are given other parameters.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gpukit.parse.common import card_of
from gpukit.records import Trial
from gpukit.studies.history import series
from gpukit.studies.history.cards import taken_out
from gpukit.studies.history.details import WHOLE_NODE, Card, Digest, GpuDetails
from gpukit.studies.history.series import Value, host_of


class Slot(NamedTuple):
    """Where a GPU is. Its label may differ from job to job."""

    host: str
    address: str


class Values(NamedTuple):
    """The values of one figure that may be compared."""

    standing: list[Value]
    earlier: list[Value]
    """The GPUs' other values, the oldest first."""


class Standing:
    def __init__(self, current: Sequence[Trial], by_host: Mapping[str, Sequence[Trial]]) -> None:
        """Take the newest run of each timeline, and all the runs of each node, oldest first."""
        self._current = {run.id: run for run in current if not series.is_fabric(run)}
        self._checks: dict[str, Trial] = {}
        self._checked_again: set[str] = set()
        """The nodes with several checks."""
        self._cards: dict[str, dict[str, Card]] = {}
        self._gone: set[tuple[str, str]] = set()
        """The run and the label of each GPU that its node no longer has."""
        for host, runs in by_host.items():
            checks = [run for run in runs if run.details["notebook"] == "node_check"]
            self._checks |= {run.id: run for run in checks}
            if len(checks) > 1:
                self._checked_again.add(host)
                self._note_cards_that_are_gone(checks)

    def figures(self) -> list[Values]:
        groups = series.peers(list((self._checks | self._current).values()))
        return [values for values in map(self._sort_out, groups) if values.standing]

    def slot_of(self, value: Value) -> Slot:
        card = self._cards_of(value.run).get(value.device)
        return Slot(host_of(value.run), card.address if card else value.device)

    def _cards_of(self, run: Trial) -> dict[str, Card]:
        if run.id not in self._cards:
            self._cards[run.id] = GpuDetails.of(run).cards
        return self._cards[run.id]

    def _note_cards_that_are_gone(self, checks: Sequence[Trial]) -> None:
        in_slots = {c.address: c.id for run in checks for c in self._cards_of(run).values()}
        newest = Digest.of(checks[-1])
        for run in checks:
            empty = taken_out(Digest.of(run), newest)
            for label, card in self._cards_of(run).items():
                if in_slots[card.address] != card.id or card_of(card.address) in empty:
                    self._gone.add((run.id, label))

    def _sort_out(self, values: Sequence[Value]) -> Values:
        """Tell which of one figure's values, oldest first, still stand."""
        standing, of_gpus = [], []
        for packed in values:
            if packed.device != WHOLE_NODE and host_of(packed.run) in self._checked_again:
                of_gpus += [v for v in packed.unpacked() if (v.run.id, v.device) not in self._gone]
            elif packed.run.id in self._current or packed.device != WHOLE_NODE:
                standing.append(packed)
        # A value that another process may have lowered takes the place of no undisturbed one.
        in_order = sorted(of_gpus, key=lambda value: not value.was_disturbed)
        newest = {self.slot_of(value): value for value in in_order}
        earlier = [value for value in of_gpus if newest[self.slot_of(value)] is not value]
        return Values(standing + [value.alone() for value in newest.values()], earlier)
