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
    "3,901,12500000,-;": "12.500000",
    "[   12.500000] [  T4711] ": "12.500000",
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


@pytest.mark.parametrize(
    ("between", "reset_at", "severity"),
    [
        ("0000:c3:00.0: amdgpu: [gfxhub0] retry page fault (src_id:0 ring:0)", 12, "warning"),
        ("0000:c4:00.0: amdgpu: GPU reset begin!", 12, "warning"),
        ("0000:c3:00.0: amdgpu: GPU reset(1) succeeded!", 12, "fatal"),
        ("0000:c3:00.0: amdgpu: SMU is resumed successfully!", 90_000, "fatal"),
    ],
)
def test_a_hang_excuses_only_the_reset_that_ends_it(between, reset_at, severity):
    log = [
        "[ 10.000000] amdgpu: qcm fence wait loop timeout expired",
        f"[ 11.000000] amdgpu {between}",
        f"[ {reset_at}.000000] amdgpu 0000:c3:00.0: amdgpu: GPU reset begin!",
    ]
    assert xid.parse(log)[-1].severity == severity


@pytest.mark.parametrize(
    ("hang", "reset", "severity"),
    [
        ("Dec 01 10:00:00", "Dec 01 10:00:09", "warning"),
        ("Dec 01 23:59:58", "Dec 02 00:00:07", "warning"),
        ("Dec 01 10:00:00", "Dec 01 11:00:00", "fatal"),
        ("Dec 01 10:00:00", "Dec 20 10:00:00", "fatal"),
        ("2026-12-01T10:00:00+01:00", "2026-12-20T09:00:00+01:00", "fatal"),
    ],
)
def test_a_hang_grows_old_by_the_clock_too(hang, reset, severity):
    log = [
        f"{hang} n1 kernel: amdgpu 0000:c3:00.0: amdgpu: Queue preemption failed",
        f"{reset} n1 kernel: amdgpu 0000:c3:00.0: amdgpu: GPU reset begin!",
    ]
    assert xid.parse(log)[-1].severity == severity


def test_fabric_managers_log_gives_its_faults_and_is_no_clean_kernel_log():
    start = "[Feb 27 2025 15:10:02] [INFO] [tid 1808] Fabric Manager version 535.161 is running"
    fault = (
        "[Feb 27 2025 15:14:07] [ERROR] [tid 1841] detected NVSwitch fatal error 20034 on fid 0 "
        "on NVSwitch pci bus id 00000000:86:00.0 physical id 3 port 33"
    )
    (event,) = xid.parse([start, fault])
    assert (event.code, event.address, event.severity) == (20034, "0000:86:00.0", "fatal")
    with pytest.raises(ParseError):
        xid.parse([start])


def test_a_line_of_json_is_not_taken_for_a_time():
    (event,) = xid.parse(['{"PRIORITY":"4","MESSAGE":"NVRM: Xid (PCI:0000:3b:00): 79, gone"}'])
    assert (event.code, event.time) == (79, None)


def test_a_log_with_no_break_spaces_loses_no_event():
    pasted = LOG.replace(" ", "\N{NO-BREAK SPACE}")
    assert xid.parse(pasted.splitlines()) == xid.parse(LOG.splitlines())
