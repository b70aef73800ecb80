"""The trials of the node check, in the order in which they run."""

import fcntl
import json
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from pathlib import Path

from gpukit.errors import Refused
from gpukit.launch import placeholders
from gpukit.launch.containers import Container
from gpukit.launch.failures import JobOutput
from gpukit.launch.launcher import Job
from gpukit.launch.runner import ParsedOutput, Runner, TrialSpec
from gpukit.machine import references, visibility
from gpukit.machine.gpu import Device
from gpukit.machine.inventory import Machine, read_machine
from gpukit.machine.kernel_log import read_kernel_log
from gpukit.parse import workload
from gpukit.records import Failure, Measurement
from gpukit.shipped import WORKLOADS
from gpukit.studies.node_check import container as container_layer
from gpukit.studies.node_check.details import CheckDetails, PeerCopyDetails
from gpukit.studies.node_check.evidence import CPU, Evidence, for_computing, has_no_gpu, join_labels
from gpukit.studies.node_check.grades import COPIES, grade_all
from gpukit.studies.node_check.params import NodeCheck
from gpukit.text import expand_user, join_given, lines, slug

_SAMPLE_INTERVAL_S = 0.05
_MAX_RETRY_S = 60  # a short second reading could not clear a GPU that fades in a long one


def plan(params: NodeCheck, machine: Machine, root: Path) -> list[str]:
    """Refuse a check that cannot run, and list its steps."""
    machine, inside = for_computing(machine), params.container
    references.look_up(machine.gpus, [root / expand_user(file) for file in params.references])
    placeholders.check([inside.image or ""], ["ngc_tag"])
    placeholders.check(inside.command or [], ["gpus"])
    if not inside.image and inside != type(inside)():
        raise Refused("container: name the `image` that the other container parameters are for")
    if inside.parser and not inside.command:
        raise Refused("container.parser: give the `command` whose output it is to read")
    if not inside.workloads:
        placeholders.require_program(placeholders.interpreter(root, params.python), root)
    where = (
        CPU if has_no_gpu(machine) else join_labels(d.label for d in machine.devices) or "nothing"
    )
    steps = [f"Read the PCI bus, the driver and the kernel log: {machine.describe_gpus()}"]
    if container := container_layer.container_of(inside, date.today()):
        steps.append(f"Start {container.image} with {container.runtime}, and list its GPUs")
    steps.append(f"Test the framework, memory, matrix products and speeds on: {where}")
    if params.training.enabled:
        steps.append(f"Train ResNet-50 on: {where}")
    return steps


def measure(params: NodeCheck, runner: Runner) -> None:
    """Check the container, load the GPUs, and then read the machine and the kernel log again."""
    machine = for_computing(runner.machine)
    found = references.look_up(
        machine.gpus, [runner.root / expand_user(file) for file in params.references]
    )
    runner.remember("references", lambda: {id_: entry.model_dump() for id_, entry in found.items()})
    container = container_layer.container_of(params.container, runner.info.started.date())
    works = container and container_layer.check(
        container, params.container, machine.devices, runner
    )
    if (machine.devices or has_no_gpu(machine)) and (works or not params.container.workloads):
        runner.sample_gpus(_SAMPLE_INTERVAL_S)
        with tempfile.TemporaryDirectory(prefix="gpukit-") as locks:
            inside = container if params.container.workloads else None
            _load(_Workloads(params, runner, machine, inside, Path(locks)))
        runner.remember("machine_after", lambda: read_machine().model_dump(exclude_none=True))
    if not has_no_gpu(machine):
        runner.remember("kernel_log", lambda: read_kernel_log().model_dump())


def size(params: NodeCheck, machine: Machine) -> int:
    devices = len(machine.devices)
    return max(1, devices) + (devices > 1) + params.training.enabled


def _load(workloads: "_Workloads") -> None:
    """Test the devices side by side, then each slow one alone, then copies and training."""
    runner, devices = workloads.runner, workloads.machine.devices
    train = workloads.train()
    workloads.turns.touch()
    # Training starts now and waits at a gate, so that its seconds of imports are not waited for.
    with workloads.gate.open("wb") as gate:
        fcntl.flock(gate, fcntl.LOCK_EX)
        if workloads.params.training.enabled:
            runner.start(train, early=True)
        checks = runner.run_together([workloads.check(device) for device in devices or [None]])
        for device, stages in _slow_stages(workloads).items():
            runner.run(workloads.retry(device, stages))
        if any(trial.failure for trial in checks):
            runner.cancel(train)
            return
        if len(workloads.team) > 1:
            runner.run(workloads.peers())
    if workloads.params.training.enabled:
        runner.run(train)


def _slow_stages(workloads: "_Workloads") -> dict[Device, list[str]]:
    evidence = workloads.evidence("check")
    slow: dict[Device, list[str]] = {}
    for grade in grade_all(evidence):
        too_long = "sustained" in grade.metric and workloads.params.sustain > _MAX_RETRY_S
        if grade.status in ("warn", "fail") and not too_long:
            stage = "copies" if grade.metric in COPIES else grade.metric
            slow.setdefault(evidence.devices[grade.device], []).append(stage)
    return slow


