"""The keys of `details` in a history, each of whose trials stands for a whole run."""

from gpukit.records import Details, Outcome, Verdict
from gpukit.studies.node_check.fingerprints import Fingerprint

WHOLE_NODE = "node"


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
    setup: dict[str, str]
    """The versions of its software and firmware, and what identifies its hardware."""
    cases: dict[str, Outcome] = {}
    """Of a smoke suite."""
    busy: list[str] = []
    """Of a node check: the GPUs that another process used."""
    vgpus: list[str] = []
    behind_iommu: list[str] = []
    """Of a node check: the GPUs whose copies an IOMMU translates."""
    seen_cards: list[str] = []
    """Of a node check: the PCI addresses of the GPUs that the driver showed it."""
    unseen_cards: list[str] = []
    """Of a node check: those of the other GPUs on the bus, such as other jobs'."""
    bus_is_hidden: bool = False
    """Of a node check: it could not see the PCI bus, so there may be more GPUs still."""
    untested: list[str] = []
    """Of a node check: the checks, or layers, in which it cannot clear an earlier fault."""
    faults: list[str] = []
    """Of a node check: the failed checks that are the hardware's or the driver's fault."""


class GpuFingerprint(Fingerprint):
    label: str
    gpu: str
    """The id of the card."""
    address: str
    """Where in its node the card is."""


class FingerprintDetails(Details):
    """Of a node check's trial. They are not in the digest, which is read far more often."""

    fingerprints: list[GpuFingerprint] = []


class FigureDetails(Details):
    """Of a measurement."""

    definition: str = ""
    """How the run read it. Two that differ in this are different figures."""
    read_in: str | None = None
    """The unit that the value is really in, if the job printed one."""
