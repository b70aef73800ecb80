"""The parameters of the node check."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from gpukit.machine.references import Precision
from gpukit.params.model import Params, Section
from gpukit.params.types import (
    Count,
    Duration,
    Fraction,
    PciId,
    Positive,
    Size,
    Text,
    Texts,
    Timeout,
    as_bytes,
    one_or_many,
)
from gpukit.studies.node_check.container_params import ContainerCheck, Containers


def _check_version(text: str) -> str:
    if not re.fullmatch(r"(>= *)?\d{1,9}(\.\d{1,9})*\+?", text):
        raise ValueError(f'{text!r} is not a version: write it like 580, "580.65" or 570+')
    return text


def _check_has_unit(size_bytes: int) -> int:
    if size_bytes < 1 << 20:
        raise ValueError(f"{size_bytes} bytes is too little: give a unit, as in 80GB")
    return size_bytes


def _as_gbit_s(value: Any) -> Any:
    """Let a rate have its unit, as in `400Gb/s` or `400G`."""
    return re.sub(r" *G(b|bit)?(/s|/sec|ps)?$", "", value) if isinstance(value, str) else value


Memory = Annotated[int, BeforeValidator(as_bytes), AfterValidator(_check_has_unit)]
PlantedFault = Literal["memory", "matmul", "repeatability", "fingerprints", "collectives", "loss"]


class Expect(Section):
    gpus: Count | None = None
    """How many GPUs there should be."""
    model: Text | None = None
    """Whole words that each GPU's name should hold, such as V100."""
    pci_id: PciId | None = None
    """The vendor and device id that each should have, such as 10de:1db4."""
    driver: Annotated[Text, AfterValidator(_check_version)] | None = None
    """The driver's version or its start, such as 580 or "580.65", or the oldest, as in 570+."""
    gpu_memory: Memory | None = None
    """Of each GPU, such as 80GB. Up to 10% may be reserved."""
    host_memory: Memory | None = None
    """Of the machine, such as 2TB. Up to 10% may be reserved."""
    pcie_width: Positive | None = None
    """The lanes of each GPU's PCIe link, such as 16."""
    nvlinks: Count | None = None
    """How many NVLink or xGMI links should be up on each GPU."""
    ports: Count | None = None
    """How many InfiniBand or RoCE ports should be active, at `port_rate` or the highest rate."""
    port_rate: Annotated[float, Field(gt=0), BeforeValidator(_as_gbit_s)] | None = None
    """Their rate in Gb/s, such as 400."""

    @property
    def implies_a_gpu(self) -> bool:
        of_gpus = (self.model, self.pci_id, self.driver, self.gpu_memory, self.pcie_width)
        return any(of_gpus) or bool(self.nvlinks)


class Collectives(Section):
    enabled: bool = True
    """Whether to run them, where there are several GPUs."""
    sizes: Annotated[list[Size], BeforeValidator(one_or_many), Field(min_length=1)] = [
        16 << 20,
        1 << 30,
    ]
    """Of each rank's buffer, up to 1 GiB. One that does not fit is halved."""
    timeout: Timeout = 300
    """For all of them together."""


class Gpt2(Section):
    enabled: bool = True
    """Whether to train it."""
    batch: Positive = 32
    """Rows of 1,024 tokens for each GPU. It is halved until it fits."""
    width: Positive = Field(default=768, multiple_of=64, le=65_536)
    """A multiple of 64. GPT-2's larger sizes have 1024, 1280 and 1600."""
    layers: Positive = Field(default=12, le=1000)
    """Those sizes have 24, 36 and 48."""


class Training(Section):
    enabled: bool = True
    """Whether to train at all."""
    steps: Positive | None = None
    """Timed steps of each model. The default is until the rate is steady, and at most 100."""
    gpt2: Gpt2 = Gpt2()
    """The transformer. By default it is GPT-2 124M."""
    fp16_batch: Positive = Field(default=256, ge=2)
    """ResNet-50's images for each GPU. It is halved until it fits."""
    fp32_batch: Positive = Field(default=128, ge=2)
    """The same, in fp32."""
    tf32: bool = True
    """Let fp32 training use TF32 where the GPU has it."""
    compile: bool = False
    """Use torch.compile, which is faster and takes about a minute to start."""
    lstm: bool = False
    """Also train a two-layer LSTM word model (650 units, dropout 0.5)."""


class NodeCheck(Params):
    expect: Expect = Expect()
    """What you were promised."""
    load: bool = True
    """Whether to run anything on the GPUs. Without it, the checks are those of `gpukit health`."""
    container: ContainerCheck = ContainerCheck()
    """A container image to check, in which the built-in workloads can run."""
    containers: Containers = []
    """Images to run in turn, each with a command or its own entry point, and bounds."""
    references: Texts = []
    """Files of your own reference figures."""
    memory_fraction: Fraction = Field(default=0.9, gt=0)
    """The share of the free GPU memory that the pattern test fills."""
    memory_passes: Positive = 1
    """How many patterns, each with its inverse, are written and read back."""
    sustain: Timeout = 2
    """How long to multiply matrices without a pause, in each of `sustain_precisions`."""
    sustain_precisions: Annotated[list[Precision], BeforeValidator(one_or_many)] = []
    """The default is the one that loads the GPU hardest."""
    burn_in: Duration = 0
    """How long to load every GPU with a mix of all precisions, memory traffic and training."""
    collectives: Collectives = Collectives()
    """All-reduce, all-gather and all-to-all over all GPUs, through NCCL or RCCL."""
    ranks_per_gpu: Positive = Field(default=1, le=8)
    """For collectives and training. More than 1 tries NCCL on a single GPU, at no useful speed."""
    training: Training = Training()
    """GPT-2 and ResNet-50 on synthetic data, over all GPUs."""
    timeout: Timeout = 900
    """For each process, beyond the time that it is asked to sustain or burn in."""
    inject: PlantedFault | None = None
    """Plant a fault, to see that the check catches it."""
