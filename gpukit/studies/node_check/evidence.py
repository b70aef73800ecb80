"""Everything that the node check's findings are drawn from."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from gpukit.machine.gpu import Device, Gpu
from gpukit.machine.inventory import Machine
from gpukit.machine.kernel_log import KernelLog
from gpukit.machine.pci import Card
from gpukit.machine.references import Reference
from gpukit.records import Fault, Finding, Outcome, RunInfo, Trial
from gpukit.studies.node_check.details import CheckDetails
from gpukit.studies.node_check.params import NodeCheck

CPU = "CPU"
_MANAGEMENT_DISPLAYS = {"1002:515e", "1002:4752"}  # ATI ES1000 and Rage XL, on older servers


class GpuFinding(NamedTuple):
    """A finding about one GPU."""

    status: Outcome
    message: str
    advice: str = ""
    fault: Fault | None = None


def group_findings(check: str, by_gpu: Mapping[str, GpuFinding | None]) -> list[Finding]:
    """Make one finding for all the GPUs of which the same is said."""
    labels: dict[GpuFinding, list[str]] = {}
    for label, finding in by_gpu.items():
        if finding:
            labels.setdefault(finding, []).append(label)
    return [
        Finding(
            check=check,
            status=status,
            message=f"{join_labels(gpus)}: {message}",
            advice=advice,
            fault=fault,
        )
        for (status, message, advice, fault), gpus in labels.items()
    ]


def join_labels(labels: Iterable[str]) -> str:
    """Write `GPU 0, 1, 3` for three GPUs."""
    return ", ".join(labels).replace(", GPU ", ", ")


def display_only(machine: Machine) -> list[Card]:
    """Find the cards that are there to drive a screen, beside the ones that compute."""
    cards = machine.cards or ()
    listed = {gpu.address for gpu in machine.gpus}

    def is_odd_one_out(card: Card) -> bool:
        others = [other for other in cards if other is not card]
        if not others or any(other.pci_id == card.pci_id for other in others):
            return False
        return card.address not in listed or all(other.vendor != card.vendor for other in others)

    return [
        card
        for card in cards
        if card.pci_id in _MANAGEMENT_DISPLAYS or (card.boot_display and is_odd_one_out(card))
    ]


def for_computing(machine: Machine) -> Machine:
    """Return the machine without its display-only cards."""
    displays = {card.address for card in display_only(machine)}
    cards = tuple(card for card in machine.cards or () if card.address not in displays)
    gpus = tuple(gpu for gpu in machine.gpus if gpu.address not in displays)
    vendors = {card.vendor for card in cards} | {gpu.vendor for gpu in gpus}
    return machine.model_copy(
        update={
            "cards": None if machine.cards is None else cards,
            "gpus": gpus,
            "devices": tuple(d for d in machine.devices if d.gpu in {gpu.id for gpu in gpus}),
            "drivers": tuple(d for d in machine.drivers if d.vendor in vendors or not displays),
        }
    )


def has_no_gpu(machine: Machine) -> bool:
    return not (machine.cards or machine.gpus or machine.drivers)


@dataclass(frozen=True)
class Evidence:
    """A node check's records, looked up by device."""

    params: NodeCheck
    info: RunInfo
    trials: Sequence[Trial]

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
        found = self.info.facts.get("machine_after")
        return for_computing(Machine.model_validate(found)) if found else None

    @cached_property
    def kernel_log(self) -> KernelLog | None:
        found = self.info.facts.get("kernel_log")
        return KernelLog.model_validate(found) if found else None

    @cached_property
    def devices(self) -> dict[str, Device]:
        return {device.label: device for device in self.machine.devices}

    def gpu(self, label: str) -> Gpu | None:
        return self.machine.gpu(self.devices[label].gpu) if label in self.devices else None

    def reference(self, label: str) -> Reference | None:
        """Return a device's reference figures. A part of a GPU has none."""
        gpu = self.gpu(label)
        found = self.info.facts.get("references", {}).get(gpu.pci_id) if gpu else None
        return Reference.model_validate(found) if found and self.devices[label].whole else None

    def by_device(self, case: str) -> dict[str, Trial]:
        """Return each device's trial of one kind: `check` or `retry`."""
        found = {str(trial.axes["device"]): trial for trial in self.trials if trial.case == case}
        return {label: found[label] for label in (*self.devices, CPU) if label in found}

    def trial(self, case: str) -> Trial | None:
        return next((trial for trial in self.trials if trial.case == case), None)

    @cached_property
    def checks(self) -> dict[str, CheckDetails]:
        """What the check of each device reported."""
        return {label: CheckDetails.of(trial) for label, trial in self.by_device("check").items()}

    def facts(self, name: str) -> dict[str, dict[str, Any]]:
        """Return one part of `checks` as plain data, for the devices that have it."""
        parts = {label: getattr(details, name) for label, details in self.checks.items()}
        return {label: part.model_dump() for label, part in parts.items() if part}
