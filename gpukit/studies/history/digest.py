"""A whole run as one trial of a history: its figures, its verdict, and what it ran on."""

import hashlib
import json
import statistics
from collections.abc import Iterator, Sequence

from gpukit.machine.inventory import Machine
from gpukit.records import Measurement, Trial
from gpukit.studies.node_check.evidence import Evidence
from gpukit.studies.node_check.grades import grade_all
from gpukit.studies.node_check.health import other_process_on
from gpukit.studies.recorded_run import RecordedRun
from gpukit.sweep.jobs import describe_point
from gpukit.sweep.metrics import speed_metrics
from gpukit.sweep.points import overlapped

WHOLE_NODE = "node"
# These may differ between runs that are alike. An interpreter's path changes with its software.
_INCIDENTAL = ("name", "seed", "python", "expect", "references", "select", "rerun", "timeout")
# The node check's findings whose failure no software, parameter or other process explains.
_HARDWARE = {
    *("pci.lost", "driver.ecc", "driver.remap", "driver.reset", "driver.lost", "driver.xid"),
    *(f"correctness.{name}" for name in ("memory", "matmul", "copies", "repeatability")),
}


def digest(run: RecordedRun, path: str) -> Trial:
    info, summary = run.info, run.stored_summary
    recipe = {key: value for key, value in info.parameters.items() if key not in _INCIDENTAL}
    model = run.machine.describe_gpus() if run.machine.gpus else run.machine.cpus.model
    kind = hashlib.sha256(json.dumps(recipe, sort_keys=True).encode()).hexdigest()[:8]
    details = {
        "path": path,
        "notebook": info.notebook,
        "kind": kind,
        "model": model,
        "verdict": summary.verdict,
        "headline": summary.headline,
        "setup": _setup(run),
        "cases": {f.check: f.status for f in summary.findings} if info.notebook == "smoke" else {},
    }
    if info.notebook == "node_check":
        evidence = Evidence(run.params, info, run.trials)
        busy = [label for label in evidence.devices if other_process_on(label, evidence)]
        failed = dict.fromkeys(f.check for f in summary.findings if f.status == "fail")
        details["busy"] = busy
        details["faults"] = [check for check in failed if _is_fault(check, evidence, busy)]
    return Trial(
        id=path,
        status="ok",
        started=info.started,
        wall_s=((info.finished or info.started) - info.started).total_seconds(),
        case=info.name,
        axes={"host": run.machine.host},
        measurements=tuple(_figures(run, _as_used(model, run.machine))),
        details=details,
    )


def _as_used(model: str, machine: Machine) -> str:
    """A run that was given only some of a node's GPUs is no peer of one that had them all."""
    usable = sum(device.whole for device in machine.devices)
    return model + f" ({usable} usable)" * (usable != len(machine.gpus))


def _is_fault(check: str, evidence: Evidence, busy: Sequence[str]) -> bool:
    """Whether a failed finding of a node check tells against the node's GPUs or their driver."""
    machine, params = evidence.machine, evidence.params
    if check == "pci":
        return len(machine.cards or machine.gpus) < (params.expect.gpus or 0)
    if check == "driver":
        # A working driver shows no GPU to a job that asked for none.
        unasked = machine.confinement and not machine.gpus
        return not unasked or any(driver.fault for driver in machine.drivers)
    if check == "driver.allocated":  # a job that sees none at all may only be shut out
        return bool(machine.gpus)
    if check == "correctness.load":
        return any(
            trial.failure and "plan" in trial.details and label not in busy
            for case in ("check", "retry")
            for label, trial in evidence.by_device(case).items()
        )
    if check == "speed.gpu_to_gpu":
        copies = peers.measurements if (peers := evidence.trial("peers")) else ()
        return not busy or not all(copy.details["intact"] for copy in copies)
    if check.startswith("speed."):
        low = (grade for grade in grade_all(evidence) if grade.status == "fail")
        return any(check == f"speed.{g.metric}" and g.device not in busy for g in low)
    return check in _HARDWARE and check != f"correctness.{params.inject}"


def _setup(run: RecordedRun) -> dict[str, str]:
    machine = run.machine
    setup = {
        "host": machine.host,
        "driver": ", ".join(driver.version or "?" for driver in machine.drivers),
        "firmware": ", ".join(sorted({gpu.vbios or "?" for gpu in machine.gpus})),
        "kernel": machine.kernel,
        "system": machine.system,
        "GPU serials": ", ".join(gpu.serial for gpu in machine.gpus if gpu.serial),
        "gpukit": run.info.versions.get("gpukit", ""),
    }
    for trial in run.trials:
        setup |= trial.details.get("framework", {}).get("versions", {})
        setup |= {f"{k} of {trial.stack}": v for k, v in trial.details.get("versions", {}).items()}
    return {name: value for name, value in setup.items() if value}


def _directions(run: RecordedRun) -> dict[str, bool] | None:
    """The metrics to follow, with whether higher is better. None is for all."""
    if run.info.notebook == "scan":
        return speed_metrics(run.params)
    if run.info.notebook == "compare":
        workloads = run.params.named_workloads.values()
        return {name: higher for w in workloads for name, higher in speed_metrics(w).items()}
    return {} if run.info.notebook == "smoke" else None  # its cases' times depend on each other


def _figures(run: RecordedRun, node_model: str) -> Iterator[Measurement]:
    directions, is_check = _directions(run), run.info.notebook == "node_check"
    models = {d.label: run.machine.gpu(d.gpu).name for d in run.machine.devices if d.whole}
    groups: dict[tuple[str, str, str, str], list[float]] = {}
    for trial in run.trials:
        for m in () if trial.warmup or trial.failure else filter(overlapped, trial.measurements):
            if directions is None or m.metric in directions:
                place = trial.axes | m.labels
                device = str(place.get("device", WHOLE_NODE)) if is_check else WHOLE_NODE
                case = None if trial.case == "builtin" else trial.case
                point = (
                    ""
                    if is_check
                    else ", ".join(filter(None, [trial.stack, case, describe_point(place)]))
                )
                groups.setdefault((m.metric, m.unit, device, point), []).append(m.value)
    for (metric, unit, device, point), values in groups.items():
        model = models.get(device, node_model if device in (WHOLE_NODE, "CPU") else None)
        # As in the node check itself, the better of two readings counts.
        value = max(values) if is_check else statistics.fmean(values)
        if model and value > 0:
            higher = (directions or {}).get(metric, metric != "latency")
            labels = {"device": device, "model": model, "point": point, "higher_is_better": higher}
            yield Measurement(metric=metric, value=value, unit=unit, labels=labels)
