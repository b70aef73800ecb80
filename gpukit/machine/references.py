"""The figures that a GPU model should reach."""

from collections.abc import Sequence, Set
from pathlib import Path
from typing import Annotated, Literal, Self

import yaml
from pydantic import Field, model_validator

from gpukit.machine.gpu import Gpu
from gpukit.params.document import Document
from gpukit.params.model import Section, validate
from gpukit.params.types import PciId, Positive, Text

Precision = Literal["bf16", "fp16", "fp8", "tf32", "fp32", "fp64"]
Metric = Literal[
    "matmul_bf16",
    "matmul_fp16",
    "matmul_fp8",
    "matmul_tf32",
    "matmul_fp32",
    "matmul_fp64",
    "triad",
    "host_to_device",
    "device_to_host",
    "gpu_to_gpu",
    "gpt2_bf16",
    "gpt2_fp16",
    "gpt2_fp32",
    "resnet50_fp16",
    "resnet50_fp32",
]
_SHIPPED = Path(__file__).with_name("references.yml")


class Figures(Section):
    source: Text
    kind: Literal["peak", "typical"]
    """A datasheet's limit, or what a healthy card has been measured to reach."""
    values: dict[Metric, Annotated[float, Field(gt=0)]]


class Reference(Section):
    name: Text
    pci_ids: list[PciId] = Field(min_length=1)
    figures: list[Figures] = []
    shapes: dict[Precision, tuple[Positive, Positive, Positive]] = {}
    """Matrix shapes, as m, n and k, that are known to be fast on this model."""

    links: Positive | None = None
    """How many NVLink or xGMI links are up on a healthy one."""
    link_gb_s: Annotated[float, Field(gt=0)] | None = None
    """The rate of each, in one direction."""
    bridged: bool = False
    """Its links need a bridge, which a healthy machine may lack."""

    @model_validator(mode="after")
    def _peaks_last(self) -> Self:
        self.figures.sort(key=lambda figures: figures.kind == "peak")
        return self

    def figures_with(self, metric: str) -> Figures | None:
        """Return the best evidence for a metric: a measured figure, or else the datasheet's."""
        return next((figures for figures in self.figures if metric in figures.values), None)


class _Table(Section):
    sources: list[Text] = []
    """A place for YAML anchors."""
    gpus: list[Reference]


def look_up(gpus: Sequence[Gpu], user_files: Sequence[Path]) -> dict[str, Reference]:
    """Find the entry for each PCI id among the GPUs. A later file's figures come first."""
    pci_ids = {gpu.pci_id for gpu in gpus if gpu.pci_id}
    entries = _shipped_entries(pci_ids)
    for path in user_files:
        entries += validate(_Table, Document.read(path)).gpus
    found: dict[str, Reference] = {}
    for entry in entries:
        for pci_id in pci_ids.intersection(entry.pci_ids):
            earlier = found.get(pci_id, Reference(name="", pci_ids=[pci_id]))
            merged = dict(earlier) | {key: getattr(entry, key) for key in entry.model_fields_set}
            merged["pci_ids"] = [pci_id]
            merged["figures"] = entry.figures + earlier.figures
            merged["shapes"] = earlier.shapes | entry.shapes
            found[pci_id] = Reference(**merged)
    return found


def model_name(pci_id: str | None) -> str | None:
    """Name the model that has a PCI id."""
    return next((entry.name for entry in _shipped_entries({pci_id or ""})), None)


def _shipped_entries(pci_ids: Set[str]) -> list[Reference]:
    """Read the shipped entries for some ids. Checking them all would slow a health check."""
    table = yaml.load(_SHIPPED.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    return [Reference(**entry) for entry in table["gpus"] if pci_ids & set(entry["pci_ids"])]
