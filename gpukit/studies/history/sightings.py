"""What one run tells of the machine that it was made on."""

import re
from datetime import datetime
from typing import NamedTuple, Self

from gpukit.hostlists import short_name
from gpukit.machine.gpu import Gpu
from gpukit.studies.recorded_run import RecordedRun

_NAMES_OF_IMAGES = re.compile(
    r"localhost|linux|ubuntu(-server|-?\d\d-?04)?|(debian|fedora|centos|rocky)-?\d{0,2}"
)


def is_an_images_name(host: str) -> bool:
    """Tell whether a host still has the name that its system's image came with."""
    return bool(_NAMES_OF_IMAGES.fullmatch(short_name(host)))


class Installation(NamedTuple):
    name: str
    machine_id: str

    def is_another_than(self, other: "Installation") -> bool:
        """Tell another machine from one that was renamed, or installed anew."""
        return self.name != other.name and self.machine_id != other.machine_id


class Sighting(NamedTuple):
    """The names, the id and the GPUs that a run saw, and when."""

    host: str
    given_name: str | None
    batch: str | None
    """The folder of the batch that gave that name."""
    machine_id: str | None
    gpus: dict[str, str]
    """The PCI address of each GPU, by an id that no other GPU has."""
    bus: frozenset[str]
    """The addresses of all the GPUs on the PCI bus. It is empty if that is hidden."""
    confinement: str | None
    started: datetime
    finished: datetime

    @classmethod
    def of(cls, run: RecordedRun, given_name: str | None, batch: str | None) -> Self:
        machine = run.machine
        ids = [(_unique_id(gpu), gpu.address or "") for gpu in machine.gpus]
        return cls(
            host=machine.host,
            given_name=given_name,
            batch=batch if given_name else None,
            # A container has its image's id, or a new one each time.
            machine_id=None if machine.confinement == "container" else machine.machine_id,
            gpus={gpu_id: address for gpu_id, address in ids if gpu_id},
            bus=frozenset(card.address for card in machine.cards or ()),
            confinement=machine.confinement,
            started=run.info.started,
            finished=run.info.finished or run.info.started,
        )

    @property
    def name(self) -> str:
        return self.given_name or self.host

    @property
    def has_passing_name(self) -> bool:
        """Whether its name is only a container's, which says nothing of the machine."""
        return self.confinement == "container" and not self.given_name

    @property
    def is_known_to_a_scheduler(self) -> bool:
        """Whether it was a job on a node with a name of its own. No two such share a name."""
        return self.confinement == "batch job" and not is_an_images_name(self.host)

    @property
    def installation(self) -> Installation | None:
        """The name and the id that the machine was set up with, unless they are an image's."""
        if self.machine_id and not is_an_images_name(self.host):
            return Installation(short_name(self.host), self.machine_id)
        return None


def _unique_id(gpu: Gpu) -> str | None:
    """Return an NVIDIA GPU's UUID, or the serial number of AMD's, whose UUIDs may repeat."""
    if gpu.vendor == "nvidia":
        return gpu.uuid
    return gpu.serial if gpu.serial and gpu.serial.strip("0x") else None
