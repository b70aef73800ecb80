"""What the fabric test reads on each node before it starts."""

from collections.abc import Sequence

from gpukit.errors import Refused
from gpukit.machine.interfaces import Interface, first_matching, read_interfaces
from gpukit.machine.inventory import read_machine
from gpukit.machine.network import Port, read_ports
from gpukit.records import Record
from gpukit.studies.node_check.displays import for_computing
from gpukit.studies.node_check.evidence import has_no_gpu
from gpukit.studies.node_check.tenants import is_mostly_taken, sign_of_tenant


class Node(Record):
    has_cards: bool = False
    """It has GPUs, whether or not they can be used."""
    gpus: tuple[str, ...] = ()
    """The model of each GPU that can be."""
    unused_gpus: int = 0
    """How many more are in working order, which a variable hides or MIG has split."""
    driver: str = ""
    is_shared: bool = False
    """Another process is using one of its GPUs."""
    is_taken: bool = False
    """That process holds most of the GPU's memory, so a test could starve it."""
    ports: tuple[Port, ...] = ()
    interface: Interface
    """The one on which its partners meet it."""
    other_interfaces: tuple[Interface, ...] = ()

    @property
    def gpu_count(self) -> int:
        return len(self.gpus) + self.unused_gpus

    @property
    def active_ports(self) -> list[Port]:
        return [port for port in self.ports if port.active]


def read_node(interface_patterns: Sequence[str]) -> Node:
    """Read this machine. Without a pattern, its interface is that of the default route."""
    machine, interfaces = for_computing(read_machine()), read_interfaces()
    if not (interface := first_matching(interfaces, interface_patterns or ["*"])):
        raise Refused(
            f"it has no interface {' or '.join(interface_patterns)} that is up and has an "
            f"address, only {', '.join(each.name for each in interfaces)}"
        )
    gpus = [machine.gpu(device.gpu) for device in machine.devices if device.whole]
    return Node(
        has_cards=not has_no_gpu(machine),
        gpus=tuple(gpu.name or "unidentified GPU" for gpu in gpus),
        unused_gpus=sum(not gpu.error and gpu not in gpus for gpu in machine.gpus),
        driver=", ".join(driver.version for driver in machine.drivers if driver.version),
        is_shared=any(map(sign_of_tenant, gpus)),
        is_taken=any(map(is_mostly_taken, gpus)),
        ports=tuple(read_ports(counters=False)),
        interface=interface,
        other_interfaces=tuple(each for each in interfaces if each is not interface),
    )
