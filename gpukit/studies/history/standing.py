"""The values that a fleet is judged on: the newest of each figure for each GPU or node.

A GPU's value stands until that GPU is measured again, replaced or taken out. So a slow one is not
forgotten when a later check measures nothing, or its peers are given other parameters.
"""

from collections.abc import Mapping, Sequence

from gpukit.parse.common import card_of
from gpukit.records import Trial
from gpukit.studies.history import series
from gpukit.studies.history.cards import taken_out
from gpukit.studies.history.details import WHOLE_NODE, Digest, GpuDetails
from gpukit.studies.history.series import Value, host_of

Slot = tuple[str, str]
"""A node, and the PCI address of a GPU in it."""


class Standing:
    def __init__(self, current: Sequence[Trial], by_host: Mapping[str, Sequence[Trial]]) -> None:
        """Take the newest run of each timeline, and all the runs of each node, oldest first."""
        self._current = {run.id: run for run in current if not series.is_fabric(run)}
        self._checks = {
            host: [run for run in runs if run.details["notebook"] == "node_check"]
            for host, runs in by_host.items()
        }
        self._slots: dict[str, dict[str, tuple[str, str]]] = {}
        self._gone: dict[str, set[str]] = {}
        """For each run, the labels of its GPUs that its node no longer has."""
        for checks in self._checks.values():
            if len(checks) > 1:
                self._note_changed_cards(checks)

    def peers(self) -> list[list[Value]]:
        """Group the values that may be compared."""
        checks = {run.id: run for runs in self._checks.values() for run in runs}
        groups = map(self._newest, series.peers(list((checks | self._current).values())))
        return [values for values in groups if values]

    def slot_of(self, value: Value) -> Slot:
        """Say where a value's GPU is. Its label may differ from job to job."""
        address, _ = self._slots_of(value.run).get(value.device, (value.device, ""))
        return host_of(value.run), address

    def _slots_of(self, run: Trial) -> dict[str, tuple[str, str]]:
        if run.id not in self._slots:
            self._slots[run.id] = GpuDetails.of(run).slots
        return self._slots[run.id]

    def _note_changed_cards(self, checks: Sequence[Trial]) -> None:
        in_slots = dict(slot for run in checks for slot in self._slots_of(run).values())
        newest = Digest.of(checks[-1])
        for run in checks:
            empty = taken_out(Digest.of(run), newest)
            self._gone[run.id] = {
                label
                for label, (address, gpu) in self._slots_of(run).items()
                if in_slots[address] != gpu or card_of(address) in empty
            }

    def _newest(self, values: Sequence[Value]) -> list[Value]:
        """Keep those that stand, of one figure's values that come oldest first."""
        kept = []
        newest: dict[Slot, Value] = {}
        for packed in values:
            if packed.device == WHOLE_NODE or packed.run.id not in self._gone:
                if packed.run.id in self._current or packed.device != WHOLE_NODE:
                    kept.append(packed)
                continue
            for value in packed.unpacked():
                slot = self.slot_of(value)
                if value.device in self._gone[value.run.id]:
                    continue
                if slot not in newest or not _was_disturbed(value, newest[slot]):
                    newest[slot] = value
        return kept + [value.alone() for value in newest.values()]


def _was_disturbed(later: Value, earlier: Value) -> bool:
    """Tell whether another process may be why a GPU's later value is the lower one."""
    return later.score < earlier.score and later.device in later.run.details.get("busy", ())
