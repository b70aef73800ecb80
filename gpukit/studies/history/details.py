"""The keys of `details` in a history, each of whose trials stands for a whole run."""

from typing import Any, NamedTuple

from gpukit.records import Details, Outcome, Record, Verdict
from gpukit.studies.node_check.fingerprints import Fingerprint

WHOLE_NODE = "node"
NO_LOAD = " (no load)"  # follows the name of a node check without load


class Digest(Details):
    """Of a trial: what the history needs to know of the run."""

    path: str
    notebook: str
    kind: str
    """A hash of its parameters, apart from those that differ between runs that are alike."""
    figure_kind: str | None = None
    """A hash of only the parameters that bear on its figures."""
    secrets: str | None = None
    """Stands for the values that are masked in both hashes. None if that was not recorded."""
    model: str
    verdict: Verdict
    headline: str
    has_report: bool = True
    origin: dict[str, Any] = {}
    """Of a run that did not pass, whose headline may quote a log: its `RunInfo.origin`."""
    setup: dict[str, str]
    """The versions of its software and firmware, and what identifies its hardware."""
    cases: dict[str, Outcome] = {}
    """Of a smoke suite."""
    busy: tuple[str, ...] = ()
    """Of a node check: the GPUs that another process used."""
    vgpus: tuple[str, ...] = ()
    behind_iommu: tuple[str, ...] = ()
    """Of a node check: the GPUs whose copies an IOMMU translates."""
    throttled: tuple[str, ...] = ()
    """Of a node check: the GPUs that heat or their power supply slowed down."""
    seen_cards: tuple[str, ...] = ()
    """Of a node check: the PCI addresses of the GPUs that the driver showed it."""
    unseen_cards: tuple[str, ...] = ()
    """Of a node check: those of the other GPUs on the bus, such as other jobs'."""
    bus_is_hidden: bool = False
    """Of a node check: it could not see the PCI bus, so there may be more GPUs still."""
    load: bool = True
    """Of a node check: it ran tests on the GPUs."""
    expected: tuple[str, ...] = ()
    """Of a node check: a hash of each value under `expect`."""
    references: str = ""
    """Of a node check: a hash of the names of its own files of reference figures."""
    untested: tuple[str, ...] = ()
    """Of a node check: the checks, or layers, in which it cannot clear an earlier fault."""
    faults: tuple[str, ...] = ()
    """Of a node check: the failed checks that are the hardware's or the driver's fault."""
    has_other_failures: bool = False
    """Of a node check: not all that failed is among `faults`."""

    def missed_gpus_of(self, other: "Digest") -> bool:
        """Tell whether this run was not given some GPU that another run on its node saw."""
        if self.bus_is_hidden:
            return not set(other.seen_cards) <= set(self.seen_cards)
        return not set(other.seen_cards).isdisjoint(self.unseen_cards)


class FabricNode(Record):
    """What a fabric test found of one node."""

    host: str
    answered: bool
    gb_s: float | None
    """Its best rate, if it passed."""
    is_drained: bool
    is_concerned: bool
    """The test's verdict rests on it, and stands until it has been tested again."""


class FabricDetails(Details):
    """Of a fabric test's trial. It stands for its nodes, and not for the machine that led it."""

    nodes: tuple[FabricNode, ...] = ()
    used_gpus: bool = False
    slow_below_gb_s: float = 0

    @property
    def hosts(self) -> list[str]:
        return [node.host for node in self.nodes]

    @property
    def answered(self) -> list[str]:
        return [node.host for node in self.nodes if node.answered]


class NameDetails(Details):
    """Of a trial: how its node came by the name in its `host` axis."""

    given_name: str | None = None
    """What the batch that made the run called the node."""
    shares_name: bool = False
    """Another machine has the same name, so the node's has a number added."""
    has_new_gpus: bool = False
    """The node's earlier runs had none of this run's GPUs."""


class CountDetails(Details):
    """Of a trial: how many GPUs its machine had."""

    gpu_count: int | None = None
    """Those that were there, whether or not the run could use them."""
    may_have_more: bool = False
    """The run may have been shown only some."""
    count_was_expected: bool = False
    """It is the run's `expect.gpus`."""
    gpu_model: str = ""
    cpus: str = ""
    """Their number and model, by which like machines are known."""


class Card(NamedTuple):
    address: str
    id: str


class GpuDetails(Details):
    """Of a trial. They are not in the digest, which is read far more often."""

    gpu_setup: dict[str, dict[str, str]] = {}
    """For each part of `setup` in which its GPUs differ, each GPU's own."""
    cards: dict[str, Card] = {}
    """Of a node check: each GPU by its label."""


class GpuFingerprint(Fingerprint):
    label: str
    gpu: str
    """The id of the card."""
    address: str
    """Where in its node the card is."""


class FingerprintDetails(Details):
    """Of a node check's trial. They are not in the digest, which is read far more often."""

    fingerprints: tuple[GpuFingerprint, ...] = ()


class FigureDetails(Details):
    """Of a measurement."""

    definition: str = ""
    """How the run read it. Two that differ in this are different figures."""
    read_in: str | None = None
    """The unit that the value is really in, if the job printed one."""
    link: str = ""
    """What the data went over, if it is a copy. Only those over like links are peers."""
    repeats: int = 1
    """How many readings the value is the mean of."""
    scatter: float = 0
    """Their standard deviation, as a share of it."""
    by_device: dict[str, float] | None = None
    """In a long history, the value of each GPU. The measurement is then the slowest one's."""
