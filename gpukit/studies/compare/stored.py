"""Finished scans and patatrack CSVs, as the trials of a comparison."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from gpukit.errors import Refused
from gpukit.machine.inventory import Machine
from gpukit.records import Record, RunInfo, Trial
from gpukit.studies.compare.design import Design, margins_of
from gpukit.studies.compare.params import Compare
from gpukit.studies.recorded_run import RecordedRun
from gpukit.sweep import csv_rows
from gpukit.sweep.metrics import speed_metrics
from gpukit.sweep.params import FIGURE_KEYS, without_row
from gpukit.sweep.points import axes_order
from gpukit.sweep.versions import recorded_versions
from gpukit.text import expand_user


class StoredFacts(Record):
    """What a comparison keeps in run.json of the runs that it read."""

    metrics: dict[str, dict[str, bool]] = {}
    """By workload, whether higher is better for each metric that all the runs have."""
    agree: dict[str, dict[str, float]] = {}
    """By workload, each result's tolerance."""
    margins: dict[str, dict[str, float]] = {}
    """By workload, those that the scans' metrics have."""
    by_row: dict[str, list[str]] = {}
    """By workload, the metrics whose rows are among `metrics`."""
    versions: dict[str, dict[str, str]] = {}
    """By stack."""
    settings: dict[str, str] = {}
    """By stack, a hash of the scans' parameters. A CSV file does not tell its stack's."""
    parameters: dict[str, list[dict[str, Any]]] = {}
    """By stack, those of each of its scans, with their secrets masked."""
    machines: list[Machine] = []
    """Those that the scans ran on."""
    origins: list[dict[str, Any]] = []
    """Each scan's `RunInfo.origin`."""

    @classmethod
    def of(cls, info: RunInfo) -> Self:
        return cls.model_validate(info.facts.get("stored", {}))


@dataclass
class Stored:
    trials: list[Trial] = field(default_factory=list)
    metrics: dict[str, dict[str, bool]] = field(default_factory=dict)
    agree: dict[str, dict[str, float]] = field(default_factory=dict)
    margins: dict[str, dict[str, float]] = field(default_factory=dict)
    settings: dict[str, set[str]] = field(default_factory=dict)
    rows: dict[str, set[str]] = field(default_factory=dict)
    scans: dict[str, list[RecordedRun]] = field(default_factory=dict)
    """By stack."""

    @property
    def facts(self) -> dict[str, Any]:
        hashes = {
            stack: hashlib.sha256(repr(sorted(settings)).encode()).hexdigest()[:16]
            for stack, settings in self.settings.items()
        }
        facts = StoredFacts(
            metrics=self.metrics,
            agree=self.agree,
            margins=self.margins,
            by_row={
                workload: sorted({without_row(row) for row in rows})
                for workload, rows in self.rows.items()
            },
            versions=self._versions,
            settings=hashes,
            parameters={
                stack: [scan.shown_parameters for scan in scans]
                for stack, scans in self.scans.items()
            },
            machines=self._machines,
            origins=[scan.info.origin for scans in self.scans.values() for scan in scans],
        )
        return facts.model_dump(mode="json", exclude_none=True)

    @property
    def _versions(self) -> dict[str, dict[str, str]]:
        """Those of each stack's scans. Software that only some recorded is no difference."""
        everyone = [scan for scans in self.scans.values() for scan in scans]
        has_software = all(recorded_versions(scan.info) for scan in everyone)
        versions = {}
        for stack, scans in self.scans.items():
            pairs = [pair for scan in scans for pair in _describe(scan.machine).items()]
            if has_software:
                pairs += [pair for scan in scans for pair in recorded_versions(scan.info).items()]
            versions[stack] = joined_by_key(pairs)
        return versions

    @property
    def _machines(self) -> list[Machine]:
        found = [scan.machine for scans in self.scans.values() for scan in scans]
        return list({repr((_describe(each), each.identity())): each for each in found}.values())


