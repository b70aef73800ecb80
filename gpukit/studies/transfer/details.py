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


class NoGpu(Record):
    rank: int


class TransferDetails(Details):
    """Of a trial."""

    rank0: Rank | None = None
    rank1: Rank | None = None
    stage: str | None = None
    """The last one to start."""
    route: Route | None = None
    fault: BadMessage | None = None
    no_gpu: NoGpu | None = None


class PointDetails(Details):
    """Of a measurement of the built-in test."""

    size_bytes: int | None = None
    concurrency: int | None = None
    verified_bytes: int = 0
