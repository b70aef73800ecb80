"""What the driver knows of each GPU's health."""

from collections.abc import Callable, Iterator

from gpukit.machine.gpu import Gpu
from gpukit.machine.inventory import Machine
from gpukit.machine.sensors import hardware_throttle
from gpukit.records import Finding, Usage
from gpukit.studies.node_check.evidence import Evidence, GpuFinding, group_findings
from gpukit.studies.node_check.hardware import SHUT_OUT, SHUT_OUT_ADVICE, is_shut_out
from gpukit.text import count

GpuCheck = Callable[[Gpu, Machine], GpuFinding | None]

_GPU_CHECKS: list[GpuCheck] = []
_RESET = "Have the GPU reset, or the machine rebooted, and check again."
_MANY_CORRECTED = 1000


def findings(evidence: Evidence) -> Iterator[Finding]:
    """Run every check on every GPU."""
    # Under load the sensors are sampled. Without it, what only limits a test does not matter.
    left_out = [check_slowdown] if evidence.params.load else [check_mig, check_numa]
    for check in _GPU_CHECKS:
        if check not in left_out:
            by_gpu = {label: check(gpu, evidence.machine) for label, gpu in evidence.gpus.items()}
            yield from group_findings(f"driver.{check.__name__.removeprefix('check_')}", by_gpu)
    if evidence.after:
        answering = {gpu.id for gpu in evidence.after.gpus if not gpu.error}
        lost = [label for label, gpu in evidence.gpus.items() if gpu.id not in answering]
        yield from group_findings("driver.lost", dict.fromkeys(lost, _lost(evidence.after)))


def _lost(after: Machine) -> GpuFinding:
    if any(is_shut_out(driver, after) for driver in after.drivers):
        return GpuFinding("fail", f"{SHUT_OUT} during the check.", SHUT_OUT_ADVICE, "software")
    message = "stopped answering during the check."
    return GpuFinding("fail", message, "Read the Xid events in dmesg.", "hardware")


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
def check_lifetime_ecc(gpu: Gpu, _machine: Machine) -> GpuFinding | None:
    """Judge the counts that outlast a reset. Without persistence mode, no others last."""
    if gpu.sram_threshold_exceeded:
        message = "its on-chip memory has had more uncorrectable errors than NVIDIA allows."
        return GpuFinding("fail", message, "Have the GPU replaced.", "hardware")
    if gpu.lifetime_ecc_uncorrected is None or gpu.ecc_uncorrected:
        return None
    errors = count(gpu.lifetime_ecc_uncorrected, "uncorrectable ECC error")
    if gpu.lifetime_ecc_uncorrected:
        message = f"{errors} in its life, and none since the driver loaded."
        advice = "Run the burn-in. If the count grows, have the GPU replaced."
        return GpuFinding("warn", message, advice, "hardware")
    return GpuFinding("pass", "no uncorrectable ECC error in its life.")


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
def check_repair(gpu: Gpu, _machine: Machine) -> GpuFinding | None:
    if gpu.unrepairable:
        message = "it has bad memory that cannot be repaired."
        return GpuFinding("fail", message, "Have the GPU replaced.", "hardware")
    if gpu.repair_pending:
        message = "a bad memory channel or group of cores is waiting to be replaced by a spare."
        return GpuFinding("fail", message, _RESET, "hardware")
    return None if gpu.repair_pending is None else GpuFinding("pass", "no repair is pending.")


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
    if not gpu.has_lowered_power_limit:
        return None
    limit, default = gpu.power_limit_w, gpu.default_power_limit_w
    message = f"the power limit is {limit:.0f} W, below the default of {default:.0f} W."
    advice = "Ask whether that is meant: it lowers sustained speed."
    return GpuFinding("warn", message, advice, "input")


@gpu_check
def check_slowdown(gpu: Gpu, _machine: Machine) -> GpuFinding | None:
    if gpu.throttles is None:
        return None
    now = {reason: 1.0 for reason in gpu.throttles if reason != "thermal"}  # idle laptops give that
    if problem := hardware_throttle(Usage(gpu=gpu.id, samples=1, throttles=now)):
        cause, advice = problem
        return GpuFinding("warn", f"{cause}.", advice, "hardware")
    return GpuFinding("pass", "its hardware is not slowing it down.")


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
