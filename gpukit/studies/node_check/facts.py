"""What the node check reads of the machine without loading it. `gpukit health` reads only this."""

from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import gpukit
from gpukit.machine import references
from gpukit.machine.interconnect import read_interconnect
from gpukit.machine.inventory import Machine, read_machine
from gpukit.machine.kernel_log import read_kernel_log
from gpukit.records import RunInfo
from gpukit.studies.node_check.displays import for_computing
from gpukit.studies.node_check.evidence import has_no_gpu
from gpukit.studies.node_check.params import NodeCheck
from gpukit.text import expand_user

Readers = dict[str, Callable[[], Any]]
"""For each key of run.json's `facts`, the function that reads it."""


def before_load(params: NodeCheck, machine: Machine, root: Path) -> Readers:
    def look_up() -> dict[str, Any]:
        files = [root / expand_user(file) for file in params.references]
        found = references.look_up(machine.gpus, files)
        return {pci_id: entry.model_dump() for pci_id, entry in found.items()}

    return {"references": look_up, "interconnect": lambda: _interconnect(params, machine)}


def after_load(
    params: NodeCheck,
    machine: Machine,
    *,
    loaded: bool,
    on_kernel_log: Callable[[list[str]], None] | None = None,
) -> Readers:
    """Return the readers of what a load may have changed, and last that of the kernel log."""
    readers: Readers = {}
    if loaded:
        readers["machine_after"] = lambda: read_machine().model_dump(exclude_none=True)
        readers["interconnect_after"] = lambda: _interconnect(params, machine)
    if not has_no_gpu(machine):
        readers["kernel_log"] = lambda: read_kernel_log(on_kernel_log).model_dump()
    return readers


def _interconnect(params: NodeCheck, machine: Machine) -> dict[str, Any]:
    return read_interconnect(machine, counters=params.load).model_dump(exclude_defaults=True)


def read_in_memory(params: NodeCheck) -> RunInfo:
    """Return the run.json of a check without load, with no run folder."""
    started, root, whole_machine = datetime.now(UTC), Path.cwd(), read_machine()
    machine = for_computing(whole_machine)
    readers = before_load(params, machine, root) | after_load(params, machine, loaded=False)
    return RunInfo(
        notebook=params.notebook,
        name=params.name or "health",
        parameters={},
        seed=0,
        root=str(root),
        started=started,
        machine=whole_machine.model_dump(exclude_none=True),
        versions={"gpukit": gpukit.__version__},
        facts={name: read() for name, read in readers.items()},
        finished=datetime.now(UTC),
    )
