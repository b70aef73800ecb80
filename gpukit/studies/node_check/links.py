"""The links between GPUs: how many are up, how fast they are, and the state of their fabric."""

from collections.abc import Iterator, Sequence
from typing import Literal

from gpukit.machine.gpu import Gpu, Link
from gpukit.records import Finding, Outcome
from gpukit.studies.node_check.evidence import Evidence, GpuFinding, group_findings
from gpukit.studies.node_check.hardware import ASK_PROVIDER
from gpukit.text import count

_NAMES = {"nvidia": "NVLink", "amd": "xGMI link"}
WHOLE_BOARD = 8  # GPUs
_REPAIR = "Reboot, and check again. If it recurs, have the GPU and its board or bridge looked at."
_BRIDGES = "See that every bridge is fitted."
_FABRIC_MANAGER = (
    "See that nvidia-fabricmanager is running, and of the driver's version. Its log is "
    "/var/log/fabricmanager.log. In a virtual machine, ask the provider."
)


def findings(evidence: Evidence) -> Iterator[Finding]:
    checks = {"links.up": _links_up, "links.speed": _link_speed, "links.fabric": _fabric}
    for check, judge in checks.items():
        by_gpu = {label: judge(gpu, evidence) for label, gpu in evidence.gpus.items()}
        yield from group_findings(check, by_gpu)
    switched = next(filter(is_switched, evidence.gpus.values()), None)
    gpus = _on_the_bus(switched, evidence) if switched else 0
    if WHOLE_BOARD / 2 < gpus < WHOLE_BOARD and evidence.params.expect.gpus is None:
        message = f"There are {gpus} GPUs, on a board with switches for {WHOLE_BOARD}."
        advice = "One may be lost. If that is all that you were given, set expect.gpus."
        yield Finding(check="links.board", status="warn", message=message, advice=advice)


def live_links(gpu: Gpu) -> list[Link]:
    return [link for link in gpu.links or () if link.up]


def is_switched(gpu: Gpu) -> bool:
    return any(link.to == "switch" for link in live_links(gpu))


def links_due(gpu: Gpu, evidence: Evidence) -> int:
    """Count the links that should be up: as promised, as the model has, or as its neighbours."""
    if evidence.params.expect.nvlinks is not None:
        return evidence.params.expect.nvlinks
    if gpu.mig is not None:  # which turns the links off
        return 0
    model, up = evidence.model_of(gpu), len(live_links(gpu))
    counts = [len(live_links(other)) for other in _alike(gpu, evidence)]
    wiring = _wiring(gpu, evidence)
    if wiring == "board":
        return (model.links if model else None) or max(counts) or 1
    if wiring == "part of a board":
        return 0 if up else max(counts)
    if up:  # AMD's older boards give some GPUs more links than others
        return max(counts) if gpu.vendor == "nvidia" else 0
    # Bridges join cards in pairs, so they cannot leave one out of an even number.
    is_left_out = counts.count(0) == 1 and len(counts) % 2 == 0
    return max(counts) if is_left_out and len(counts) == _on_the_bus(gpu, evidence) else 0


def _wiring(gpu: Gpu, evidence: Evidence) -> Literal["board", "part of a board", "cards"]:
    """Tell how a GPU is joined to others. On part of a board, some links lead to no GPU of ours."""
    model, alike = evidence.model_of(gpu), _alike(gpu, evidence)
    if any(map(is_switched, alike)):
        return "board"
    is_listed_so = bool(model and model.links and not model.bridged)
    if not (is_listed_so or _has_switches(gpu, evidence) or "SXM" in (gpu.name or "")):
        return "cards"
    gpus = _on_the_bus(gpu, evidence)
    is_shared = evidence.machine.virtual and gpus < WHOLE_BOARD
    # MIG turns off the far ends of a neighbour's links, and may be on in a GPU that is not ours.
    may_have_mig = len(alike) < gpus and not _has_switches(gpu, evidence)
    if gpus == 1 or is_shared or may_have_mig or any(other.mig is not None for other in alike):
        return "part of a board"
    return "board"


def _has_switches(gpu: Gpu, evidence: Evidence) -> bool:
    return bool(gpu.fabric or (evidence.interconnect and evidence.interconnect.nvswitches))


def _alike(gpu: Gpu, evidence: Evidence) -> list[Gpu]:
    return [other for other in evidence.gpus.values() if other.pci_id == gpu.pci_id]


def _on_the_bus(gpu: Gpu, evidence: Evidence) -> int:
    """Count the GPUs of a model, with those that are other jobs'."""
    cards = [card for card in evidence.machine.cards or () if card.pci_id == gpu.pci_id]
    return max(len(cards), len(_alike(gpu, evidence)))


