"""The keys of `details` in a node check's trials and measurements, as its workloads report them."""

from typing import Any, Literal

from pydantic import model_validator

from gpukit.records import Details, Record


class SeenGpu(Record):
    """A GPU as PyTorch sees it. Older releases give neither its UUID nor its address."""

    name: str
    architecture: str | None = None
    processors: int | None = None
    memory_bytes: int | None = None
    uuid: str | None = None
    pci: str | None = None


class Framework(Record):
    versions: dict[str, str] = {}
    gpus: list[SeenGpu] = []
    built_for: list[str] = []
    problem: Literal["no_torch", "cpu_build", "no_gpu", "no_kernels", "unusable"] | None = None
    error: str = ""


class Plan(Record):
    stages: list[str]


class MemoryTest(Record):
    tested_bytes: int
    free_bytes: int | None = None
    errors: int
    first_offset_bytes: int | None = None


class ProductError(Record):
    error: float | None
    """Against float64. None is for NaN."""
    tolerance: float


class MatmulTest(Record):
    precisions: dict[str, ProductError]


class CopyTest(Record):
    intact: bool


class SustainedTest(Record):
    products: int
    mismatches: int


class FingerprintTest(Record):
    checksums: dict[str, dict[str, int]]
    """For each kernel, how many times it gave each checksum."""
    errors: dict[str, str] = {}
    """Why a kernel could not run."""
    software: str
    """A hash of all that may rightly change a checksum."""


class BurnInPart(Record):
    steps: int
    wrong: int


class BurnInTest(Record):
    parts: dict[str, BurnInPart]


class VariableDetails(Details):
    """Of any trial that ran a workload."""

    variables: dict[str, str] = {}
    """Those that change speed, and were set."""


class CheckDetails(VariableDetails):
    """Of a trial. A part is None if the workload did not get so far."""

    framework: Framework | None = None
    plan: Plan | None = None
    stage: str | None = None
    """The last one to start."""
    memory: MemoryTest | None = None
    matmul: MatmulTest | None = None
    copies: CopyTest | None = None
    fingerprints: FingerprintTest | None = None
    hot_fingerprints: FingerprintTest | None = None
    """After the load. It counts those that the same process took before it too."""
    burn_in: BurnInTest | None = None
    sustained: list[SustainedTest] = []
    """Stored under one key for each precision, such as `sustained_bf16`."""

    @model_validator(mode="before")
    @classmethod
    def _gather_sustained(cls, values: dict[str, Any]) -> dict[str, Any]:
        tests = [test for key, test in values.items() if key.startswith("sustained_")]
        return {"sustained": tests} | values


class ContainerDetails(Details):
    """Of a trial that starts an image, or lists the GPUs in it."""

    lacks_program: bool = False
    """The container was set up, but the image cannot run the program that was asked for."""


class ContainerFigureDetails(Details):
    """Of a figure that was read from a container."""

    figure: str = "throughput"
    """Its name in the parameters."""


class PeerCopyDetails(Details):
    """Of a copy between two GPUs, which are counted among those of its trial."""

    source: int
    target: int
    direct: bool
    intact: bool


class CollectiveDetails(Details):
    """Of a collective's bus bandwidth."""

    size_bytes: int
    ranks: int
    wrong: int
    """How many values arrived wrong, on all the ranks."""


class BurnInDetails(Details):
    """Of a rate in the burn-in."""

    time_s: float
    """When it began to be measured, from the start of the load."""


class UntrainedDetails(Details):
    """Of the training trial."""

    untrained: dict[str, str] = {}
    """By metric, why a model was left out. Each is stored under its metric."""

    @model_validator(mode="before")
    @classmethod
    def _gather(cls, values: dict[str, Any]) -> dict[str, Any]:
        facts = {key: fact for key, fact in values.items() if isinstance(fact, dict)}
        reasons = {key: fact["not_trained"] for key, fact in facts.items() if "not_trained" in fact}
        return {"untrained": reasons} | values


class TrainingDetails(Details):
    """Of a training rate."""

    batch: int
    wanted_batch: int
    ranks: int
    steps: int
    learning_rate: float | None = None
    compiled: bool
    tf32: bool
    loss: tuple[float, float] | None
    """The first and the last. None if any was not finite."""
    parameters: int | None = None
    width: int | None = None
    """This and the rest are GPT-2's."""
    layers: int | None = None
    flops_per_token: int | None = None
