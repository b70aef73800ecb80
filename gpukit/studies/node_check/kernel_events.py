"""The findings of the kernel log."""

import re
from collections.abc import Iterator
from functools import partial

from gpukit.machine.kernel_log import XidCount
from gpukit.parse import xid_catalogue
from gpukit.parse.common import card_of
from gpukit.parse.xid import XidEvent
from gpukit.records import Finding
from gpukit.studies.node_check.displays import display_only
from gpukit.studies.node_check.evidence import Evidence
from gpukit.text import count

_SWITCH_TIMEOUT = 109
_CHECKS = {
    "xid": "driver.xid",
    "nvidia": "driver.xid",
    "sxid": "driver.sxid",
    "amdgpu": "driver.amdgpu",
}


def findings(evidence: Evidence) -> Iterator[Finding]:
    """Give a finding for each kind of event on each device."""
    vendors = {driver.vendor for driver in evidence.machine.drivers}
    if not (log := evidence.kernel_log):
        return
    check = "driver.amdgpu" if vendors == {"amd"} else "driver.xid"
    displays = {card.address for card in display_only(evidence.whole_machine)}
    events = [each for each in log.events if each.last.address not in displays]
    if log.unreadable:
        yield Finding(
            check=check,
            status="skip",
            message=f"The kernel log cannot be read ({log.unreadable}).",
            advice="Someone who may read it can run: dmesg > log; gpukit parse xid log",
        )
    elif not events:
        yield Finding(check=check, status="pass", message="The kernel log has no GPU fault.")
    for each in events:
        yield _finding(each, evidence)


def _finding(events: XidCount, evidence: Evidence) -> Finding:
    last, machine = events.last, evidence.machine
    finding = partial(Finding, check=_CHECKS[last.kind])
    ours = [g for g in machine.gpus if card_of(g.address or "") == card_of(last.address or "?")]
    if ours:
        where = machine.label(ours[0])
    elif last.address:
        where = f"The {'NVSwitch' if last.kind == 'sxid' else 'GPU'} at {last.address}"
    else:
        where = "A GPU"
    unit = " s after boot" if re.fullmatch(r"\d{1,8}\.\d+", last.time or "") else ""
    when = f", last at {last.time}{unit}" if last.time else ""
    message = f"{where}: {_describe(last)}, {count(events.count, 'time')}{when}."
    if last.severity == "harmless":
        return finding(status="pass", message=f"{message} Healthy GPUs log this too.")
    if machine.confinement and last.address and not ours and last.kind != "sxid":
        message += f" That GPU is lost, or outside this {machine.confinement}."
        return finding(status="warn", message=message, advice="Check the host, or set expect.gpus.")
    if last.code == _SWITCH_TIMEOUT and ours and "GeForce" in (ours[0].name or ""):
        message += " On a GeForce, programs often cause this."
    elif last.severity == "fatal":
        part = "the GPUs' baseboard" if last.kind == "sxid" else "the GPU"
        advice = f"Reboot, and check again. If it recurs, have {part} replaced."
        return finding(status="fail", message=message, advice=advice, fault="hardware")
    return finding(status="warn", message=message, advice="Watch whether it recurs.")


def _describe(event: XidEvent) -> str:
    if event.code is None:
        return str(event.meaning)
    weight = "fatal" if event.severity == "fatal" else "non-fatal"
    if event.kind == "sxid":
        return f"{weight} SXid {event.code} ({event.meaning or 'no text'})"
    if event.code == xid_catalogue.RECOVERY_ACTION:
        return f"Xid {event.code} ({event.text})"
    if event.code in xid_catalogue.NVLINK:
        return f"Xid {event.code} ({weight} {event.meaning})"
    return f"Xid {event.code} ({event.meaning or 'not in the catalogue'})"