def _links_up(gpu: Gpu, evidence: Evidence) -> GpuFinding | None:
    name, promised = _NAMES[gpu.vendor], evidence.params.expect.nvlinks
    if gpu.links is None:
        return _unreadable(gpu, evidence)
    up, due = len(live_links(gpu)), links_due(gpu, evidence)
    if up < due:
        return _too_few(gpu, due, evidence)
    if promised is not None:
        return GpuFinding("pass", f"{count(up, name)} up, where {due} are expected.")
    return _some_up(gpu, evidence) if up else _none_needed(gpu, evidence)


def _unreadable(gpu: Gpu, evidence: Evidence) -> GpuFinding | None:
    if not evidence.interconnect:  # an earlier release did not read them
        return None
    why = gpu.unknown.get("links", "not reported")
    status: Outcome = "warn" if evidence.params.expect.nvlinks else "skip"
    return GpuFinding(status, f"its {_NAMES[gpu.vendor]}s cannot be read ({why}).")


def _too_few(gpu: Gpu, due: int, evidence: Evidence) -> GpuFinding:
    name, up = _NAMES[gpu.vendor], len(live_links(gpu))
    down = [str(number) for number, link in enumerate(gpu.links or ()) if not link.up]
    which = f" (down: {', '.join(down)})" if up and len(down) == due - up else ""
    message = f"{up or 'none'} of {count(due, name)} {'is' if up <= 1 else 'are'} up{which}."
    if due == 1:
        message = f"no {name} is up."
    if gpu.mig is not None:
        return GpuFinding("fail", f"{message} MIG is on.", "Have MIG turned off.", "input")
    model, alike = evidence.model_of(gpu), _alike(gpu, evidence)
    most = (model and model.links) or max(len(other.links or ()) for other in alike)
    was_given_none = _wiring(gpu, evidence) != "board" and not any(map(live_links, alike))
    if was_given_none or up >= most > 0:  # more were promised than this machine can have
        return GpuFinding("fail", message, ASK_PROVIDER, "input")
    advice = _REPAIR
    if not up and _has_switches(gpu, evidence):
        advice = f"See that nvidia-fabricmanager is running. {_REPAIR}"
    return GpuFinding("fail", message, advice, "hardware")


def _some_up(gpu: Gpu, evidence: Evidence) -> GpuFinding:
    model, up = evidence.model_of(gpu), len(live_links(gpu))
    links = count(up, _NAMES[gpu.vendor])
    if model and model.bridged and up < (model.links or 0):
        message = f"{links} up, where a full set of bridges gives {model.links}."
        return GpuFinding("warn", message, _BRIDGES, "hardware")
    return GpuFinding("pass", f"{links} up{', to switches' if is_switched(gpu) else ''}.")


def _none_needed(gpu: Gpu, evidence: Evidence) -> GpuFinding:
    """Describe a GPU that has no link up, and of which none can be demanded."""
    name, alike = _NAMES[gpu.vendor], _alike(gpu, evidence)
    if gpu.mig is not None:
        return GpuFinding("skip", f"MIG is on, so it uses no {name}.")
    if _wiring(gpu, evidence) == "cards":
        unlinked = [other for other in alike if not live_links(other)]
        if 1 < len(unlinked) < len(alike):
            return GpuFinding(
                "warn", f"no {name} is up, though other such cards are bridged.", _BRIDGES
            )
        return GpuFinding("skip", f"no {name} is in use, as on a card without a bridge.")
    if _on_the_bus(gpu, evidence) == 1:
        return GpuFinding("skip", f"no {name} is up, and a lone GPU needs none.")
    message = f"no {name} is up. A machine with part of a board may be given none."
    return GpuFinding("warn", message, "If they were promised, set expect.nvlinks.", "input")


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
        why = fabric.error if fabric.state == "complete" else f"state: {fabric.state}"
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


def ring_gb_s(team: Sequence[Gpu], evidence: Evidence) -> float | None:
    """Add up the links of the worst-joined GPU of a mesh. None unless links reach all of them."""
    by_address = {gpu.address: gpu for gpu in team}
    neighbours = {
        gpu.address: {link.to for link in live_links(gpu) if link.to and link.to in by_address}
        for gpu in team
    }
    reached = {team[0].address}
    for _ in team:
        reached |= {address for each in reached for address in neighbours[each]}
    if len(reached) < len(team):
        return None
    rates = [
        direct_gb_s(gpu, [by_address[address] for address in neighbours[gpu.address]], evidence)
        for gpu in team
    ]
    return min(rate or 0 for rate in rates) or None
