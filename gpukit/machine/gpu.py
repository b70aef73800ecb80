"""GPUs as their drivers describe them, in the same terms for both vendors."""

from typing import Any, Literal

from gpukit.parse.lspci import Vendor
from gpukit.records import Record
from gpukit.tables import html_table
from gpukit.text import format_size

VENDOR_NAMES = {"nvidia": "NVIDIA", "amd": "AMD"}


class Tenant(Record):
    """A process that is using a GPU."""

    pid: int
    memory_bytes: int | None = None


class Instance(Record):
    """A MIG instance."""

    uuid: str
    name: str | None = None
    legacy_id: str | None = None


class Link(Record):
    """One NVLink or xGMI link of a GPU."""

    up: bool
    gb_s: float | None = None
    """In one direction."""
    to: str | None = None
    """Its far end: `switch`, or a GPU's PCI address."""


class Fabric(Record):
    """A GPU's place in the NVSwitch fabric, from Hopper on."""

    state: Literal["not started", "in progress", "complete"]
    error: str | None = None
    """Why the GPU could not join."""
    unhealthy: bool = False
    degraded: bool = False


class Gpu(Record):
    vendor: Vendor
    index: int
    """Its number in nvidia-smi or amd-smi. CUDA and HIP may count differently."""
    error: str | None = None
    """Why the driver, which lists it, cannot reach it."""
    name: str | None = None
    uuid: str | None = None
    serial: str | None = None
    address: str | None = None
    pci_id: str | None = None
    vbios: str | None = None
    architecture: str | None = None
    """Such as sm_90."""
    virtual: bool | None = None
    """It was handed to a virtual machine."""
    vgpu: bool | None = None
    """It is a share of a card, which other virtual machines use in turn."""
    numa_node: int | None = None
    memory_bytes: int | None = None
    used_bytes: int | None = None
    use_percent: float | None = None
    tenants: tuple[Tenant, ...] | None = None
    power_limit_w: float | None = None
    default_power_limit_w: float | None = None
    throttles: tuple[str, ...] | None = None
    """What held its clocks down when it was read."""
    max_clock_mhz: float | None = None
    max_memory_clock_mhz: float | None = None
    memory_bus_bits: int | None = None
    max_link_generation: int | None = None
    """Of PCIe, as are the widths."""
    max_link_width: int | None = None
    link_generation: int | None = None
    link_width: int | None = None
    c2c: bool | None = None
    """It reaches its CPU by NVLink-C2C, and hardly uses PCIe."""
    links: tuple[Link, ...] | None = None
    fabric: Fabric | None = None
    link_errors: dict[str, int] = {}
    """The counters of its PCIe, NVLink and xGMI links that can be read."""
    ecc_enabled: bool | None = None
    ecc_corrected: int | None = None
    """Since the driver was loaded, as is `ecc_uncorrected`."""
    ecc_uncorrected: int | None = None
    lifetime_ecc_corrected: int | None = None
    lifetime_ecc_uncorrected: int | None = None
    sram_threshold_exceeded: bool | None = None
    repair_pending: bool | None = None
    """A memory channel or a group of cores waits to be replaced by a spare."""
    unrepairable: bool | None = None
    remapped: int | None = None
    """Rows of memory replaced by spares; on older GPUs and AMD's, pages retired."""
    remap_pending: bool | None = None
    remap_failed: bool | None = None
    recovery: str | None = None
    """What the driver wants done before the GPU is used again, or `none`."""
    mig: tuple[Instance, ...] | None = None
    """None unless MIG is on."""
    unknown: dict[str, str] = {}
    """Why a field has no value."""

    @property
    def id(self) -> str:
        known = self.uuid if self.vendor == "nvidia" else self.address
        return known or f"{self.vendor}{self.index}"

    @property
    def has_lowered_power_limit(self) -> bool:
        limit, default = self.power_limit_w, self.default_power_limit_w
        return bool(limit and default and limit < 0.98 * default)

    def as_row(self) -> dict[str, Any]:
        return {
            "GPU": self.index,
            "model": self.name,
            "memory": format_size(self.memory_bytes) if self.memory_bytes else None,
            "PCI address": self.address,
            "NUMA node": self.numa_node,
            "UUID": self.uuid,
            "error": self.error,
        }

    def _repr_html_(self) -> str:
        return html_table([self.as_row()])


class Driver(Record):
    vendor: Vendor
    tool: str | None = None
    """The vendor's management command, if one is on PATH."""
    version: str | None = None
    cuda: str | None = None
    fault: Literal["no_library", "not_loaded", "mismatch", "hung", "error"] | None = None
    message: str = ""


class Device(Record):
    """What a job can be given: a GPU, a MIG instance, or a partition of an AMD GPU."""

    label: str
    vendor: Vendor
    gpu: str
    """The id of the GPU that it is, or is part of."""
    selector: str
    """What names it in CUDA_VISIBLE_DEVICES or HIP_VISIBLE_DEVICES."""
    aliases: tuple[str, ...] = ()
    """Other ids by which a mask or a slot may name it."""
    whole: bool = True
