"""NVIDIA's Xid error reports in a kernel log."""

import re
from collections.abc import Iterable

from gpukit.parse.common import pci_address, wrap_parse_errors, wrong_format
from gpukit.records import Record

# Faults of the GPU, its firmware or its links. Programs can cause most other codes.
HARDWARE = {
    48: "double-bit ECC error",
    62: "internal micro-controller halt",
    64: "a row remap failed",
    74: "NVLink error",
    79: "the GPU has fallen off the bus",
    95: "uncontained ECC error",
    119: "GSP firmware timeout",
    120: "GSP firmware error",
    140: "unrecovered ECC error",
}
# What a faulty or killed program leaves behind on a healthy GPU.
PROGRAM = {
    13: "graphics engine exception",
    31: "memory page fault",
    43: "a program was stopped",
    45: "clean-up after another error",
}
MEANINGS = {
    **HARDWARE,
    **PROGRAM,
    63: "a row remap was recorded",
    92: "high rate of single-bit ECC errors",
    94: "contained ECC error",
}
_EVENT = re.compile(
    r"NVRM: Xid \((?:PCI:)?(?P<address>[0-9A-Fa-f:.]+)[^)]*\): (?P<code>\d+),? *"
    r"(?:pid=(?P<pid>[^,]*), *)?(?:name=(?P<name>[^,]*), *)?(?P<text>.*)"
)
_KERNEL_LINE = re.compile(r"^(<\d+>)?\[ *(\d+\.\d+|\w{3} \w{3} [ \d:]+)\] |kernel: |NVRM: ")


class XidEvent(Record):
    code: int
    meaning: str | None
    address: str | None
    pid: int | None
    process: str | None
    time: str | None
    """Whatever the log put before the message."""
    text: str


@wrap_parse_errors
def parse(lines: Iterable[str]) -> list[XidEvent]:
    """Read the events. A kernel log may well have none."""
    events = []
    first = ""
    is_kernel_log = False
    for line in lines:
        first = first or line.strip()
        is_kernel_log = is_kernel_log or bool(_KERNEL_LINE.search(line))
        if event := _EVENT.search(line):
            events.append(_record(event))
    if not is_kernel_log:
        raise wrong_format("kernel log", [first])
    return events


def _record(event: re.Match[str]) -> XidEvent:
    return XidEvent(
        code=int(event["code"]),
        meaning=MEANINGS.get(int(event["code"])),
        address=pci_address(event["address"]),
        pid=int(event["pid"]) if (event["pid"] or "").isdecimal() else None,
        process=None if event["name"] == "<unknown>" else event["name"],
        time=event.string[: event.start()].strip("[] ") or None,
        text=event["text"].strip(),
    )
