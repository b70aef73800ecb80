"""The first two layers: the PCI bus, and whether the driver sees what is on it."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

from gpukit.machine.gpu import VENDOR_NAMES, Driver
from gpukit.machine.inventory import Machine
from gpukit.machine.pci import Card
from gpukit.parse.common import card_of
from gpukit.records import Fault, Finding
from gpukit.studies.node_check.displays import display_only
from gpukit.studies.node_check.evidence import Evidence, has_no_gpu
from gpukit.studies.node_check.params import Expect
from gpukit.text import count, join_given

ASK_PROVIDER = "Send this report to whoever provides the machine."
SHUT_OUT = "the container lost its access to the GPUs"
SHUT_OUT_ADVICE = (
    "Start the container again. A reload of systemd on the host does this, unless the GPUs are "
    "passed in by CDI, or their /dev/nvidia* files by --device."
)
_DRIVER_FAULTS = {
    "no_library": ("is not installed", "Install it. In a container, pass the GPUs in."),
    "not_loaded": (
        "is not loaded",
        "Load its kernel module, and read dmesg if it will not load. Secure Boot, or a new kernel "
        "that the module was not rebuilt for, are the usual causes.",
    ),
    "mismatch": (
        "and its library are of different versions",
        "The driver was upgraded while the old one was loaded: reboot.",
    ),
    "hung": ("hangs", "A GPU has probably stopped answering. Read dmesg, then reboot."),
    "error": ("does not work", "Read dmesg. If this is a container, restart it."),
}


def pci_findings(evidence: Evidence) -> Iterator[Finding]:
    """Compare the GPUs on the bus with those that were expected."""
    machine, expect = evidence.machine, evidence.params.expect
    for card in display_only(evidence.whole_machine):
        message = f"{card.address} ({card.pci_id}) only drives a display, and is not checked."
        yield Finding(check="pci.display", status="skip", message=message)
    if has_no_gpu(machine):
        yield _no_gpu(expect, evidence.params.load)
        return
    ids = _promised_ids(machine, expect)
    found = ", ".join(f"{number} × {pci_id}" for pci_id, number in Counter(ids).items())
    if expect.gpus is not None and len(ids) != expect.gpus:
        message = f"Expected {count(expect.gpus, 'GPU')}, and found {found or 'none'}."
        yield not_as_promised("pci", message, "hardware" if len(ids) < expect.gpus else "input")
    elif expect.pci_id and set(ids) != {expect.pci_id}:
        message = f"Expected GPUs with PCI id {expect.pci_id}, and found {found or 'none'}."
        yield not_as_promised("pci", message, "input")
    elif not machine.cards:
        message = "The PCI bus shows no GPU from here, so the driver's list stands in for it."
        yield Finding(check="pci", status="skip", message=message)
    else:
        promised = ", as expected" if expect.gpus or expect.pci_id else ""
        yield Finding(check="pci", status="pass", message=f"Found {found}{promised}.")
    for card in machine.cards or ():
        if not card.responds:
            message = f"The GPU at {card.address} has fallen off the bus: it does not answer."
            advice = "Power the machine off and on. If it recurs, have the GPU reseated."
            yield Finding(
                check="pci.lost", status="fail", message=message, advice=advice, fault="hardware"
            )


def not_as_promised(check: str, message: str, fault: Fault) -> Finding:
    """Fail a machine that differs from `expect`. Only a missing GPU is the hardware's fault."""
    return Finding(check=check, status="fail", message=message, advice=ASK_PROVIDER, fault=fault)


def _promised_ids(machine: Machine, expect: Expect) -> list[str]:
    """List the ids to compare with `expect`. A container's bus shows other people's GPUs too."""
    if not machine.cards or _was_given_enough(machine, expect):
        return [gpu.pci_id or "unknown" for gpu in machine.gpus]
    return [card.pci_id for card in machine.cards]


