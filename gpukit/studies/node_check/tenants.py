"""Other processes on the GPUs. A GPU that is busy is untested, not broken."""

from collections.abc import Iterable

from gpukit.machine.gpu import Device, Gpu
from gpukit.machine.inventory import Machine
from gpukit.records import Finding, Measurement
from gpukit.studies.node_check.evidence import Evidence, GpuFinding, group_findings
from gpukit.text import format_gib

STOP_IT = "Stop that process, or wait for it, and check again."
_IDLE_USE_PERCENT = 10
_IDLE_BYTES = 2 << 30
_LEAST_PROCESS_BYTES = 64 << 20  # any process that computes on a GPU holds more


def is_mostly_taken(gpu: Gpu) -> bool:
    """Tell whether others hold so much of a GPU's memory that a test would prove little."""
    return gpu.mig is None and (gpu.used_bytes or 0) > (gpu.memory_bytes or float("inf")) / 2


def free_devices(machine: Machine) -> list[Device]:
    """List the devices to load. A busy one is left to its job, which a test could starve."""
    return [device for device in machine.devices if not is_mostly_taken(machine.gpu(device.gpu))]


def findings(evidence: Evidence) -> list[Finding]:
    if not evidence.params.load:
        return []
    by_gpu = {label: _finding(label, evidence) for label in evidence.devices}
    return group_findings("driver.tenants", by_gpu)


def _finding(label: str, evidence: Evidence) -> GpuFinding:
    gpu, sign = evidence.gpu(label), other_process_on(label, evidence)
    if sign and gpu and is_mostly_taken(gpu):
        return GpuFinding("warn", f"busy, and so untested: {sign}.", STOP_IT, "tenant")
    if sign:
        advice = f"{STOP_IT} Speeds measured beside it mean little."
        return GpuFinding("warn", f"{sign}.", advice, "tenant")
    burn_in = evidence.by_device("burn_in").get(label)
    if burn_in and was_shared(label, burn_in.measurements, evidence):
        return GpuFinding("warn", "another process used it during the burn-in.", STOP_IT, "tenant")
    if gpu and evidence.devices[label].whole and (gpu.tenants, gpu.use_percent) != (None, None):
        return GpuFinding("pass", "no other process was using it.")
    return GpuFinding("skip", "other users of it cannot be seen.")


def sign_of_tenant(gpu: Gpu) -> str | None:
    """Describe the sign, if there is one, that a GPU was in use when it was read."""
    if gpu.tenants:
        pids = ", ".join(str(tenant.pid) for tenant in gpu.tenants)
        held_bytes = sum(tenant.memory_bytes or 0 for tenant in gpu.tenants)
        busy = f", {gpu.use_percent:.0f}% busy" if gpu.use_percent is not None else ""
        return f"another process was using it (pid {pids}; {format_gib(held_bytes)}{busy})"
    # A container cannot list its host's processes, but their load and memory show.
    use_percent, used_bytes = gpu.use_percent or 0, gpu.used_bytes or 0
    # The load is a mean over up to a second, so it outlasts a job that has just ended.
    is_vacant = gpu.used_bytes is not None and used_bytes < _LEAST_PROCESS_BYTES
    if (use_percent > _IDLE_USE_PERCENT and not is_vacant) or used_bytes > _IDLE_BYTES:
        used = f"{use_percent:.0f}% busy, {format_gib(used_bytes)} taken"
        return f"another process was using it before the check began ({used})"
    return None


def other_process_on(label: str, evidence: Evidence) -> str | None:
    """Describe the sign, if there is one, that another process used the device in its check.

    One that shows only in the burn-in does not count, as it explains nothing that came before.
    """
    gpu = evidence.gpu(label)
    if not gpu or not evidence.devices[label].whole:
        return None
    if sign := sign_of_tenant(gpu):
        return sign
    test = evidence.checks[label].memory if label in evidence.checks else None
    if test and test.free_bytes and test.free_bytes < (gpu.memory_bytes or 0) / 4:
        return "another process took most of its memory as the check began"
    if gpu.id in evidence.shared_in_checks:
        return "another process began to use it during the check"
    return None


def was_shared(label: str, readings: Iterable[Measurement], evidence: Evidence) -> bool:
    """Tell whether a second process was on a whole GPU while any of the readings was taken."""
    gpu = evidence.gpu(label)
    if not gpu or not evidence.devices[label].whole:
        return False
    during = [usage for reading in readings for usage in reading.usage if usage.gpu == gpu.id]
    return any((usage.peak_processes or 0) > 1 for usage in during)
