"""Findings on what can happen to the machine under any study: a lost GPU, or a set clock."""

from collections.abc import Iterator, Sequence

from gpukit.launch.runner import ClockDetails
from gpukit.machine.gpu import VENDOR_NAMES
from gpukit.machine.inventory import Machine, read_machine
from gpukit.records import Finding, Trial
from gpukit.text import count

_CHECK = "Read the Xid events in dmesg, and run `gpukit run node_check`."


def gpu_findings(before: Machine) -> Iterator[Finding]:
    """Report a broken driver or a lost GPU. A job may fall back to the CPU, and end well."""
    for driver in before.drivers:
        if driver.fault in ("hung", "mismatch", "error"):
            message = (
                f"The {VENDOR_NAMES[driver.vendor]} driver does not work ({driver.message}), so "
                "its GPUs were neither given to jobs nor watched."
            )
            yield Finding(
                check="driver", status="warn", message=message, advice=_CHECK, fault="driver"
            )
    if before.devices:
        alive = {gpu.id for gpu in read_machine().gpus if not gpu.error}
        if lost := [device.label for device in before.devices if device.gpu not in alive]:
            message = f"{', '.join(lost)} stopped answering during the run: trust none of it."
            yield Finding(
                check="driver.lost", status="fail", message=message, advice=_CHECK, fault="hardware"
            )


def clock_findings(trials: Sequence[Trial]) -> Iterator[Finding]:
    """Warn of trials during which the clock was set, even after they had been run again."""
    if stepped := [t.id for t in trials if t.status == "ok" and ClockDetails.of(t).clock_step_s]:
        message = f"The clock was set during {count(len(stepped), 'trial')}, such as {stepped[0]}."
        advice = "A program that times itself by the time of day then gives a false rate."
        yield Finding(check="clock", status="warn", message=message, advice=advice)
