"""Telling the cards that only drive a screen from those that compute."""

from gpukit.machine.inventory import Machine
from gpukit.machine.pci import Card

_MANAGEMENT = {"1002:515e", "1002:4752"}  # ATI ES1000 and Rage XL, on older servers
_INSIDE_A_RYZEN = {
    "1002:13c0", "1002:1506", "1002:150e", "1002:15bf", "1002:15c8", "1002:15d8", "1002:15dd",
    "1002:15e7", "1002:1636", "1002:1638", "1002:164c", "1002:164e", "1002:1681", "1002:1900",
}  # fmt: skip


def display_only(machine: Machine) -> list[Card]:
    """Find the cards that are there to drive a screen, beside the ones that compute."""
    cards = machine.cards or ()
    discrete = [card for card in cards if card.pci_id not in _MANAGEMENT | _INSIDE_A_RYZEN]
    listed = {gpu.address for gpu in machine.gpus}

    def is_display(card: Card) -> bool:
        others = [other for other in discrete if other is not card]
        if card.pci_id in _MANAGEMENT:
            return True
        if card.pci_id in _INSIDE_A_RYZEN:
            return bool(others) or card.address not in listed
        beside_nvidia = bool(others) and all(other.vendor == "nvidia" for other in others)
        if card.vendor == "amd" and beside_nvidia:
            return card.boot_display or (card.vga and card.address not in listed)
        rivals = [other for other in others if other.vendor == card.vendor or not other.vga]
        if not card.boot_display or not rivals or any(o.pci_id == card.pci_id for o in others):
            return False
        # A card that NVIDIA's driver has taken and does not list has failed to start.
        return card.address not in listed and card.responds and card.kernel_driver != "nvidia"

    return list(filter(is_display, cards))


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
