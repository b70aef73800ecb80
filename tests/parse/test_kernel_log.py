"""GPU faults in a kernel log, however it was printed."""

import pytest

from gpukit.errors import ParseError
from gpukit.parse import xid

# What stands before a message, and the time in it.
PREFIXES = {
    "[   12.500000] ": "12.500000",
    "[   12.500000 <    0.000100>] ": "12.500000 <    0.000100>",
    "[<    0.000100>] ": "<    0.000100>",
    "[  +0.000100] ": "+0.000100",
    "[Jun 8 16:34] ": "Jun 8 16:34",
    "[Wed Jun  8 16:34:49 2022] ": "Wed Jun  8 16:34:49 2022",
    "[mié jun  8 16:34:49 2022] ": "mié jun  8 16:34:49 2022",
    "2022-06-08T16:34:49,123456+02:00 ": "2022-06-08T16:34:49,123456+02:00",
    "kern  :err   : [   12.500000] ": "12.500000",
    "<3>[   12.500000] ": "12.500000",
    "3,901,12500000,-;": "3,901,12500000,-",
    "Jun 08 16:34:49 node-7 kernel: ": "Jun 08 16:34:49",
    "Jun  8 16:34:49 node-7 kernel: [   12.500000] ": "Jun  8 16:34:49",
    "2022-06-08T16:34:49+0200 node-7 kernel: ": "2022-06-08T16:34:49+0200",
    "Wed 2022-06-08 16:34:49 CEST node-7 kernel: ": "Wed 2022-06-08 16:34:49 CEST",
    "1654698889.123456 node-7 kernel: ": "1654698889.123456",
    "[   12.500000] node-7 kernel: ": "12.500000",
    "": None,
}
LOG = """\
NVRM: Xid (PCI:0000:3b:00): 149, pid=7, name=a.out, NETIR Fatal XC0 i0 Link 01 (0x1 0x0)
nvidia-nvswitch0: SXid (PCI:0000:85:00.0): 12028, Non-fatal, Link 2 egress error
nvidia-nvswitch0: SXid (PCI:0000:85:00.0): 12028, Severity 0 Engine instance 02
NVRM: The NVIDIA GPU 0000:4c:00.0
NVRM: (PCI ID: 10de:20b0) installed in this system has
NVRM: fallen off the bus and is not responding to commands.
NVRM: GPU 0008:06:00.0: GPU has fallen off the bus.
amdgpu 0000:c3:00.0: amdgpu: {1}2 uncorrectable hardware errors detected in umc block
"""


@pytest.mark.parametrize(("prefix", "time"), PREFIXES.items())
def test_every_kind_is_read_in_every_time_format(prefix, time):
    events = xid.parse(prefix + line for line in LOG.splitlines())
    assert [(e.kind, e.code, e.address, e.severity) for e in events] == [
        ("xid", 149, "0000:3b:00.0", "fatal"),
        ("sxid", 12028, "0000:85:00.0", "warning"),
        ("nvidia", None, "0000:4c:00.0", "fatal"),
        ("nvidia", None, "0008:06:00.0", "fatal"),
        ("amdgpu", None, "0000:c3:00.0", "fatal"),
    ]
    assert {event.time for event in events} == {time}
    assert xid.parse([f"{prefix}pci 0000:00:01.0: enabling device"]) == []


@pytest.mark.parametrize("text", ["-- No entries --", "[INFO] training began", ""])
def test_what_is_no_kernel_log_is_not_a_clean_one(text):
    with pytest.raises(ParseError):
        xid.parse([text])


@pytest.mark.parametrize(
    ("codes", "severity"),
    [
        ([46, 48, 79, 109, 110, 136, 143, 151, 155, 156, 158, 167, 171, 172, 173], "fatal"),
        ([8, 92, 94, 144, 150], "warning"),
        ([11, 13, 25, 31, 32, 43, 45, 63, 69, 106, 107], "harmless"),
    ],
)
def test_the_catalogue(codes, severity):
    events = xid.parse(f"NVRM: Xid (PCI:0000:3b:00): {code}, Nonfatal" for code in codes)
    assert {event.severity for event in events} == {severity}
    assert all(event.meaning for event in events)


@pytest.mark.parametrize(
    ("lines", "severities"),
    [
        (["0 uncorrectable hardware errors detected in umc block"], []),
        (["10 new uncorrectable hardware errors detected in gfx block"], ["fatal"]),
        (["3 correctable hardware errors detected in umc block"], []),
        (["ring gfx_0.0.0 uses VM inv eng 0 on hub 0", "MODE2 reset"], []),
        (["[gfxhub0] retry page fault (src_id:0 ring:0 vmid:8 pasid:32770)"], ["harmless"]),
        (["ring sdma0 timeout, signaled seq=1", "GPU reset begin!"], ["warning", "warning"]),
        (["GPU reset begin!. Source:  2", "GPU reset(1) succeeded!"], ["fatal"]),
    ],
)
def test_amdgpu_lines_are_weighed(lines, severities):
    events = xid.parse(f"[ 1.000000] amdgpu 0000:c3:00.0: {line}" for line in lines)
    assert [event.severity for event in events] == severities
