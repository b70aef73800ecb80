"""The rest of the driver's layer: what the driver and the kernel log know of each GPU's health."""

from collections.abc import Callable, Iterator
from functools import partial

from gpukit.machine.gpu import Gpu
from gpukit.machine.inventory import Machine
from gpukit.machine.kernel_log import XidCount
from gpukit.parse import xid
from gpukit.parse.common import card_of
from gpukit.records import Finding
from gpukit.studies.node_check.evidence import Evidence, GpuFinding, group_findings
from gpukit.text import count, format_number

GpuCheck = Callable[[Gpu, Machine], GpuFinding | None]

_GPU_CHECKS: list[GpuCheck] = []
_RESET = "Have the GPU reset, or the machine rebooted, and check again."
_MANY_CORRECTED = 1000
_IDLE_USE_PERCENT = 10
_IDLE_BYTES = 2 << 30


def findings(evidence: Evidence) -> Iterator[Finding]:
    """Run every check on every GPU, and read the kernel log's events."""
    machine = evidence.machine
    # Errors show under load, so the counters are those from after it.
    later = {gpu.id: gpu for gpu in evidence.after.gpus if not gpu.error} if evidence.after else {}
    gpus = {machine.label(gpu): later.get(gpu.id, gpu) for gpu in machine.gpus if not gpu.error}
    for check in _GPU_CHECKS:
        by_gpu = {label: check(gpu, machine) for label, gpu in gpus.items()}
        yield from group_findings(f"driver.{check.__name__.removeprefix('check_')}", by_gpu)
    tenants = {label: _tenants(label, evidence) for label in evidence.devices}
    yield from group_findings("driver.tenants", tenants)
    if evidence.after:
        message, advice = "stopped answering during the check.", "Read the Xid events in dmesg."
        lost = [label for label, gpu in gpus.items() if gpu.id not in later]
        finding = GpuFinding("fail", message, advice, "hardware")
        yield from group_findings("driver.lost", dict.fromkeys(lost, finding))
    if any(driver.vendor == "nvidia" for driver in machine.drivers):
        yield from _xids(evidence)


def gpu_check(check: GpuCheck) -> GpuCheck:
    """Run `check_NAME` on every GPU, as the finding `driver.NAME`. None is for nothing to say."""
    _GPU_CHECKS.append(check)
    return check


@gpu_check
def check_ecc(gpu: Gpu, _machine: Machine) -> GpuFinding:
    if gpu.ecc_enabled is False:
        return GpuFinding("skip", "ECC is off, so memory errors are not counted.")
    if gpu.ecc_uncorrected is None:
        return _unreadable(gpu, "ecc_uncorrected", "ECC counters")
    if gpu.ecc_uncorrected:
        errors = count(gpu.ecc_uncorrected, "uncorrectable ECC error")
        advice = f"{_RESET} If they return, have the GPU replaced."
        return GpuFinding("fail", f"{errors} since the driver loaded.", advice, "hardware")
    corrected = gpu.ecc_corrected or 0
    if corrected >= _MANY_CORRECTED:
        message = (
            f"{corrected:,} corrected ECC errors. No data was lost, but the memory is wearing."
        )
        advice = "Run the burn-in, and see whether the count grows."
        return GpuFinding("warn", message, advice, "hardware")
    counted = f", and {corrected} corrected" if gpu.ecc_corrected is not None else ""
    return GpuFinding("pass", f"no uncorrectable ECC errors{counted}.")


@gpu_check
def check_remap(gpu: Gpu, _machine: Machine) -> GpuFinding:
    if gpu.remap_failed:
        message = "bad memory could not be remapped."
        return GpuFinding("fail", message, "Have the GPU replaced.", "hardware")
    if gpu.remap_pending:
        message = "bad memory is waiting to be remapped, and is still in use."
        return GpuFinding("fail", message, _RESET, "hardware")
    if gpu.remap_pending is None:
        return _unreadable(gpu, "remap_pending", "memory remaps")
    so_far = "" if gpu.remapped is None else f"; {gpu.remapped or 'none'} made so far"
    return GpuFinding("pass", f"no memory remap is pending{so_far}.")


@gpu_check
def check_reset(gpu: Gpu, _machine: Machine) -> GpuFinding:
    if gpu.recovery is None:
        return _unreadable(gpu, "recovery", "whether a reset is pending")
    if gpu.recovery != "none":
        message = f"the driver says that it needs {gpu.recovery}."
        return GpuFinding("fail", message, _RESET, "hardware")
    return GpuFinding("pass", "no reset is pending.")


