"""Running commands pinned to CPUs and GPUs, so that nothing of them is left when they end."""

from gpukit.launch.commands import FinishedJob, run, run_together, slots
from gpukit.launch.pinning import Slot

__all__ = ["FinishedJob", "Slot", "run", "run_together", "slots"]
