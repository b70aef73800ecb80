"""What may befall the machine under any study, and bears on its verdict."""

from collections.abc import Iterator, Sequence

from gpukit.machine.gpu import VENDOR_NAMES
from gpukit.machine.inventory import Machine, read_machine
from gpukit.records import Finding, Trial
from gpukit.text import count

_CHECK = "Read the Xid events in dmesg, and run `gpukit run node_check`."


def gpu_findings(before: Machine) -> Iterator[Finding]:
    """A job that has lost its GPU may fall back to the CPU, and end well."""
    for driver in before.drivers:
        if driver.fault in ("hung", "mismatch", "error"):
            message = (
                f"The {VENDOR_NAMES[driver.vendor]} driver does not work ({driver.message}), so "
                "its GPUs were neither given to jobs nor watched."
            )
            yield Finding(check="driver", status="warn", message=message, advice=_CHECK)
    if before.devices:
        alive = {gpu.id for gpu in read_machine().gpus if not gpu.error}
        if lost := [device.label for device in before.devices if device.gpu not in alive]:
            message = f"{', '.join(lost)} stopped answering during the run: trust none of it."
            yield Finding(check="driver.lost", status="fail", message=message, advice=_CHECK)


def clock_findings(trials: Sequence[Trial]) -> Iterator[Finding]:
    """A trial during which the clock is set runs again. These met it a second time."""
    if stepped := [t.id for t in trials if t.status == "ok" and "clock_step_s" in t.details]:
        message = f"The clock was set during {count(len(stepped), 'trial')}, such as {stepped[0]}."
        advice = "A program that times itself by the time of day then gives a false rate."
        yield Finding(check="clock", status="warn", message=message, advice=advice)
