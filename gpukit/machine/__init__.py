"""What the machine has, and how it is doing. Nothing here changes a setting."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gpukit.machine.inventory import Machine

__all__ = ["read"]


def read() -> "Machine":
    """Read the CPUs that this process may use, and the GPUs with their drivers."""
    # Not at the top: the probe programs in this package must start quickly.
    from gpukit.machine.inventory import read_machine

    return read_machine()
