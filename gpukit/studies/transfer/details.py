"""The keys of `details` in a transfer's trials and measurements, as its workloads report them."""

from gpukit.records import Details, Record


class Rank(Record):
    host: str
    boot: str
    """Its kernel's boot id, which containers on one machine share."""


class End(Record):
    """Where one rank kept the data."""

    device: str
    uuid: str | None = None
    staged: bool
    copy_gb_s: float | None = None
    """What the GPU's own link to its host can carry."""


class Route(Record):
    transport: str
    sender: int
    ends: tuple[End, End]
    """By rank."""
    interface_bytes: dict[str, int]


class BadMessage(Record):
    kind: str
    message: int
    size_bytes: int
    wrong_bytes: int
    offset: int


class Framework(Record):
    versions: dict[str, str] = {}


class NoGpu(Record):
    rank: int


class MercuryStack(Record):
    """What one rank found of Mercury."""

    step: str
    """The last one to start, or `done`."""
    error: str | None = None
    """Why that step failed."""
    version: str | None = None
    file: str | None = None
    protocol: str | None = None
    """As Mercury names it, once it has started."""
    libfabric_version: str | None = None
    libfabric_file: str | None = None
    memory_type: str | None = None
    """`cuda` or `rocm`, if it came to trying a GPU's memory."""

    @property
    def ended(self) -> bool:
        return bool(self.error) or self.step == "done"

    @property
    def versions(self) -> dict[str, str]:
        found = {"mercury": self.version, "libfabric": self.libfabric_version}
        return {name: version for name, version in found.items() if version}


class FailedCall(Record):
    rank: int
    error: str


class TransferDetails(Details):
    """Of a trial."""

    rank0: Rank | None = None
    rank1: Rank | None = None
    stage: str | None = None
    """The last one to start."""
    framework: Framework | None = None
    """Rank 0's."""
    route: Route | None = None
    fault: BadMessage | None = None
    no_gpu: NoGpu | None = None
    mercury0: MercuryStack | None = None
    mercury1: MercuryStack | None = None
    mercury_error: FailedCall | None = None

    @property
    def two_nodes(self) -> bool:
        return bool(self.rank0 and self.rank1 and self.rank0.boot != self.rank1.boot)

    @property
    def mercury(self) -> dict[int, MercuryStack]:
        """By rank, for those that reported."""
        return {rank: each for rank, each in enumerate([self.mercury0, self.mercury1]) if each}


class PointDetails(Details):
    """Of a measurement of the built-in test."""

    size_bytes: int | None = None
    concurrency: int | None = None
    verified_bytes: int = 0
