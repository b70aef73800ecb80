"""What a notebook's module gives to the rest of gpukit."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpukit.launch.runner import Runner
from gpukit.machine.inventory import Machine
from gpukit.params.model import Params
from gpukit.records import RunInfo, Summary, Trial


@dataclass(frozen=True)
class Study:
    """Each function's first argument is an instance of `params`."""

    params: type[Params]
    plan: Callable[[Any, Machine, Path], Iterable[str]]
    """Refuses what cannot run on this machine from this folder, and says what would run."""
    measure: Callable[[Any, Runner], None]
    judge: Callable[[Any, RunInfo, Sequence[Trial]], Summary]
    """Draws the findings from the records alone, however few of them there are."""
    size: Callable[[Any, Machine], int] | None = None
    """About how many trials there will be, for a progress bar."""
