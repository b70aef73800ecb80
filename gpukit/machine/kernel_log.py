"""The Xid events since the machine started."""

from collections import Counter

from gpukit.errors import ParseError
from gpukit.machine import probe
from gpukit.parse import xid
from gpukit.records import Record


class XidCount(Record):
    """One fault repeats many times, so events are counted by GPU and code."""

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
        counts = Counter((event.address, event.code) for event in events)
        last = {(event.address, event.code): event for event in events}
        return KernelLog(events=tuple(XidCount(last=last[k], count=n) for k, n in counts.items()))
    return KernelLog(unreadable=reasons[0])
