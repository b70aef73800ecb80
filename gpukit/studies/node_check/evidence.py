"""Everything that the node check's findings are drawn from."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from gpukit.machine.gpu import Device, Gpu
from gpukit.machine.interconnect import Interconnect
from gpukit.machine.inventory import Machine
from gpukit.machine.kernel_log import KernelLog
from gpukit.machine.pcie import PciePath
from gpukit.machine.references import Reference
from gpukit.records import Fault, Finding, Outcome, Record, RunInfo, Trial
from gpukit.studies.node_check.details import CheckDetails, SeenGpu
from gpukit.studies.node_check.displays import for_computing
from gpukit.studies.node_check.params import NodeCheck

CPU = "CPU"
DEVICE_CASES = ("check", "retry", "burn_in")  # the trials that have one device each
_UNKNOWN_PATH = PciePath()

Fact = TypeVar("Fact", bound=Record)


class GpuFinding(NamedTuple):
    """A finding about one GPU."""

    status: Outcome
    message: str
    advice: str = ""
    fault: Fault | None = None

    def as_finding(self, check: str) -> Finding:
        return Finding(check=check, **self._asdict())


def group_findings(check: str, by_gpu: Mapping[str, GpuFinding | None]) -> list[Finding]:
    """Make one finding for all the GPUs of which the same is said."""
    labels: dict[GpuFinding, list[str]] = {}
    for label, finding in by_gpu.items():
        if finding:
            labels.setdefault(finding, []).append(label)
    return [
        finding._replace(message=f"{join_labels(gpus)}: {finding.message}").as_finding(check)
        for finding, gpus in labels.items()
    ]


def join_labels(labels: Iterable[str]) -> str:
    """Write `GPU 0, 1, 3` for three GPUs."""
    return ", ".join(labels).replace(", GPU ", ", ")


def has_no_gpu(machine: Machine) -> bool:
    return not (machine.cards or machine.gpus or machine.drivers)


@dataclass(frozen=True)
class Evidence:
    """A node check's records, looked up by device."""

    params: NodeCheck
    info: RunInfo
    trials: Sequence[Trial]

    def _fact(self, name: str, model: type[Fact]) -> Fact | None:
        """Read one of run.json's `facts`. An unfinished run or an earlier release may lack it."""
        found = self.info.facts.get(name)
        return model.model_validate(found) if found else None

    @cached_property
    def whole_machine(self) -> Machine:
        """The machine with its display-only cards."""
        return Machine.model_validate(self.info.machine)

    @cached_property
    def machine(self) -> Machine:
        return for_computing(self.whole_machine)

    @cached_property
    def after(self) -> Machine | None:
        """The machine once the load had ended."""
        found = self._fact("machine_after", Machine)
        return for_computing(found) if found else None

    @cached_property
    def kernel_log(self) -> KernelLog | None:
        return self._fact("kernel_log", KernelLog)

    @cached_property
    def gpus(self) -> dict[str, Gpu]:
        """The GPUs that answer, by label. Errors show under load, so they are as it left them."""
        later = {gpu.id: gpu for gpu in self.after.gpus if not gpu.error} if self.after else {}
        answering = [gpu for gpu in self.machine.gpus if not gpu.error]
        return {self.machine.label(gpu): later.get(gpu.id, gpu) for gpu in answering}

    @cached_property
    def interconnect(self) -> Interconnect | None:
        return self._fact("interconnect", Interconnect)

    @cached_property
    def interconnect_after(self) -> Interconnect | None:
        return self._fact("interconnect_after", Interconnect)

    def path(self, address: str | None) -> PciePath:
        """Return a device's PCIe path before the load, or one of which nothing is known."""
        paths = self.interconnect.paths if self.interconnect else {}
        return paths.get(address or "", _UNKNOWN_PATH)

    @cached_property
    def devices(self) -> dict[str, Device]:
        return {device.label: device for device in self.machine.devices}

    def gpu(self, label: str) -> Gpu | None:
        return self.machine.gpu(self.devices[label].gpu) if label in self.devices else None

    def reference(self, label: str) -> Reference | None:
        """Return a device's reference figures. A part of a GPU has none."""
        gpu = self.gpu(label)
        return self.model_of(gpu) if gpu and self.devices[label].whole else None

    def model_of(self, gpu: Gpu) -> Reference | None:
        """Return what the table of references says of a GPU's model."""
        found = self.info.facts.get("references", {}).get(gpu.pci_id)
        return Reference.model_validate(found) if found else None

    def seen_by_torch(self, label: str) -> SeenGpu | None:
        framework = self.checks[label].framework if label in self.checks else None
        return framework.gpus[0] if framework and framework.gpus else None

    def by_device(self, case: str) -> dict[str, Trial]:
        """Return each device's trial of one kind: any of `DEVICE_CASES`."""
        found = {str(trial.axes["device"]): trial for trial in self.trials if trial.case == case}
        return {label: found[label] for label in (*self.devices, CPU) if label in found}

    def trial(self, case: str) -> Trial | None:
        return next((trial for trial in self.trials if trial.case == case), None)

    @cached_property
    def check_trials(self) -> dict[str, Trial]:
        return self.by_device("check")

    @cached_property
    def shared_in_checks(self) -> set[str]:
        """The ids of the GPUs that had a second process while a check or a retry took a figure."""
        checks = (trial for trial in self.trials if trial.case in ("check", "retry"))
        during = (usage for trial in checks for each in trial.measurements for usage in each.usage)
        return {usage.gpu for usage in during if (usage.peak_processes or 0) > 1}

    @cached_property
    def checks(self) -> dict[str, CheckDetails]:
        """What the check of each device reported."""
        return {label: CheckDetails.of(trial) for label, trial in self.check_trials.items()}

    @cached_property
    def burn_ins(self) -> dict[str, CheckDetails]:
        """What the burn-in of each device reported."""
        return {label: CheckDetails.of(each) for label, each in self.by_device("burn_in").items()}

    def facts(self, name: str) -> dict[str, dict[str, Any]]:
        """Return one part of `checks` as plain data, for the devices that have it."""
        parts = {label: getattr(details, name) for label, details in self.checks.items()}
        return {label: part.model_dump() for label, part in parts.items() if part}
