"""The trials of the node check, in the order in which they run."""

import fcntl
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from gpukit.errors import Refused
from gpukit.launch import placeholders
from gpukit.launch.runner import Runner
from gpukit.machine import references
from gpukit.machine.gpu import Device
from gpukit.machine.inventory import Machine
from gpukit.studies.node_check import container as container_layer
from gpukit.studies.node_check import facts, provider
from gpukit.studies.node_check.displays import for_computing
from gpukit.studies.node_check.evidence import CPU, has_no_gpu, join_labels
from gpukit.studies.node_check.grades import COPIES, grade_all
from gpukit.studies.node_check.params import NodeCheck
from gpukit.studies.node_check.specs import Workloads, team_of
from gpukit.studies.node_check.tenants import free_devices
from gpukit.text import expand_user, format_duration

_SAMPLE_INTERVAL_S = 0.05
_MAX_RETRY_S = 60  # a short second reading could not clear a GPU that fades in a long one


def plan(params: NodeCheck, machine: Machine, root: Path) -> list[str]:
    """Refuse a check that cannot run, and list its steps."""
    machine, inside = for_computing(machine), params.container
    references.look_up(machine.gpus, [root / expand_user(file) for file in params.references])
    container_layer.refuse_unusable(params, root)
    steps = [
        f"Read the PCI bus, the driver, the links and the kernel log: {machine.describe_gpus()}"
    ]
    if not params.load:
        return steps
    if not inside.workloads:
        placeholders.require_program(placeholders.interpreter(root, params.python), root)
    labels = join_labels(device.label for device in free_devices(machine))
    where = CPU if has_no_gpu(machine) else labels or "nothing"
    steps += container_layer.describe(params, machine, root)
    steps.append(f"Test the framework, memory, results and speeds on: {where}")
    if params.burn_in:
        steps.append(f"Burn in for {format_duration(params.burn_in)}: {where}")
    if _has_collectives(params, machine):
        steps.append("Run all-reduce, all-gather and all-to-all over them")
    elif params.inject == "collectives":
        raise Refused("inject: no collectives would run; on one GPU, set ranks_per_gpu=2")
    if params.training.enabled:
        models = "GPT-2 and ResNet-50" if params.training.gpt2.enabled else "ResNet-50"
        steps.append(f"Train {models} on: {where}")
    return steps


def measure(params: NodeCheck, runner: Runner) -> None:
    """Read the machine, load it, and then read it again."""
    machine = for_computing(runner.machine)
    for name, read in facts.before_load(params, machine, runner.root).items():
        runner.remember(name, read)
    loaded = params.load and _load_if_possible(params, runner, machine)
    save_lines = partial(provider.save_kernel_lines, runner, machine)
    readers = facts.after_load(params, machine, loaded=loaded, on_kernel_log=save_lines)
    with provider.saving_queries(runner, machine):
        for name, read in readers.items():
            runner.remember(name, read)


def _load_if_possible(params: NodeCheck, runner: Runner, machine: Machine) -> bool:
    """Check the containers, and run the workloads. False if there is nothing to run them on."""
    container = container_layer.container_of(params.container, runner.info.started.date())
    works = container and container_layer.check(
        container, params.container, machine.devices, runner
    )
    container_layer.check_listed(params, machine, runner)
    if params.container.workloads and not works:
        return False
    if not free_devices(machine) and not has_no_gpu(machine):
        return False
    runner.sample_gpus(_SAMPLE_INTERVAL_S)
    with tempfile.TemporaryDirectory(prefix="gpukit-") as locks:
        inside = container if params.container.workloads else None
        _load(Workloads(params, runner, machine, inside, Path(locks)))
    return True


def size(params: NodeCheck, machine: Machine) -> int:
    """Estimate the number of trials. Retries cannot be foreseen, and are left out."""
    if not params.load:
        return 0
    devices = len(machine.devices)
    apart = max(1, devices) * (2 if params.burn_in else 1)
    together = [devices > 1, _has_collectives(params, machine), params.training.enabled]
    return container_layer.trial_count(params) + apart + together.count(True)


def _has_collectives(params: NodeCheck, machine: Machine) -> bool:
    return params.collectives.enabled and len(team_of(machine)) * params.ranks_per_gpu > 1


def _load(workloads: Workloads) -> None:
    """Test the devices side by side, then each slow one alone, then burn them in and train."""
    runner = workloads.runner
    devices: Sequence[Device | None] = free_devices(workloads.machine) or [None]
    train = workloads.train()
    workloads.turns.touch()
    # Training starts now and waits at a gate, so that its seconds of imports are not waited for.
    with workloads.gate.open("wb") as gate:
        fcntl.flock(gate, fcntl.LOCK_EX)
        if workloads.params.training.enabled:
            runner.start(train, early=True)
        specs = [workloads.check(device) for device in devices]
        for spec in specs:
            runner.start(spec, early=True)
        runner.meanwhile()  # they take seconds to import PyTorch, and time nothing at first
        checks = runner.run_together(specs)
        for device, stages in _slow_stages(workloads).items():
            runner.run(workloads.retry(device, stages))
        if workloads.params.burn_in and not any(trial.failure for trial in checks):
            checks += runner.run_together([workloads.burn_in(device) for device in devices])
        if any(trial.failure for trial in checks):
            runner.cancel(train)
            return
        if len(workloads.team) > 1:
            runner.run(workloads.peers())
        has_collectives = _has_collectives(workloads.params, workloads.machine)
        if has_collectives and runner.run(workloads.collectives()).failure:
            runner.cancel(train)  # it would meet the same
            return
    if workloads.params.training.enabled:
        runner.run(train)


def _slow_stages(workloads: Workloads) -> dict[Device, list[str]]:
    evidence = workloads.evidence("check")
    slow: dict[Device, list[str]] = {}
    for grade in grade_all(evidence):
        too_long = "sustained" in grade.metric and workloads.params.sustain > _MAX_RETRY_S
        if grade.status in ("warn", "fail") and not too_long:
            stage = "copies" if grade.metric in COPIES else grade.metric
            slow.setdefault(evidence.devices[grade.device], []).append(stage)
    return slow
