"""The rest of the driver's rung: what it knows of each GPU's health."""

from collections.abc import Callable, Iterator

from gpukit.machine.gpu import Gpu
from gpukit.machine.kernel_log import XidCount
from gpukit.parse import xid
from gpukit.parse.common import card_of
from gpukit.records import Finding, Outcome
from gpukit.studies.node_check.evidence import Evidence, GpuFinding, group_findings
from gpukit.text import count, format_number

TENANT = "another process"  # all that tells of one in a history whose digests have no `busy`
_RESET = "Have the GPU reset, or the machine rebooted, and check again."
_MANY_CORRECTED = 1000
_IDLE_USE_PERCENT = 10
_IDLE_BYTES = 2 << 30


def findings(evidence: Evidence) -> Iterator[Finding]:
    machine = evidence.machine
    # Errors show under load, so the counters are those from after it.
    later = {gpu.id: gpu for gpu in evidence.after.gpus if not gpu.error} if evidence.after else {}
    gpus = {machine.label(gpu): later.get(gpu.id, gpu) for gpu in machine.gpus if not gpu.error}
    checks: dict[str, Callable[[Gpu], GpuFinding | None]] = {
        "ecc": _ecc,
        "remap": _remap,
        "reset": _reset,
        "mig": _mig,
        "power_limit": _power_limit,
        "numa": lambda gpu: _numa(gpu, evidence),
    }
    for name, check in checks.items():
        notes = {label: note for label, gpu in gpus.items() if (note := check(gpu))}
        yield from group_findings(f"driver.{name}", notes)
    yield from group_findings(
        "driver.tenants", {k: _tenants(k, evidence) for k in evidence.devices}
    )
    if evidence.after and (lost := [label for label, gpu in gpus.items() if gpu.id not in later]):
        note = GpuFinding(
            "fail", "stopped answering during the check.", "Read the Xid events in dmesg."
        )
        yield from group_findings("driver.lost", dict.fromkeys(lost, note))
    if any(driver.vendor == "nvidia" for driver in machine.drivers):
        yield from _xids(evidence)


def _unknown(gpu: Gpu, field: str, what: str) -> GpuFinding:
    return GpuFinding("skip", f"{what} cannot be read ({gpu.unknown.get(field, 'not reported')}).")


def _ecc(gpu: Gpu) -> GpuFinding:
    if gpu.ecc_enabled is False:
        return GpuFinding("skip", "ECC is off, so memory errors are not counted.")
    if gpu.ecc_uncorrected is None:
        return _unknown(gpu, "ecc_uncorrected", "ECC counters")
    if gpu.ecc_uncorrected:
        message = (
            f"{count(gpu.ecc_uncorrected, 'uncorrectable ECC error')} since the driver loaded."
        )
        return GpuFinding("fail", message, f"{_RESET} If they return, have the GPU replaced.")
    corrected = gpu.ecc_corrected or 0
    if corrected >= _MANY_CORRECTED:
        message = (
            f"{corrected:,} corrected ECC errors. No data was lost, but the memory is wearing."
        )
        return GpuFinding("warn", message, "Run the burn-in, and see whether the count grows.")
    counted = f", and {corrected} corrected" if gpu.ecc_corrected is not None else ""
    return GpuFinding("pass", f"no uncorrectable ECC errors{counted}.")


def _remap(gpu: Gpu) -> GpuFinding:
    if gpu.remap_failed:
        return GpuFinding("fail", "bad memory could not be remapped.", "Have the GPU replaced.")
    if gpu.remap_pending:
        return GpuFinding(
            "fail", "bad memory is waiting to be remapped, and is still in use.", _RESET
        )
    if gpu.remap_pending is None:
        return _unknown(gpu, "remap_pending", "memory remaps")
    return GpuFinding("pass", f"no memory remap is pending; {gpu.remapped or 'none'} made so far.")


def _reset(gpu: Gpu) -> GpuFinding:
    if gpu.recovery is None:
        return _unknown(gpu, "recovery", "whether a reset is pending")
    if gpu.recovery != "none":
        return GpuFinding("fail", f"the driver says that it needs {gpu.recovery}.", _RESET)
    return GpuFinding("pass", "no reset is pending.")


def _mig(gpu: Gpu) -> GpuFinding | None:
    if gpu.mig is None:
        return None
    message = f"MIG is on, with {count(len(gpu.mig), 'instance')}. The whole GPU cannot be tested."
    return GpuFinding("warn", message, "If you were promised whole GPUs, have MIG turned off.")