@dataclass(frozen=True)
class _Workloads:
    """Plans the trials that run the built-in workloads."""

    params: NodeCheck
    runner: Runner
    machine: Machine
    container: Container | None
    locks: Path

    @property
    def turns(self) -> Path:
        return self.locks / "turns"

    @property
    def gate(self) -> Path:
        return self.locks / "gate"

    @property
    def team(self) -> list[Device]:
        """The devices that can work together. MIG instances cannot, nor can two vendors' GPUs."""
        devices = self.machine.devices
        whole = [d for d in devices if d.whole and d.vendor == devices[0].vendor]
        return whole or list(devices[:1])

    def evidence(self, case: str) -> Evidence:
        trials = [trial for trial in self.runner.done.values() if trial.case == case]
        return Evidence(self.params, self.runner.info, trials)

    def check(self, device: Device | None, *more: str) -> TrialSpec:
        params, label = self.params, device.label if device else CPU
        reference = self.evidence("check").reference(label)
        arguments = [
            *("check", "--turns", str(self.turns), "--sustain-s", str(params.sustain)),
            *("--memory-fraction", str(params.memory_fraction)),
            *("--memory-passes", str(params.memory_passes)),
            *("--shapes", json.dumps(reference.shapes if reference else {})),
            *("--sustain", *params.sustain_precisions),
        ]
        if params.inject and params.inject != "loss":
            arguments += ["--inject", params.inject]
        job = self._job([*arguments, *self._common(), *more], [device] if device else [])
        return TrialSpec(
            id=f"check-{slug(label)}",
            title=f"{label}: memory, matrix products and speeds",
            jobs=[job],
            read=partial(_read, ()),
            timeout_s=params.timeout + params.sustain * max(1, len(params.sustain_precisions)),
            case="check",
            axes={"device": label},
            keep_samples=True,
        )

    def retry(self, device: Device, stages: Sequence[str]) -> TrialSpec:
        return replace(
            self.check(device, "--only", *dict.fromkeys(stages)),
            id=f"retry-{slug(device.label)}",
            title=f"{device.label}: its low figures again, alone",
            case="retry",
            repeat=1,
            keep_samples=False,
        )

    def peers(self) -> TrialSpec:
        jobs, read = [self._job(["copies"], self.team)], partial(_read, self.team)
        return TrialSpec(
            "peers", "Copies between GPUs", jobs, read, self.params.timeout, case="peers"
        )

    def train(self) -> TrialSpec:
        training = self.params.training
        if self.team:
            runs = [f"resnet50:fp16:{training.fp16_batch}", f"resnet50:fp32:{training.fp32_batch}"]
            lstm = "lstm:fp32:64"
            size = ["--steps", str(training.steps), "--ranks", str(len(self.team)), "--fit"]
        else:
            runs, lstm = ["resnet50:fp32:8"], "lstm:fp32:4"
            size = ["--steps", str(min(training.steps, 5)), "--image-size", "64"]
        if training.lstm:
            runs.append(lstm)
        switches = {
            "--compile": training.compile,
            "--strict-fp32": not training.tf32,
            "--inject-nan": self.params.inject == "loss",
        }
        flags = [*size, *(flag for flag, on in switches.items() if on), "--gate", str(self.gate)]
        job = self._job(["train", *runs, *flags, *self._common()], self.team)
        read = partial(_read, ())
        return TrialSpec("train", "Training", [job], read, self.params.timeout, case="train")

    def _common(self) -> list[str]:
        return ["--device", "cuda" if self.team else "cpu", "--seed", str(self.runner.info.seed)]

    def _job(self, arguments: Sequence[str], devices: Sequence[Device]) -> Job:
        nodes = {self.machine.gpu(device.gpu).numa_node for device in devices}
        near = [cpu.id for cpu in self.machine.cpus.allowed if {cpu.node} == nodes]
        env = visibility.only(devices, self.machine.devices) if devices else {}
        if self.container:
            command = [self.params.python or "python3", str(WORKLOADS), *arguments]
            job = Job(command, env, cpus=near, devices=devices)
            return self.container.wrap(job, mounts=[WORKLOADS, self.locks])
        python = placeholders.interpreter(self.runner.root, self.params.python)
        return Job([python, str(WORKLOADS), *arguments], env, cpus=near, devices=devices)


def _read(team: Sequence[Device], outputs: Sequence[JobOutput]) -> ParsedOutput:
    """Keep what a workload measured even if it then died. `team` names the ends of peer copies."""
    transcript = workload.read(lines(outputs[0].stdout))
    facts = {**transcript.facts, "stage": transcript.stage}

    def labelled(copy: Measurement) -> Measurement:
        ends = PeerCopyDetails.of(copy)
        labels = {"device": team[ends.source].label, "target": team[ends.target].label}
        return copy.model_copy(update={"labels": labels})

    measurements = [labelled(m) if team else m for m in transcript.measurements]
    planned = CheckDetails.model_validate(facts).plan
    reported = {*transcript.facts, *(measurement.metric for measurement in measurements)}
    missing = [stage for stage in planned.stages if stage not in reported] if planned else []
    if measurements and not missing:
        return ParsedOutput(measurements, facts)
    message = join_given("it ended with no result", ", ".join(missing), joint=" for ")
    failure = Failure(signature="no result", message=message, tail=outputs[0].tail())
    return ParsedOutput(measurements, facts, failure)
