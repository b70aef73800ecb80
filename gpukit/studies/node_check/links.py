"""The links between GPUs: how many are up, how fast they are, and the state of their fabric."""

from collections.abc import Iterator, Sequence

from gpukit.machine.gpu import Gpu, Link
from gpukit.records import Finding
from gpukit.studies.node_check.evidence import Evidence, GpuFinding, group_findings
from gpukit.studies.node_check.hardware import ASK_PROVIDER
from gpukit.text import count

_NAMES = {"nvidia": "NVLink", "amd": "xGMI link"}
_WHOLE_BOARD = 8  # GPUs
_REPAIR = "Reboot, and check again. If it recurs, have the GPU and its board or bridge looked at."
_FABRIC_MANAGER = (
    "See that nvidia-fabricmanager is running, and of the driver's version. Its log is "
    "/var/log/fabricmanager.log. In a virtual machine, ask the provider."
)


def findings(evidence: Evidence) -> Iterator[Finding]:
    checks = {"links.up": _links_up, "links.speed": _link_speed, "links.fabric": _fabric}
    for check, judge in checks.items():
        by_gpu = {label: judge(gpu, evidence) for label, gpu in evidence.gpus.items()}
        yield from group_findings(check, by_gpu)


def live_links(gpu: Gpu) -> list[Link]:
    return [link for link in gpu.links or () if link.up]


def is_switched(gpu: Gpu) -> bool:
    return any(link.to == "switch" for link in live_links(gpu))


def links_due(gpu: Gpu, evidence: Evidence) -> int:
    """Count the links that should be up: as promised, as the model has, or as its neighbours."""
    if evidence.params.expect.nvlinks is not None:
        return evidence.params.expect.nvlinks
    model, alike = evidence.model_of(gpu), _alike(gpu, evidence)
    up, most = len(live_links(gpu)), max(len(live_links(other)) for other in alike)
    switched = any(map(is_switched, alike))
    if gpu.mig is not None:  # which turns the links off
        return 0
    if _has_part_of_a_board(gpu, evidence) and not switched:
        return 0 if up else most  # some of its links lead to other people's GPUs
    if model and model.links and not model.bridged:
        return model.links
    if switched:
        return most
    # Without a bridge a card has no links, and AMD's older boards give some GPUs more than others.
    return most if up and gpu.vendor == "nvidia" else 0


def _alike(gpu: Gpu, evidence: Evidence) -> list[Gpu]:
    return [other for other in evidence.gpus.values() if other.pci_id == gpu.pci_id]


def _on_the_bus(gpu: Gpu, evidence: Evidence) -> int:
    """Count the GPUs of a model, with those that are other jobs'."""
    cards = [card for card in evidence.machine.cards or () if card.pci_id == gpu.pci_id]
    return max(len(cards), len(_alike(gpu, evidence)))


def _has_part_of_a_board(gpu: Gpu, evidence: Evidence) -> bool:
    model, gpus = evidence.model_of(gpu), _on_the_bus(gpu, evidence)
    on_a_board = bool(model and model.links and not model.bridged)
    return on_a_board and (gpus == 1 or (bool(evidence.machine.virtual) and gpus < _WHOLE_BOARD))


def _links_up(gpu: Gpu, evidence: Evidence) -> GpuFinding | None:
    name, promised = _NAMES[gpu.vendor], evidence.params.expect.nvlinks
    if gpu.links is None:
        return _unreadable(gpu, evidence)
    up, due = len(live_links(gpu)), links_due(gpu, evidence)
    if up >= due and promised is None:
        return _enough_links(gpu, evidence)
    if up >= due:
        return GpuFinding("pass", f"{count(up, name)} up, where {due} are expected.")
    down = [str(number) for number, link in enumerate(gpu.links) if not link.up]
    which = f" (down: {', '.join(down)})" if up and len(down) == due - up else ""
    message = f"{up or 'none'} of {count(due, name)} {'is' if up <= 1 else 'are'} up{which}."
    if not gpu.links and promised:
        return GpuFinding("fail", message, ASK_PROVIDER, "input")
    if gpu.vendor == "nvidia" and not any(map(live_links, _alike(gpu, evidence))):
        return GpuFinding("fail", message, f"{_FABRIC_MANAGER} If it is, reboot.", "hardware")
    return GpuFinding("fail", message, _REPAIR, "hardware")