def _was_given_enough(machine: Machine, expect: Expect) -> bool:
    """Tell whether this is a container or a job with at least the GPUs that were expected."""
    if not machine.confinement or expect.gpus is None:
        return False
    return len(machine.gpus) >= expect.gpus


def _no_gpu(expect: Expect, load: bool) -> Finding:
    wanted = expect.gpus or (expect.gpus is None and expect.implies_a_gpu)
    kind = join_given(expect.model, expect.pci_id, joint=" ")
    if wanted:
        amount = count(expect.gpus, "GPU") if expect.gpus else "a GPU"
        message = f"Expected {amount}{f' ({kind})' if kind else ''}, and this machine has no GPU."
        return not_as_promised("pci", message, "hardware" if expect.gpus else "input")
    so = ", so only small CPU versions of the tests can run" if load else ""
    return Finding(
        check="pci",
        status="warn",
        message=f"This machine has no GPU{so}.",
        advice="If it should have one, set expect.gpus, and this becomes a failure.",
    )


def driver_findings(evidence: Evidence) -> Iterator[Finding]:
    """Check that each driver works, and sees the GPUs that it should."""
    machine, expect = evidence.machine, evidence.params.expect
    for driver in machine.drivers:
        yield _driver(driver, machine, expect)
        if not driver.fault and not driver.tool:
            message = "The driver works, but nvidia-smi is not on PATH."
            advice = "Install the driver's utilities."
            yield Finding(
                check="driver.tool", status="warn", message=message, advice=advice, fault="software"
            )
    if expect.model and machine.gpus:
        message = f"Expected {expect.model}, and found {machine.describe_gpus()}."
        if all(_is_model(gpu.name or "", expect.model) for gpu in machine.gpus):
            yield Finding(check="driver.model", status="pass", message=message)
        else:
            yield not_as_promised("driver.model", message, "input")
    yield from _short_of_allocation(evidence.whole_machine)
    if evidence.params.load:
        yield from _hidden(machine, expect)


def _is_model(name: str, model: str) -> bool:
    """Tell whether a name holds the model's whole words, so that an A100 is no A10."""
    words, wanted = (re.findall(r"[a-z0-9]+", text.lower()) for text in (name, model))
    return all(
        any(re.fullmatch(rf"{w}(\d?)" if w.isalpha() else w, x) for x in words) for w in wanted
    )


def is_shut_out(driver: Driver, machine: Machine) -> bool:
    """Tell whether NVML gives the answer of a container whose cgroup has dropped its GPUs."""
    return machine.confinement == "container" and driver.message == "Unknown Error"


def _driver(driver: Driver, machine: Machine, expect: Expect) -> Finding:
    finding = partial(Finding, check="driver")
    name = join_given("The", VENDOR_NAMES[driver.vendor], "driver", driver.version, joint=" ")
    cards = [card for card in machine.cards or () if card.vendor == driver.vendor]
    gpus = [gpu for gpu in machine.gpus if gpu.vendor == driver.vendor]
    if driver.fault:
        return _broken_driver(name, driver, cards, machine)
    if lost := [f"{machine.label(gpu)} ({gpu.error})" for gpu in gpus if gpu.error]:
        message = f"{name} cannot reach {', '.join(lost)}."
        advice = "Read the Xid events in dmesg, and reboot. If it recurs, report the GPU."
        return finding(status="fail", message=message, advice=advice, fault="hardware")
    if len(gpus) >= len(cards) or _was_given_enough(machine, expect):
        cuda = f" (CUDA {driver.cuda})" if driver.cuda else ""
        return finding(status="pass", message=f"{name}{cuda} sees {machine.describe_gpus()}.")
    seen = {card_of(gpu.address) for gpu in gpus if gpu.address}
    missing = [card for card in cards if card_of(card.address) not in seen]
    addresses = ", ".join(card.address for card in missing)
    message = f"{name} sees {len(gpus)} of {len(cards)} GPUs; not {addresses}.{_held(missing)}"
    if gpus and all(card.kernel_driver == "vfio-pci" for card in missing):
        advice = "They are kept for virtual machines. Check them from inside those."
        return finding(status="warn", message=message, advice=advice, fault="input")
    if machine.confinement and gpus and expect.gpus is None:
        message += f" This is a {machine.confinement}, which may have been given only some."
        advice = "Set expect.gpus to the number that you were given."
        return finding(status="warn", message=message, advice=advice, fault="input")
    if machine.confinement and len(machine.gpus) in (0, machine.allocated):
        message += f" This {machine.confinement} was given no more."
        return finding(status="fail", message=message, advice="Ask for the GPUs.", fault="input")
    advice = "Look in dmesg for why the driver did not take them."
    return finding(status="fail", message=message, advice=advice, fault="driver")


