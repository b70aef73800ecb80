"""A whole run as one trial of a history: its figures, its verdict, and what it ran on."""

import hashlib
import json
import statistics
from collections.abc import Iterator

from gpukit.records import Measurement, Summary, Trial
from gpukit.studies.run import Run
from gpukit.studies.scan.metrics import speed_metrics
from gpukit.studies.scan.points import overlapped
from gpukit.studies.scan.recipe import describe

WHOLE_NODE = "node"
# These may differ between runs that are alike. An interpreter's path changes with its software.
_INCIDENTAL = ("name", "seed", "python", "expect", "references", "select", "rerun", "timeout")


def digest(run: Run, path: str) -> Trial:
    info, summary = run.info, _summary(run)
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
    return Trial(
        id=path,
        status="ok",
        started=info.started,
        wall_s=((info.finished or info.started) - info.started).total_seconds(),
        case=info.name,
        axes={"host": run.machine.host},
        measurements=tuple(_figures(run, model)),
        details=details,
    )


def _summary(run: Run) -> Summary:
    """Judging a thousand runs again would take a minute, so a run's own summary serves."""
    try:
        stored = Summary.model_validate_json(run.folder.summary.read_bytes())
    except (OSError, ValueError):
        return run.summary
    return stored if stored.complete else run.summary


def _setup(run: Run) -> dict[str, str]:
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


def _directions(run: Run) -> dict[str, bool] | None:
    """The metrics to follow, with whether higher is better. None is for all."""
    if run.info.notebook == "scan":
        return speed_metrics(run.params)
    if run.info.notebook == "compare":
        workloads = run.params.named_workloads.values()
        return {name: higher for w in workloads for name, higher in speed_metrics(w).items()}
    return {} if run.info.notebook == "smoke" else None  # its cases' times depend on each other


def _figures(run: Run, node_model: str) -> Iterator[Measurement]:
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
                    else ", ".join(filter(None, [trial.stack, case, describe(place)]))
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