def _unreadable(gpu: Gpu, evidence: Evidence) -> GpuFinding | None:
    if not evidence.interconnect:  # an earlier release did not read them
        return None
    message = (
        f"its {_NAMES[gpu.vendor]}s cannot be read ({gpu.unknown.get('links', 'not reported')})."
    )
    return GpuFinding("warn" if evidence.params.expect.nvlinks else "skip", message)


def _enough_links(gpu: Gpu, evidence: Evidence) -> GpuFinding:
    """Describe a GPU that has as many links up as can be asked of it."""
    name, up, model = _NAMES[gpu.vendor], len(live_links(gpu)), evidence.model_of(gpu)
    usual = model.links if model and model.links else 0
    if up and model and model.bridged and up < usual:
        message = f"{count(up, name)} up, where a full set of bridges gives {usual}."
        return GpuFinding("warn", message, "See that every bridge is fitted.", "hardware")
    if up:
        return GpuFinding(
            "pass", f"{count(up, name)} up{', to switches' if is_switched(gpu) else ''}."
        )
    if gpu.mig is not None:
        return GpuFinding("skip", f"MIG is on, so it uses no {name}.")
    if _has_part_of_a_board(gpu, evidence) and _on_the_bus(gpu, evidence) > 1:
        message = f"no {name} is up. A virtual machine with part of a board may be given none."
        return GpuFinding("warn", message, "If they were promised, set expect.nvlinks.", "input")
    if _has_part_of_a_board(gpu, evidence):
        return GpuFinding("skip", f"no {name} is up, and a lone GPU needs none.")
    return GpuFinding("skip", f"it has no {name} bridge." if gpu.links else f"it has no {name}.")


def _link_speed(gpu: Gpu, evidence: Evidence) -> GpuFinding | None:
    if not (rates := _rates([gpu])):
        return None
    if slow := [link for link in live_links(gpu) if is_slow(link, gpu, evidence)]:
        due = _gb_s_due(gpu, evidence)
        message = f"{count(len(slow), 'link')} at {min(rates):g} GB/s, where it should be {due:g}."
        return GpuFinding("fail", message, _REPAIR, "hardware")
    return GpuFinding("pass", f"each link runs at {min(rates):g} GB/s.")


def is_slow(link: Link, gpu: Gpu, evidence: Evidence) -> bool:
    return bool(link.gb_s and link.gb_s < 0.9 * _gb_s_due(gpu, evidence))


def _gb_s_due(gpu: Gpu, evidence: Evidence) -> float:
    model = evidence.model_of(gpu)
    return (model.link_gb_s if model else None) or max(_rates(_alike(gpu, evidence)))


def _rates(gpus: Sequence[Gpu]) -> list[float]:
    return [link.gb_s for gpu in gpus for link in live_links(gpu) if link.gb_s]


def _fabric(gpu: Gpu, _evidence: Evidence) -> GpuFinding | None:
    if not (fabric := gpu.fabric):
        return None
    if fabric.state != "complete" or fabric.error:
        why = fabric.error if fabric.state == "complete" else f"its joining is {fabric.state}"
        message = f"it has not joined the NVSwitch fabric ({why}), so CUDA may not start."
        return GpuFinding("fail", message, _FABRIC_MANAGER, "driver")
    if fabric.unhealthy:
        message = "the driver calls its routes through the NVSwitch fabric unhealthy."
        return GpuFinding("fail", message, _FABRIC_MANAGER, "hardware")
    if fabric.degraded:
        message = "the NVSwitch fabric gives it less than its full bandwidth."
        return GpuFinding("warn", message, _FABRIC_MANAGER, "hardware")
    return GpuFinding("pass", "it has joined the NVSwitch fabric.")


def direct_gb_s(source: Gpu, targets: Sequence[Gpu], evidence: Evidence) -> float | None:
    """Add up the links from a GPU to some others. None unless it has a link to each of them."""
    model, links = evidence.model_of(source), live_links(source)
    usual_gb_s = model.link_gb_s if model else None
    if not links or not all(map(live_links, targets)):
        return None
    if source.vendor == "amd":  # the models whose links are listed have one to each other GPU
        return usual_gb_s and usual_gb_s * min(len(targets), len(links))
    if not all(map(is_switched, [source, *targets])):
        addresses = {target.address for target in targets}
        links = [link for link in links if link.to in addresses]
        if {link.to for link in links} != addresses:
            return None
    return sum(link.gb_s or usual_gb_s or 0 for link in links) or None
