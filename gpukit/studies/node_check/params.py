"""The parameters of the node check."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from gpukit.launch.containers import Runtime
from gpukit.machine.references import Precision
from gpukit.params.model import Params, Section
from gpukit.params.types import (
    Command,
    Count,
    Fraction,
    PciId,
    Positive,
    Text,
    Texts,
    Timeout,
    Words,
    one_or_many,
)


class Expect(Section):
    gpus: Count | None = None
    """How many GPUs there should be."""
    model: Text | None = None
    """Whole words that each GPU's name should hold, such as V100."""
    pci_id: PciId | None = None
    """The vendor and device id that each should have, such as 10de:1db4."""


class ContainerCheck(Section):
    image: Text | None = None
    """The image to try. `{ngc_tag}` is the YY.MM-py3 of 60 days ago."""
    runtime: Runtime | None = None
    """The default suits the image, or is installed. nvidia-docker is Docker's --runtime=nvidia."""
    options: Words = []
    """More arguments for the runtime's `run` or `exec`."""
    workloads: bool = False
    """Run the built-in workloads inside the image, with its `python3` unless `python` is given."""
    command: Command | None = None
    """A command of your own to run inside. `{gpus}` is the number of GPUs."""
    parser: Literal["ngc-resnet"] | None = None
    """How to read a rate from that command's output."""
    timeout: Timeout = 1800
    """For each container, with the time to pull its image."""


class Training(Section):
    enabled: bool = True
    """Whether to train at all."""
    steps: Positive = 100
    """Timed steps in each precision."""
    fp16_batch: Positive = Field(default=256, ge=2)
    """Images for each GPU. It is halved until it fits."""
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
    container: ContainerCheck = ContainerCheck()
    """A container image to check."""
    references: Texts = []
    """Files of your own reference figures."""
    memory_fraction: Fraction = Field(default=0.9, gt=0)
    """The share of the free GPU memory that the pattern test fills."""
    memory_passes: Positive = 1
    """How many patterns, each with its inverse, are written and read back."""
    sustain: Timeout = 3
    """How long to multiply matrices without a pause, in each of `sustain_precisions`."""
    sustain_precisions: Annotated[list[Precision], BeforeValidator(one_or_many)] = []
    """The default is the one that loads the GPU hardest."""
    training: Training = Training()
    """ResNet-50 on synthetic data, over all GPUs."""
    timeout: Timeout = 900
    """For each process, beyond the time that it is asked to sustain."""
    inject: Literal["memory", "matmul", "repeatability", "loss"] | None = None
    """Plant a fault, to see that the check catches it."""