@gpu_check
def check_mig(gpu: Gpu, _machine: Machine) -> GpuFinding | None:
    if gpu.mig is None:
        return None
    message = f"MIG is on, with {count(len(gpu.mig), 'instance')}. The whole GPU cannot be tested."
    advice = "If you were promised whole GPUs, have MIG turned off."
    return GpuFinding("warn", message, advice, "input")


@gpu_check
def check_power_limit(gpu: Gpu, _machine: Machine) -> GpuFinding | None:
    limit, default = gpu.power_limit_w, gpu.default_power_limit_w
    if not limit or not default or limit >= 0.98 * default:
        return None
    message = f"the power limit is {limit:.0f} W, below the default of {default:.0f} W."
    advice = "Ask whether that is meant: it lowers sustained speed."
    return GpuFinding("warn", message, advice, "input")


@gpu_check
def check_numa(gpu: Gpu, machine: Machine) -> GpuFinding:
    if gpu.numa_node is None:
        return GpuFinding("skip", "no NUMA node is given, as is usual in virtual machines.")
    if gpu.numa_node in {cpu.node for cpu in machine.cpus.allowed}:
        message = f"on NUMA node {gpu.numa_node}, and tested from that node's CPUs."
        return GpuFinding("pass", message)
    message = f"on NUMA node {gpu.numa_node}, where this process may use no CPU."
    return GpuFinding("warn", message, "Copies may be slow. Ask for CPUs near the GPU.", "input")


def _unreadable(gpu: Gpu, field: str, what: str) -> GpuFinding:
    return GpuFinding("skip", f"{what} cannot be read ({gpu.unknown.get(field, 'not reported')}).")


def other_process_on(label: str, evidence: Evidence) -> str | None:
    """Describe the sign, if there is one, that another process used the device."""
    gpu = evidence.gpu(label)
    if not gpu or not evidence.devices[label].whole:
        return None
    if gpu.tenants:
        pids = ", ".join(str(tenant.pid) for tenant in gpu.tenants)
        held_gib = sum(tenant.memory_bytes or 0 for tenant in gpu.tenants) / 2**30
        busy = f", {gpu.use_percent:.0f}% busy" if gpu.use_percent is not None else ""
        return f"another process was using it (pid {pids}; {format_number(held_gib)} GiB{busy})"
    # A container cannot list its host's processes, but their load and memory show.
    use_percent, used_bytes = gpu.use_percent or 0, gpu.used_bytes or 0
    if use_percent > _IDLE_USE_PERCENT or used_bytes > _IDLE_BYTES:
        used = f"{use_percent:.0f}% busy, {format_number(used_bytes / 2**30)} GiB taken"
        return f"another process was using it before the check began ({used})"
    for trial in evidence.trials:
        during = [u for m in trial.measurements for u in m.usage if u.gpu == gpu.id]
        if trial.case in ("check", "retry") and any((u.peak_processes or 0) > 1 for u in during):
            return "another process began to use it during the check"
    return None


def _tenants(label: str, evidence: Evidence) -> GpuFinding:
    if sign := other_process_on(label, evidence):
        advice = "Stop it, or wait for it, and check again. Speeds measured beside it mean little."
        return GpuFinding("warn", f"{sign}.", advice, "tenant")
    gpu = evidence.gpu(label)
    if gpu and evidence.devices[label].whole and (gpu.tenants, gpu.use_percent) != (None, None):
        return GpuFinding("pass", "no other process was using it.")
    return GpuFinding("skip", "other users of it cannot be seen.")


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
        yield _xid(events, evidence.machine)


def _xid(events: XidCount, machine: Machine) -> Finding:
    finding, last = partial(Finding, check="driver.xid"), events.last
    ours = [g for g in machine.gpus if card_of(g.address or "") == card_of(last.address or "?")]
    where = machine.label(ours[0]) if ours else f"The GPU at {last.address}"
    meaning = f" ({last.meaning})" if last.meaning else ""
    when = f", last at {last.time}" if last.time else ""
    message = f"{where}: Xid {last.code}{meaning}, {count(events.count, 'time')}{when}."
    if last.code in xid.PROGRAM:
        message += " A faulty or killed program causes this, on a healthy GPU too."
        return finding(status="pass", message=message)
    if not ours and machine.confinement:
        message += f" That GPU is outside this {machine.confinement}."
    elif last.code in xid.HARDWARE:
        advice = "Reboot, and check again. If it recurs, have the GPU replaced."
        return finding(status="fail", message=message, advice=advice, fault="hardware")
    advice = "Look the code up in NVIDIA's Xid catalogue, and watch whether it recurs."
    return finding(status="warn", message=message, advice=advice)
