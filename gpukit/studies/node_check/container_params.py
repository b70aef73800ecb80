"""The parameters of the node check's containers."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    FiniteFloat,
    field_validator,
    model_validator,
)

from gpukit.launch import placeholders
from gpukit.launch.containers import Runtime
from gpukit.params.model import Section
from gpukit.params.types import Command, OneProgram, Text, Timeout, Words, as_fraction
from gpukit.sweep.metrics import rate_or_time
from gpukit.sweep.params import Metric, Parser, Workload
from gpukit.text import slug

PARSED = "throughput"
"""The name of the figure that a `parser` reads."""


class ContainerRun(Section):
    """An image, what to run in it, and what to read from that."""

    image: Text | None = None
    """The image to try. `{ngc_tag}` is the YY.MM-py3 of 60 days ago."""
    runtime: Runtime | None = None
    """The default suits the image, or is installed. nvidia-docker is Docker's --runtime=nvidia."""
    options: Words = []
    """More arguments for the runtime's `run` or `exec`."""
    gpus: bool = True
    """Whether it needs GPUs. If so, it is given them, and they are counted inside."""
    command: Command | None = None
    """A command of your own to run inside. `{gpus}` is the number of GPUs."""
    parser: Parser | None = None
    """A known format, from which to read a rate."""
    min: FiniteFloat | None = None
    """The least that will do for the parser's rate."""
    max: FiniteFloat | None = None
    """The most that will do for the parser's rate."""
    metrics: dict[Text, Metric] = {}
    """What else to read from the output, by name, each with its own `min` and `max`."""
    scaling: Annotated[float, Field(ge=0.5, le=1), BeforeValidator(as_fraction)] | None = None
    """Makes each rate's `min` one GPU's. Twice the GPUs must give this share of twice as much."""
    timeout: Timeout = 1800
    """For each container, with the time to pull its image."""

    @property
    def reads_figures(self) -> bool:
        return bool(self.parser or self.metrics)

    @property
    def workload(self) -> Workload:
        """What a scan would be given, to read the same figures."""
        return Workload(parser=self.parser, metrics=self.metrics)

    def kind(self, figure: str, unit: str) -> tuple[bool, bool]:
        """Tell whether a figure in this unit is a rate, and whether it is a time."""
        metric = self.metrics.get(figure)
        if not metric or metric.is_series:
            return True, False
        return rate_or_time(figure, metric, unit)

    def bounds(self, figure: str, unit: str, gpus: int) -> Metric:
        """Return a metric with the bounds that a figure has on this many GPUs."""
        parsed = Metric.model_construct(min=self.min, max=self.max, unit=unit)
        metric = self.metrics.get(figure, parsed)
        is_rate, _ = self.kind(figure, unit)
        if not self.scaling or not is_rate or metric.min is None or gpus < 2:
            return metric
        least = metric.min * (2 * self.scaling) ** math.log2(gpus)
        return metric.model_copy(update={"min": float(f"{least:.4g}")})

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if not self.parser and (self.min, self.max) != (None, None):
            raise ValueError("`min` and `max` are for a `parser`; a metric has its own")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("`min` is over `max`, so no value would do")
        if self.parser and PARSED in self.metrics:
            raise ValueError(f"the parser's rate is called {PARSED}, so no metric can be")
        if any(metric.agree is not None for metric in self.metrics.values()):
            raise ValueError("`agree` is for comparisons: give the metric a `min` or a `max`")
        if any(metric.file or metric.by for metric in self.metrics.values()):
            raise ValueError("`file` and `by` are for scans and comparisons: print each figure")
        if any(metric.margin is not None for metric in self.metrics.values()):
            raise ValueError("`margin` is for comparisons: give the metric a `min` or a `max`")
        if not self.gpus and (self.scaling or "gpus" in placeholders.names_in(self.command or [])):
            raise ValueError("`scaling` and {gpus} are for a container with `gpus: true`")
        return self


class ContainerCheck(ContainerRun):
    workloads: bool = False
    """Run the built-in workloads inside the image, with its `python3` unless `python` is given."""


def _check_name(name: str) -> str:
    if name != slug(name):
        raise ValueError(f"use up to 60 letters, digits, hyphens and underscores, as {slug(name)}")
    return name


class ListedContainer(ContainerRun):
    name: Annotated[Text, AfterValidator(_check_name)] | None = None
    """Names its findings and figures. The default is the image's name."""
    image: Annotated[Text, Field(min_length=1)]
    """The image to run. `{ngc_tag}` is the YY.MM-py3 of 60 days ago."""
    runtime: Runtime | None = None
    """The default is `container.runtime`, or else suits the image, or is installed."""
    command: OneProgram | None = None
    """The default is the image's own. `{gpus}` is the number of GPUs."""
    data: Text | None = None
    """A path to mount read-only, as `{data}`. A command that needs it is skipped without it."""

    @property
    def lacks_data(self) -> bool:
        return not self.data and "data" in placeholders.names_in(self.command or [])

    @field_validator("options")
    @classmethod
    def _has_no_placeholder(cls, options: list[str]) -> list[str]:
        if placeholders.names_in(options) & {"gpus", "data"}:
            raise ValueError("{gpus} and {data} are filled in only in the `command`")
        return options


def by_name(containers: Sequence[ListedContainer]) -> dict[str, ListedContainer]:
    """Name each container. The second to be named after an image gets `-2`, and so on."""
    given = Counter(container.name for container in containers if container.name)
    if repeated := [name for name, times in given.items() if times > 1]:
        raise ValueError(f"two are named {repeated[0]}")
    named: dict[str, ListedContainer] = {}
    for container in containers:
        stem = slug(container.image.rstrip("/").rpartition("/")[2].partition(":")[0])
        name, number = container.name or stem, 1
        while not container.name and (name in named or name in given):
            number += 1
            name = f"{stem}-{number}"
        named[name] = container
    return named


def _check_names(containers: list[ListedContainer]) -> list[ListedContainer]:
    by_name(containers)
    return containers


Containers = Annotated[list[ListedContainer], Field(max_length=100), AfterValidator(_check_names)]