def joined_by_key(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Give each key the different texts that several scans have for it, as in `a; b`."""
    texts: dict[str, set[str]] = {}
    for key, text in pairs:
        texts.setdefault(key, set()).add(text)
    return {key: "; ".join(sorted(found)) for key, found in texts.items()}


def _describe(machine: Machine) -> dict[str, str]:
    return {
        "host": machine.host,
        "GPUs": machine.describe_gpus(),
        "CPU": machine.cpus.model,
        "system": machine.system,
        "kernel": machine.kernel,
        **{f"{driver.vendor} driver": driver.version or "?" for driver in machine.drivers},
    }


def measured_on(params: Compare, info: RunInfo) -> list[Machine] | None:
    """Return the machines of the stored runs, or None if the comparison measured by itself."""
    return StoredFacts.of(info).machines if params.is_stored else None


def load(params: Compare, root: Path) -> Stored:
    """Read every stack's stored runs. Refuse those that have no point in common."""
    stored = Stored()
    files = [
        (name, workload, root / expand_user(file))
        for name, stack in params.stacks.items()
        for workload, listed in stack.runs.items()
        for file in listed
    ]
    repeats: Counter[object] = Counter()
    for number, (stack, workload, path) in enumerate(files):
        if files.count((stack, workload, path)) > 1:
            raise Refused(f"{path} is listed twice for {stack}")
        for trial in _read(path, stack, workload, stored):
            # Two files with different numbers of jobs have no point in common.
            axes = trial.axes | {"jobs": trial.axes.get("jobs", len(trial.jobs))}
            place = stack, workload, trial.warmup, frozenset(axes.items())
            own = {"id": f"s{number}-{trial.id}", "stack": stack, "case": workload or None}
            own_place = {"axes": axes, "repeat": repeats[place]}
            stored.trials.append(trial.model_copy(update=own | own_place))
            repeats[place] += 1
    if len({trial.axes["jobs"] for trial in stored.trials}) == 1:
        for trial in stored.trials:
            del trial.axes["jobs"]
    _require_common_points(stored.trials, list(params.stacks))
    return stored


def _read(path: Path, stack: str, workload: str, stored: Stored) -> list[Trial]:
    if path.is_dir():
        run = RecordedRun.load(path)
        if run.info.notebook != "scan":
            raise Refused(f"{path} is a run of {run.info.notebook}; only scans can be compared")
        if not run.complete:
            raise Refused(f"{path} is incomplete: finish it with `gpukit resume`")
        trials = [trial for trial in run.trials if trial.jobs and trial.case is None]
        metrics = speed_metrics(run.params, trials)
        stored.margins[workload] = margins_of(run.params) | stored.margins.get(workload, {})
        rows = {name for name in metrics if name not in speed_metrics(run.params)}
        stored.agree.setdefault(workload, {}).update(run.params.tolerances)
        settings = run.params.model_dump_json(include=FIGURE_KEYS | {"python": True})
        stored.settings.setdefault(stack, set()).add(f"{settings} from {run.info.root}")
        stored.scans.setdefault(stack, []).append(run)
    else:
        trials = csv_rows.csv_trials(path, "csv", stack, axes=("threads", "jobs"))
        metrics, rows = {"throughput": True}, set()
    known = stored.metrics.setdefault(workload, metrics)
    common = dict(pair for pair in known.items() if pair in metrics.items())
    if not common:
        raise Refused(f"{path} measures {', '.join(metrics)}, and the others {', '.join(known)}")
    # A row that only some runs have is kept, to be reported as missing.
    stored.rows.setdefault(workload, set()).update(rows)
    kept = {*common, *stored.rows[workload]}
    stored.metrics[workload] = {n: higher for n, higher in (metrics | known).items() if n in kept}
    return trials


def _require_common_points(trials: list[Trial], stacks: list[str]) -> None:
    places = {
        s: {(t.case, frozenset(t.axes.items())) for t in trials if t.stack == s} for s in stacks
    }
    for stack in stacks[1:]:
        if not places[stack] & places[stacks[0]]:
            raise Refused(
                f"{stack} and {stacks[0]} have no point in common: their workloads, axes or "
                "numbers of jobs differ"
            )
    units: dict[tuple[str | None, str], str] = {}
    for trial in trials:
        for m in trial.measurements:
            if (unit := units.setdefault((trial.case, m.metric), m.unit)) != m.unit:
                raise Refused(f"{m.metric} is in {unit!r} in one run, and in {m.unit!r} in another")


def design_of(params: Compare, facts: dict[str, Any], trials: list[Trial]) -> Design:
    stored = StoredFacts.model_validate(facts)
    metrics, workloads = stored.metrics, params.named_workloads
    points: dict[str, dict[object, Any]] = {name: {} for name in metrics}
    for trial in trials:
        points[trial.case or ""].setdefault(frozenset(trial.axes.items()), trial.axes)
    return Design(
        stacks=list(params.stacks),
        points={name: sorted(found.values(), key=axes_order) for name, found in points.items()},
        metrics=metrics,
        margin=params.margin,
        alpha=params.alpha,
        looks=(),
        by_row=stored.by_row,
        margins={
            name: stored.margins.get(name, {}) | margins_of(workloads.get(name, params))
            for name in metrics
        },
    )
