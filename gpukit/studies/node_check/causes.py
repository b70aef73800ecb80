"""The likely cause of a low figure: other users, settings, and what the sensors read meanwhile."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from gpukit.launch.failures import was_killed
from gpukit.machine.gpu import Gpu
from gpukit.machine.sensors import OFTEN, Cause, hardware_throttle
from gpukit.records import Failure, Fault, JobResult, Measurement, Trial, Usage
from gpukit.studies.node_check.details import VariableDetails
from gpukit.studies.node_check.evidence import Evidence, GpuFinding
from gpukit.studies.node_check.grades import COPIES
from gpukit.studies.node_check.host_link import link_fault, width_due
from gpukit.studies.node_check.tenants import STOP_IT, other_process_on
from gpukit.workloads.variables import lowering

IOMMU = "the IOMMU translates every address", "Ask for the kernel option iommu=pt."
REPLACE_IT = "Check again after a reboot. If it recurs, have the GPU replaced."
# How CUDA, HIP, their libraries and the frameworks say that a GPU has no room for them.
NO_ROOM = re.compile(
    "out.?of.?memory|resource.?exhausted|OOM when allocating|_ALLOC_FAILED|ErrorMemoryAllocation"
    "|failed to get convolution algorithm|busy or unavailable",
    re.IGNORECASE,
)
_NO_ROOM_ON_HOST = re.compile(r"[Cc]an(no|')t allocate memory|\bMemoryError|bad_alloc")


class Excuse(NamedTuple):
    """A reason for a low figure that is not the machine's fault."""

    cause: str
    advice: str
    fault: Fault

    def warning(self, message: str) -> GpuFinding:
        """Make the finding for the low figure that a message describes. It never fails."""
        return GpuFinding("warn", f"{message} Likely cause: {self.cause}.", self.advice, self.fault)


def excuse_for(
    metric: str, labels: Sequence[str], trial: Trial, evidence: Evidence
) -> Excuse | None:
    """Find a variable, or another user of some devices, that explains a trial's low figure."""
    variables = VariableDetails.of(trial).variables
    if len(labels) * evidence.params.ranks_per_gpu == 1:  # a lone rank does not start NCCL
        variables = {name: value for name, value in variables.items() if "NCCL" not in name}
    if named := lowering(metric, variables):
        return Excuse(f"the environment has {named}", "Unset that, and check again.", "input")
    if any(gpu and gpu.vgpu for gpu in map(evidence.gpu, labels)):
        cause = "it is a vGPU, which has only a share of a card's time"
        return Excuse(cause, "Give that share's figures in a `references` file.", "tenant")
    return tenant_on(labels, evidence)


def tenant_on(labels: Sequence[str], evidence: Evidence) -> Excuse | None:
    """Find another user of some devices, beside whom a test may be slow or run out of memory."""
    for label in labels:
        if sign := other_process_on(label, evidence):
            cause = sign if len(labels) == 1 else f"on {label}, {sign}"
            return Excuse(cause, f"Do not blame the GPU yet. {STOP_IT}", "tenant")
    return None


def stopped(
    message: str, labels: Sequence[str], fault: Fault | None, evidence: Evidence
) -> GpuFinding:
    """Judge a test that did not reach its end. Beside another process, that proves nothing."""
    if excuse := tenant_on(labels, evidence):
        message += f" It is untested, not broken: {excuse.cause}."
        return GpuFinding("warn", message, STOP_IT, "tenant")
    return GpuFinding("fail", message, "Read the log of this trial, and dmesg.", fault)


def fault_of(failure: Failure, jobs: Sequence[JobResult]) -> Fault | None:
    """Blame the hardware for a stop under load, unless it was killed or lacked memory."""
    if NO_ROOM.search(failure.message) or _NO_ROOM_ON_HOST.search(failure.message):
        return None
    return None if any(map(was_killed, jobs)) else "hardware"


def slowing_setting(gpus: Sequence[Gpu], evidence: Evidence) -> Cause | None:
    """Name a setting of the host that slows traffic between some GPUs and other PCIe devices."""
    paths = [evidence.path(gpu.address) for gpu in gpus]
    if bridges := sorted({bridge for path in paths for bridge in path.acs_bridges or ()}):
        more = f" and {len(bridges) - 1} more" if bridges[1:] else ""
        cause = f"ACS on the PCIe switch port {bridges[0]}{more} sends peer traffic through the CPU"
        return cause, "Have ACS turned off on those ports."
    if any(path.iommu_translates for path in paths):
        return IOMMU
    return None


def cause_of(label: str, reading: Measurement, evidence: Evidence) -> Cause:
    """Give the likely cause of a low figure that has no excuse, and the next step."""
    gpu = evidence.gpu(label)
    usage = next((usage for usage in reading.usage if gpu and usage.gpu == gpu.id), None)
    if not gpu or not usage:
        return "no sensor readings explain it", "Check again. If it stays low, report the GPU."
    if reading.metric in COPIES:
        return link_fault(gpu, usage, width_due(gpu, evidence)) or _slow_host(gpu, evidence)
    return (
        _throttled(gpu, usage)
        or _slow_clock(gpu, usage, reading)
        or (
            "unknown, since its clocks, power and temperature look normal",
            "Try another build of PyTorch. If it stays low, report the GPU.",
        )
    )


def _slow_host(gpu: Gpu, evidence: Evidence) -> Cause:
    path = evidence.path(gpu.address)
    if path.slower_bridge:
        cause = f"the link of the PCIe bridge {path.slower_bridge} above it is slower than its own"
        return cause, "Have that switch's cables, riser and BIOS settings checked."
    if path.iommu_translates:
        return IOMMU
    return (
        "the link is at full speed, so the host's memory or a shared PCIe switch is the limit",
        "Ask what else shares the GPU's path to memory.",
    )


def _throttled(gpu: Gpu, usage: Usage) -> Cause | None:
    limit, default = gpu.power_limit_w, gpu.default_power_limit_w
    if gpu.has_lowered_power_limit and not hardware_throttle(usage):
        cause = f"its power limit is {limit:.0f} W, where the default is {default:.0f} W"
        return cause, "Ask for the default limit."
    return hardware_throttle(usage)


def _slow_clock(gpu: Gpu, usage: Usage, reading: Measurement) -> Cause | None:
    name, clock, most = "clock", usage.mean_clock_mhz, gpu.max_clock_mhz
    if reading.metric == "triad" and not (clock and most and clock < 0.5 * most):
        name, clock, most = "memory clock", usage.peak_memory_clock_mhz, gpu.max_memory_clock_mhz
    if not clock or not most or clock >= 0.8 * most:
        return None
    cause = f"its {name} was {clock:,.0f} of {most:,.0f} MHz"
    if (usage.throttles or {}).get("power_cap", 0) >= OFTEN:
        return f"{cause}, held down by the power cap", "Compare its power draw with other GPUs'."
    return cause, "Ask whether its clocks have been locked."
