"""The GPU faults that the kernel has logged since the machine started."""

from collections import Counter
from collections.abc import Hashable

from gpukit.errors import ParseError
from gpukit.machine import probe
from gpukit.parse import xid
from gpukit.parse.xid_catalogue import RECOVERY_ACTION
from gpukit.records import Record


class XidCount(Record):
    """One fault repeats many times, so events are counted by device and kind."""

    last: xid.XidEvent
    count: int


class KernelLog(Record):
    events: tuple[XidCount, ...] = ()
    unreadable: str | None = None


def read_kernel_log() -> KernelLog:
    reasons = []
    for command in (["dmesg"], ["journalctl", "--dmesg", "--quiet", "--no-pager"]):
        answer = probe.ask(command)
        try:
            events = xid.parse(answer.stdout.splitlines())
        except ParseError:
            reasons.append(answer.error or f"{command[0]} shows no kernel messages")
            continue
        counts = Counter(map(_kind_of, events))
        last = {_kind_of(event): event for event in events}
        return KernelLog(events=tuple(XidCount(last=last[k], count=n) for k, n in counts.items()))
    return KernelLog(unreadable=reasons[0])


def _kind_of(event: xid.XidEvent) -> Hashable:
    """Return what repeats of an event share. A mild one must not hide a fatal one of its code."""
    if event.code == RECOVERY_ACTION:  # only the latest holds
        return event.address, event.code
    return event.address, event.code or event.meaning, event.severity
