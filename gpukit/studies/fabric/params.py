"""The parameters of a fabric test."""

from typing import Annotated, Literal

from pydantic import Field

from gpukit.hostlists import expand
from gpukit.params.model import Params
from gpukit.params.types import (
    Duration,
    Environment,
    Fraction,
    Hostlist,
    Size,
    Text,
    Texts,
    Timeout,
)
from gpukit.remote.route import Access


class Fabric(Access, Params):
    hosts: Hostlist | None = None
    """The nodes, such as `gpu[01-16]`. In a Slurm job, the default is that job's."""
    all_pairs: bool = False
    """Test every pair, and so every path, and not only enough pairs to judge every node."""
    transport: Literal["auto", "nccl", "gloo"] = "auto"
    """`auto` is NCCL or RCCL if the nodes have GPUs, and otherwise gloo."""
    interfaces: Texts = []
    """The interface for sockets: the first of these, such as `ib*`, that a node has."""
    size: Annotated[Size, Field(ge=1 << 10)] | None = None
    """Of the all-reduce. The default is 1 GiB with GPUs and RDMA ports, and otherwise 64 MiB."""
    duration: Duration = 2
    """How long each pair repeats it."""
    margin: Annotated[Fraction, Field(gt=0)] = 0.2
    """A pair is slow if it is more than this below the healthy rate."""
    timeout: Timeout = 120
    """How long past `duration` a test may take before it counts as hung."""
    env: Environment = {}
    """Variables to set on the nodes, such as NCCL_IB_HCA."""
    inject: Text | None = None
    """A node on which to change one value, to see that wrong data is caught."""

    @property
    def expected_hosts(self) -> list[str]:
        return expand(self.hosts) if self.hosts else []