def _broken_driver(name: str, driver: Driver, cards: Sequence[Card], machine: Machine) -> Finding:
    failure = partial(Finding, check="driver", status="fail")
    if is_shut_out(driver, machine):
        message = f"{name} answers “Unknown Error”: {SHUT_OUT}."
        return failure(message=message, advice=SHUT_OUT_ADVICE, fault="software")
    if driver.fault == "no_library" and any(card.kernel_driver == "amdgpu" for card in cards):
        message = f"{name} is loaded, but cannot be asked: {driver.message}."
        return failure(
            message=message, advice="Install amd-smi, or set ROCM_PATH.", fault="software"
        )
    state, advice = _DRIVER_FAULTS[driver.fault or "error"]
    message = f"{name} {state}: {driver.message.rstrip('.')}.{_held(cards)}"
    # A container that was given no GPU gets none of the driver's libraries.
    given_none = driver.fault == "no_library" and machine.confinement == "container"
    return failure(message=message, advice=advice, fault="input" if given_none else "driver")


def _held(cards: Sequence[Card]) -> str:
    """Say which other kernel drivers have taken some cards, if any have."""
    others = sorted({card.kernel_driver or "" for card in cards} - {"", "nvidia", "amdgpu"})
    return f" The kernel has given the GPUs to {', '.join(others)}." if others else ""


def _short_of_allocation(machine: Machine) -> Iterator[Finding]:
    """Fail a job that sees fewer GPUs than Slurm gave it. A lost one may leave no trace."""
    shown = max(len(machine.devices), sum(len(gpu.mig or ()) or 1 for gpu in machine.gpus))
    given = machine.allocated or 0
    if shown < given and not any(driver.fault for driver in machine.drivers):
        yield Finding(
            check="driver.allocated",
            status="fail",
            message=f"Slurm gave this job {count(given, 'GPU')}, and it sees {shown or 'none'}.",
            advice="Look in dmesg for a lost GPU, and compare gres.conf with the node's cards.",
            fault="hardware" if machine.gpus else "input",  # with none, it may only be shut out
        )


def _hidden(machine: Machine, expect: Expect) -> Iterator[Finding]:
    usable = {device.gpu for device in machine.devices}
    hidden = [gpu for gpu in machine.gpus if gpu.id not in usable and not gpu.error]
    if not hidden:
        return
    if machine.masks:
        masks = " ".join(f"{name}={value}" for name, value in machine.masks.items())
        cause, advice = f"{masks} hides them", "Unset it to check every GPU."
    elif any(gpu.mig == () for gpu in hidden):
        cause, advice = "MIG is on, with no instances", "Create instances, or turn MIG off."
    else:
        cause, advice = "this user cannot compute on them", "Check access to /dev/kfd and /dev/dri."
    asked = expect.gpus or expect.implies_a_gpu
    yield Finding(
        check="driver.usable",
        status="fail" if not usable and (asked or not machine.masks) else "warn",
        message=f"{len(hidden)} of {count(len(machine.gpus), 'GPU')} went untested: {cause}.",
        advice=advice,
        fault="input",
    )
