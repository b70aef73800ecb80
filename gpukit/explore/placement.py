"""Choosing among the CPUs and GPUs that this process may use."""

import ipywidgets as widgets

from gpukit.errors import Refused
from gpukit.explore.controls import row, set_visible, with_class
from gpukit.machine import visibility
from gpukit.machine.cpus import format_list
from gpukit.machine.gpu import Device
from gpukit.machine.inventory import Machine


class PlacementChooser:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        cores: dict[tuple[int | None, int], list[int]] = {}
        for cpu in sorted(machine.cpus.allowed, key=lambda cpu: (cpu.node or 0, cpu.core)):
            cores.setdefault((cpu.node, cpu.core), []).append(cpu.id)
        by_core = [
            (f"CPU {format_list(ids)}{_on(node)}", tuple(ids)) for (node, _), ids in cores.items()
        ]
        gpus = [(device, machine.gpu(device.gpu)) for device in machine.devices]
        by_gpu = [(f"{d.label}: {gpu.name}{_on(gpu.numa_node)}", d) for d, gpu in gpus]
        rows = min(8, max(2, len(by_core), len(by_gpu)))
        self._cores = with_class("cpus", widgets.SelectMultiple(options=by_core, rows=rows))
        self._gpus = with_class("gpus", widgets.SelectMultiple(options=by_gpu, rows=rows))
        self.widget = row(self._cores, self._gpus)
        if not gpus:
            set_visible(self._gpus, False)
            self.widget.children += (widgets.Label("There is no GPU."),)

    @property
    def _cpus(self) -> str:
        return format_list(cpu for core in self._cores.value for cpu in core)

    def take_slot(self) -> str:
        """Return the choice in the notation of `slots`, and clear it for the next."""
        chosen: tuple[Device, ...] = self._gpus.value
        fields = {"cpus": self._cpus} if self._cpus else {}
        for vendor, key in (("nvidia", "nv"), ("amd", "amd")):
            usable = [device for device in self._machine.devices if device.vendor == vendor]
            if chosen and usable:
                fields[key] = format_list(usable.index(d) for d in chosen if d in usable)
        if not fields:
            raise Refused("Choose some CPUs or GPUs first.")
        self._cores.value = self._gpus.value = ()
        return ":".join(f"{key}={value}" for key, value in fields.items())

    def prefix(self) -> list[str]:
        """Return the words that confine a whole command to the choice."""
        words = []
        if self._gpus.value:
            mask = visibility.only(self._gpus.value, self._machine.devices)
            words += ["env", *(f"{name}={value}" for name, value in mask.items())]
        if self._cpus:
            words += ["taskset", "--cpu-list", self._cpus]
        return words


def _on(node: int | None) -> str:
    return "" if node is None else f", NUMA node {node}"