def _power_limit(gpu: Gpu) -> GpuFinding | None:
    limit, default = gpu.power_limit_w, gpu.default_power_limit_w
    if not limit or not default or limit >= 0.98 * default:
        return None
    message = f"the power limit is {limit:.0f} W, below the default of {default:.0f} W."
    return GpuFinding("warn", message, "Ask whether that is meant: it lowers sustained speed.")


def _numa(gpu: Gpu, evidence: Evidence) -> GpuFinding:
    if gpu.numa_node is None:
        return GpuFinding("skip", "no NUMA node is given, as is usual in virtual machines.")
    cpus = evidence.machine.cpus
    if gpu.numa_node in {cpu.node for cpu in cpus.allowed}:
        return GpuFinding(
            "pass", f"on NUMA node {gpu.numa_node}, and tested from that node's CPUs."
        )
    message = f"on NUMA node {gpu.numa_node}, where this process may use no CPU."
    return GpuFinding("warn", message, "Copies may be slow. Ask for CPUs near the GPU.")


def other_process_on(label: str, evidence: Evidence) -> str | None:
    """The sign, if any, that another process used the device."""
    gpu = evidence.gpu(label)
    if not gpu or not evidence.devices[label].whole:
        return None
    if gpu.tenants:
        pids = ", ".join(str(tenant.pid) for tenant in gpu.tenants)
        held = sum(tenant.memory_bytes or 0 for tenant in gpu.tenants) / 2**30
        busy = f", {gpu.use_percent:.0f}% busy" if gpu.use_percent is not None else ""
        return f"{TENANT} was using it (pid {pids}; {format_number(held)} GiB{busy})"
    # A container cannot list its host's processes, but their load and memory show.
    if (gpu.use_percent or 0) > _IDLE_USE_PERCENT or (gpu.used_bytes or 0) > _IDLE_BYTES:
        used = f"{gpu.use_percent or 0:.0f}% busy, {format_number((gpu.used_bytes or 0) / 2**30)} GiB taken"
        return f"{TENANT} was using it before the check began ({used})"
    for trial in evidence.trials:
        during = [u for m in trial.measurements for u in m.usage if u.gpu == gpu.id]
        if trial.case in ("check", "retry") and any((u.peak_processes or 0) > 1 for u in during):
            return f"{TENANT} began to use it during the check"
    return None


def _tenants(label: str, evidence: Evidence) -> GpuFinding:
    if sign := other_process_on(label, evidence):
        advice = "Stop it, or wait for it, and check again. Speeds measured beside it mean little."
        return GpuFinding("warn", f"{sign}.", advice)
    gpu = evidence.gpu(label)
    if (
        not gpu
        or not evidence.devices[label].whole
        or (gpu.tenants, gpu.use_percent) == (None, None)
    ):
        return GpuFinding("skip", "other users of it cannot be seen.")
    return GpuFinding("pass", "no other process was using it.")


def _xids(evidence: Evidence) -> Iterator[Finding]:
    if not (log := evidence.kernel_log):
        return
    if log.unreadable:
        yield Finding(
            check="driver.xid",
            status="skip",
            message=f"The kernel log cannot be read ({log.unreadable}).",
            advice="Someone who may read it can run: dmesg > log; gpukit parse xid log",
        )
    elif not log.events:
        yield Finding(check="driver.xid", status="pass", message="The kernel log has no Xid event.")
    for events in log.events:
        yield _xid(events, evidence)


def _xid(events: XidCount, evidence: Evidence) -> Finding:
    machine, last = evidence.machine, events.last
    ours = [g for g in machine.gpus if card_of(g.address or "") == card_of(last.address or "?")]
    where = machine.label(ours[0]) if ours else f"The GPU at {last.address}"
    meaning = f" ({last.meaning})" if last.meaning else ""
    when = f", last at {last.time}" if last.time else ""
    message = f"{where}: Xid {last.code}{meaning}, {count(events.count, 'time')}{when}."
    status: Outcome = "warn"
    advice = "Look the code up in NVIDIA's Xid catalogue, and watch whether it recurs."
    if last.code in xid.PROGRAM:
        status, advice = "pass", ""
        message += " A faulty or killed program causes this, on a healthy GPU too."
    elif not ours and machine.confinement:
        message += f" That GPU is outside this {machine.confinement}."
    elif last.code in xid.HARDWARE:
        status, advice = "fail", "Reboot, and check again. If it recurs, have the GPU replaced."
    return Finding(check="driver.xid", status=status, message=message, advice=advice)
