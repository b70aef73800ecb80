"""The node check's trials that run the built-in workloads: their commands, and reading them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from gpukit.launch import placeholders
from gpukit.launch.containers import Container
from gpukit.launch.failures import JobOutput
from gpukit.launch.launcher import Job
from gpukit.launch.runner import ParsedOutput, Runner, TrialSpec
from gpukit.machine import visibility
from gpukit.machine.gpu import Device
from gpukit.machine.inventory import Machine
from gpukit.parse import workload
from gpukit.records import Failure, Measurement, Scalar
from gpukit.shipped import WORKLOADS
from gpukit.studies.node_check.details import (
    BurnInDetails,
    CheckDetails,
    CollectiveDetails,
    PeerCopyDetails,
)
from gpukit.studies.node_check.evidence import CPU, Evidence
from gpukit.studies.node_check.params import NodeCheck
from gpukit.studies.node_check.tenants import free_devices
from gpukit.text import join_given, lines, slug


def team_of(machine: Machine) -> list[Device]:
    """List the devices that can work together. MIG instances cannot, nor can two vendors' GPUs."""
    devices = free_devices(machine)
    whole = [d for d in devices if d.whole and d.vendor == devices[0].vendor]
    return whole or devices[:1]


@dataclass(frozen=True)
class Workloads:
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
        return team_of(self.machine)

    @property
    def ranks(self) -> int:
        return len(self.team) * self.params.ranks_per_gpu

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
        if params.inject in ("memory", "matmul", "repeatability"):
            arguments += ["--inject", params.inject]
        if params.inject == "fingerprints" and device in (None, *free_devices(self.machine)[:1]):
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

    def burn_in(self, device: Device | None) -> TrialSpec:
        params, label = self.params, device.label if device else CPU
        arguments = ["burn_in", "--duration-s", str(params.burn_in), *self._common()]
        return TrialSpec(
            id=f"burn-in-{slug(label)}",
            title=f"{label}: burn-in",
            jobs=[self._job(arguments, [device] if device else [])],
            read=partial(_read, ()),
            timeout_s=params.timeout + params.burn_in,
            case="burn_in",
            axes={"device": label},
        )

    def peers(self) -> TrialSpec:
        jobs, read = [self._job(["copies"], self.team)], partial(_read, self.team)
        return TrialSpec(
            "peers", "Copies between GPUs", jobs, read, self.params.timeout, case="peers"
        )

    def collectives(self) -> TrialSpec:
        wanted = self.params.collectives
        arguments = ["collectives", "--ranks", str(self.ranks), "--sizes", *map(str, wanted.sizes)]
        if self.params.inject == "collectives":
            arguments.append("--inject")
        jobs, read = [self._job([*arguments, *self._common()], self.team)], partial(_read, ())
        return TrialSpec(
            "collectives", "Collectives", jobs, read, wanted.timeout, case="collectives"
        )

    def train(self) -> TrialSpec:
        training = self.params.training
        if self.team:
            runs = [f"resnet50:fp16:{training.fp16_batch}", f"resnet50:fp32:{training.fp32_batch}"]
            gpt2, lstm = f"gpt2:auto:{training.gpt2.batch}", "lstm:fp32:64"
            size = ["--steps", str(training.steps or "auto"), "--ranks", str(self.ranks), "--fit"]
            size += ["--width", str(training.gpt2.width), "--layers", str(training.gpt2.layers)]
        else:
            runs, gpt2, lstm = ["resnet50:fp32:8"], "gpt2:fp32:2", "lstm:fp32:4"
            size = ["--steps", str(min(training.steps or 5, 5)), "--image-size", "64"]
            size += ["--width", "128", "--layers", "2", "--sequence", "32"]
        if training.gpt2.enabled:
            runs.insert(0, gpt2)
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

    measurements = [
        m.model_copy(update={"labels": _labels(m, team)}) for m in transcript.measurements
    ]
    planned = CheckDetails.model_validate(facts).plan
    reported = {*transcript.facts, *(measurement.metric for measurement in measurements)}
    missing = [stage for stage in planned.stages if stage not in reported] if planned else []
    if measurements and not missing:
        return ParsedOutput(measurements, facts)
    message = join_given("it ended with no result", ", ".join(missing), joint=" for ")
    failure = Failure(signature="no result", message=message, tail=outputs[0].tail())
    return ParsedOutput(measurements, facts, failure)


def _labels(figure: Measurement, team: Sequence[Device]) -> dict[str, Scalar]:
    if figure.metric == "gpu_to_gpu":
        ends = PeerCopyDetails.of(figure)
        return {"device": team[ends.source].label, "target": team[ends.target].label}
    if figure.metric.startswith("all_"):
        return {"size_bytes": CollectiveDetails.of(figure).size_bytes}
    if figure.metric.startswith("burn_in_"):
        return {"time_s": BurnInDetails.of(figure).time_s}
    return {}
