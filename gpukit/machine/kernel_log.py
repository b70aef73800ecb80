"""The GPU faults that the kernel has logged since the machine started."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence

from gpukit.errors import ParseError
from gpukit.machine import probe
from gpukit.parse import xid
from gpukit.parse.common import card_of
from gpukit.parse.xid_catalogue import RECOVERY_ACTION
from gpukit.records import Record

# The GPUs' drivers, and the errors of PCIe and of the platform, which often come first.
_ABOUT_GPUS = (
    r"NVRM|nvidia|nvswitch|nvlink|nouveau|\bS?Xid\b|amdgpu|kfd\b|\[drm"
    r"|\bAER:|\bDPC:|pciehp|PCIe Bus Error|Hardware Error"
)
_MOST_LINES = 20_000


class XidCount(Record):
    """One fault repeats many times, so events are counted by device and kind."""

    last: xid.XidEvent
    count: int


class KernelLog(Record):
    events: tuple[XidCount, ...] = ()
    unreadable: str | None = None


def read_kernel_log(on_read: Callable[[list[str]], None] | None = None) -> KernelLog:
    """Count the faults in the log. If it can be read, `on_read` is given all its lines."""
    reasons = []
    for command in (["dmesg"], ["journalctl", "--dmesg", "--quiet", "--no-pager"]):
        answer = probe.ask(command)
        lines = answer.stdout.splitlines()
        try:
            events = xid.parse(lines)
        except ParseError:
            reasons.append(answer.error or f"{command[0]} shows no kernel messages")
            continue
        if on_read:
            on_read(lines)
        counts = Counter(map(_kind_of, events))
        last = {_kind_of(event): event for event in events}
        return KernelLog(events=tuple(XidCount(last=last[k], count=n) for k, n in counts.items()))
    return KernelLog(unreadable=reasons[0])


def gpu_lines(lines: Iterable[str], addresses: Sequence[str]) -> list[str]:
    """Pick the lines about GPUs, with those that name their PCI addresses.

    Of a flood, the first and the last are kept.
    """
    cards = [re.escape(card_of(address)) for address in addresses]
    about_gpus = re.compile("|".join([_ABOUT_GPUS, *cards]), re.IGNORECASE)
    picked = []
    for line in lines:
        message = line.split(" kernel: ", 1)[-1]  # the journal puts the host's name before it
        # The kernel's command line may name a driver, and may hold passwords.
        if about_gpus.search(message) and "ommand line:" not in message:
            picked.append(line)
    if len(picked) > _MOST_LINES:
        half = _MOST_LINES // 2
        picked[half:-half] = [f"[{len(picked) - _MOST_LINES:,} lines are left out here]"]
    return picked


def _kind_of(event: xid.XidEvent) -> Hashable:
    """Return what repeats of an event share. A mild one must not hide a fatal one of its code."""
    if event.code == RECOVERY_ACTION:  # only the latest holds
        return event.address, event.code
    return event.address, event.code or event.meaning, event.severity
