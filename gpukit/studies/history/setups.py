"""What a run ran on: the software, and the number, firmware, links and limits of the GPUs."""

from collections.abc import Iterable, Mapping
from typing import Any

from gpukit.machine.gpu import Gpu
from gpukit.machine.inventory import Machine
from gpukit.parse.common import card_of
from gpukit.studies.compare.stored import StoredFacts
from gpukit.studies.history.details import WHOLE_NODE, Card, CountDetails, GpuDetails
from gpukit.studies.node_check.displays import for_computing
from gpukit.studies.node_check.evidence import Evidence
from gpukit.studies.recorded_run import RecordedRun
from gpukit.studies.transfer import mercury_stack
from gpukit.sweep.details import SweepDetails
from gpukit.sweep.versions import recorded_versions

GpuSetups = dict[str, dict[str, str]]
"""For each part, such as the firmware, what each GPU has."""


def gpu_setups(machine: Machine, evidence: Evidence | None) -> GpuSetups:
    """Describe each GPU. Only a node check has `evidence` of their slots and links under load."""
    gpus = {machine.label(gpu): gpu for gpu in machine.gpus}
    return {
        "firmware": {label: gpu.vbios or "?" for label, gpu in gpus.items()},
        "link": {label: _host_link(gpu, label, evidence) for label, gpu in gpus.items()},
        "GPU links": {label: _peer_links(gpu) for label, gpu in gpus.items()},
        "power limit": {
            label: f"{gpu.power_limit_w:.0f} W" if gpu.power_limit_w else ""
            for label, gpu in gpus.items()
        },
    }


def _host_link(gpu: Gpu, label: str, evidence: Evidence | None) -> str:
    """Name the link that a GPU was built with. One that has degraded in its slot keeps the name.

    Where the slot is unknown, as in a virtual machine, the link under load must stand for it.
    """
    if gpu.c2c:
        return "NVLink-C2C"
    generations, widths = [gpu.max_link_generation], [gpu.max_link_width]
    if evidence:
        path = evidence.path(gpu.address)
        if path.slot_width and not evidence.machine.virtual:
            generations.append(path.slot_generation)
            widths.append(path.slot_width)
        elif label in evidence.check_trials:
            readings = evidence.check_trials[label].measurements
            during = [usage for each in readings for usage in each.usage if usage.gpu == gpu.id]
            generations.append(max((u.link_generation or 0 for u in during), default=0))
            widths.append(max((u.link_width or 0 for u in during), default=0))
    generation, width = (min(filter(None, each), default=0) for each in (generations, widths))
    return f"PCIe {generation} x{width}" if generation and width else ""


def _peer_links(gpu: Gpu) -> str:
    if gpu.links is None:
        return ""
    return str(sum(link.up for link in gpu.links))


def joined(values: Iterable[str]) -> str:
    """Write what some GPUs have, each value once."""
    return ", ".join(sorted(set(values) - {""}))


def link_of(device: str, between_gpus: bool, gpus: GpuSetups) -> str:
    """Name what a copy of one GPU, or of the whole node, goes over."""

    def part(name: str) -> str:
        return joined(gpus[name].values()) if device == WHOLE_NODE else gpus[name].get(device, "")

    if between_gpus and part("GPU links") not in ("", "0"):
        return f"{part('GPU links')} GPU links"
    return part("link")


def differing_gpus(gpus: GpuSetups) -> GpuDetails:
    """Keep the parts in which a node's GPUs differ. The node's `setup` has the others."""
    return GpuDetails(gpu_setup={p: own for p, own in gpus.items() if len(set(own.values())) > 1})


def cards_of(machine: Machine) -> GpuDetails:
    return GpuDetails(cards={machine.label(g): Card(g.address or g.id, g.id) for g in machine.gpus})


def setup_of(run: RecordedRun, gpus: GpuSetups) -> dict[str, str]:
    """Name the versions of a run's software and firmware, and what identifies its hardware."""
    machine = run.machine
    setup = {
        "host": machine.host,
        "driver": ", ".join(driver.version or "?" for driver in machine.drivers),
        **{part: joined(own.values()) for part, own in gpus.items()},
        "kernel": machine.kernel,
        "system": machine.system,
        "CPU": machine.cpus.model,
        "GPU serials": ", ".join(gpu.serial for gpu in machine.gpus if gpu.serial),
    }
    return versions_of(run) | {name: value for name, value in setup.items() if value}


def versions_of(run: RecordedRun) -> dict[str, str]:
    """Collect the versions of gpukit, and those that a run's workloads, stacks or commands had."""
    versions = recorded_versions(run.info)
    for name in ("NVIDIA driver", "AMD driver"):  # the inventory has them
        versions.pop(name, None)
    stacks: dict[Any, Mapping[str, str]] = {}
    if run.info.notebook == "compare":
        stacks |= StoredFacts.of(run.info).versions
    for trial in run.trials:
        versions |= (trial.details.get("framework") or {}).get("versions", {})
        if trial.stack and (seen := SweepDetails.of(trial).versions):
            stacks[trial.stack] = seen
        if run.info.notebook == "transfer":
            versions |= mercury_stack.versions(trial)
    for stack, own in stacks.items():
        versions |= {f"{name} of {stack}": version for name, version in own.items()}
    versions["gpukit"] = run.info.versions.get("gpukit", "")
    return {name: version for name, version in versions.items() if version}


def count_gpus(run: RecordedRun, evidence: Evidence | None) -> CountDetails:
    """Count the GPUs of a run's machine. A job or a container sees others' GPUs only on the bus."""
    machine = evidence.machine if evidence else for_computing(run.machine)
    cards = [card for card in machine.cards or () if card.responds]
    # The partitions of an AMD card are listed as GPUs of their own.
    listed = {g.id if g.vendor == "nvidia" else card_of(g.id) for g in machine.gpus if not g.error}
    number = max(len(listed), len({card_of(card.address) for card in cards}))
    if machine.confinement:
        may_have_more = not machine.cards
    else:
        may_have_more = machine.cards is None and not machine.gpus
        # A card that the driver has dropped may stay on the bus.
        if listed and {card.vendor for card in cards} <= {gpu.vendor for gpu in machine.gpus}:
            number = len(listed) + sum(card.kernel_driver == "vfio-pci" for card in cards)
    return CountDetails(
        gpu_count=number,
        may_have_more=may_have_more,
        count_was_expected=bool(evidence and evidence.params.expect.gpus == number),
        gpu_model=joined(gpu.name or "" for gpu in machine.gpus),
        cpus=f"{machine.cpus.online} × {machine.cpus.model}",
    )
