"""A scan in patatrack-scripts' manner: one step after another, with its console, CSV and logs."""

import os
import shlex
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from gpukit.errors import Refused
from gpukit.launch.runner import Runner
from gpukit.machine import probe
from gpukit.parse.patatrack_csv import ScanRow
from gpukit.records import JobResult, Trial
from gpukit.store import set_aside, write_whole
from gpukit.studies.scan import patatrack_text
from gpukit.studies.scan.params import Patatrack, Scan
from gpukit.sweep import cmssw
from gpukit.sweep.cmssw import INPUT
from gpukit.sweep.jobs import JobBuilder, Point, points_of
from gpukit.text import count, echo, lines, relative_if_inside, tail

_RESOURCES, _MERGER = "resources.json", "mergeResourcesJson.py"


def check(params: Scan, options: Patatrack, root: Path) -> None:
    if not params.cmsrun.config or len(params.axes) != 1:
        raise Refused("`patatrack` needs `cmsrun.config`, and one axis for the steps")
    if options.csv and (root / options.csv).is_dir():
        raise Refused(f"--csv: {options.csv} is a folder; name a file")
    for path in filter(None, [options.csv, options.logdir and f"{options.logdir}/scan"]):
        nearest = next(folder for folder in (root / path).parents if folder.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise Refused(f"cannot write {path}: {nearest} is not a folder that can be written")


def measure(params: Scan, options: Patatrack, builder: JobBuilder, runner: Runner) -> None:
    runner.progress.quiet = True
    scan = _Scan(params, options, runner)
    scan.begin()
    reading = replace(builder, only_read=options.input_collections)
    for index, point in enumerate(points_of(params)):
        # Other events mean other input files, which must be warmed up too.
        warm = bool(params.warmup and (index == 0 or params.cmsrun.events_per_thread))
        if options.input_repeats:
            echo("Benchmarking only the input")
            scan.step(reading, point, options.input_repeats, warm)
            echo("")
        scan.step(builder, point, params.repeats, warm)


@dataclass
class _Scan:
    params: Scan
    options: Patatrack
    runner: Runner
    rows: list[ScanRow] = field(default_factory=list)

    def begin(self) -> None:
        params, options = self.params, self.options
        (steps,) = params.axes.values()
        chosen = {
            "config": params.cmsrun.config,
            "steps": steps,
            "IO benchmark": options.input_repeats,
            "csv file": options.csv,
            "logdir": options.logdir or "",
            "events_limit": params.cmsrun.events_limit,
            "jobs": params.jobs,
            "repeat": params.repeats,
            "threads": params.cmsrun.threads if params.cmsrun.threads.isdecimal() else None,
            "streams": params.cmsrun.streams if params.cmsrun.streams.isdecimal() else None,
        }
        echo(*patatrack_text.overview(self.runner.machine), "\n\nSelected Configuration:")
        echo(*(f"  - {name + ':':14}{value}" for name, value in chosen.items()), "")
        outputs = [self.runner.root / options.csv] if options.csv else []
        outputs += filter(None, map(self._logs, steps))
        self.runner.remember(
            "set_aside", lambda: [str(set_aside(p)) for p in outputs if p.exists()]
        )
        self._write_csv()

    def step(self, builder: JobBuilder, point: Point, repeats: int, warm: bool) -> None:
        cmsrun, options = self.params.cmsrun, self.options
        threads = builder.number("cmsrun.threads", cmsrun.threads, point)
        setup = (
            threads,
            builder.number("cmsrun.streams", cmsrun.streams, point),
            options.gpus_per_job,
        )
        if options.debug_affinity:
            echo(*(f"  - job {n} will run on {s}" for n, s in enumerate(builder.slots(point))), "")
        if warm:
            echo("Warming up")
            self._trial(builder, point, 0, warmup=True)
            echo("")
        events = cmssw.events_for(cmsrun, threads)
        echo(patatrack_text.announcement(repeats, events, self.params.jobs, *setup))
        rows = []
        for repeat in range(repeats):
            if row := patatrack_text.row_of(self._trial(builder, point, repeat), *setup):
                echo(
                    patatrack_text.plumbing(row) if options.plumbing else patatrack_text.result(row)
                )
                rows.append(row)
                if not builder.only_read:
                    self.rows.append(row)
                    self._write_csv()
        if not builder.only_read:
            self._merge(self._logs(*point.values()), "step*")
        if not options.plumbing:
            if repeats > 1:
                echo(patatrack_text.summary(rows, repeats))
            echo("")

    def _trial(self, builder: JobBuilder, point: Point, repeat: int, warmup: bool = False) -> Trial:
        (step,) = point.values()
        name = "warmup" if warmup else f"step{repeat:04}"
        case = INPUT if builder.only_read else None
        id_ = f"{case or 'scan'}_{step}-{name}"
        fields: dict[str, Any] = {"repeat": repeat, "warmup": warmup, "case": case}
        folder, wait_s = self.runner.folder, self.params.wait
        spec = builder.trial_spec(id_, id_, point, folder, wait_s=wait_s, **fields)
        if self.options.verbose:
            echo(*(shlex.join(self.runner.secrets.mask(job.command)) for job in spec.jobs))
        trial = self.runner.run(spec)
        logs = None if case else self._logs(step)
        places = [self._keep(trial, n, logs and logs / name) for n in range(len(trial.jobs))]
        if trial.failure:
            echo(*self._explain(trial, places))
        else:
            self._merge(logs and logs / name, "pid*")
            shutil.rmtree(self.runner.folder.workdir(id_, 0).parent, ignore_errors=True)
        return trial

    def _logs(self, step: object) -> Path | None:
        return (
            self.runner.root / self.options.logdir / f"scan_{step}" if self.options.logdir else None
        )

    def _keep(self, trial: Trial, index: int, folder: Path | None) -> tuple[Path, Path]:
        """Copy a job's logs and kept files to where patatrack-scripts puts them."""
        job, run = trial.jobs[index], self.runner.folder
        if not folder:
            return run.path / job.stdout, run.path / job.stderr
        target, workdir = folder / f"pid{job.pid or 0:06}", run.workdir(trial.id, index)
        kept = [file for pattern in self.options.keep for file in workdir.glob(pattern)]
        files = {target / file.relative_to(workdir): file for file in kept}
        files |= {
            target / "stdout": run.path / job.stdout,
            target / "stderr": run.path / job.stderr,
        }
        for copy, original in files.items():
            copy.parent.mkdir(parents=True, exist_ok=True)
            if original.exists() and not copy.exists():
                (shutil.move if original in kept else shutil.copy)(original, copy)
        return target / "stdout", target / "stderr"

    def _explain(self, trial: Trial, places: list[tuple[Path, Path]]) -> Iterator[str]:
        failed = [pair for pair in zip(trial.jobs, places, strict=True) if pair[0].code != 0]
        for job, logs in failed:
            yield f"The underlying {self.params.cmsrun.executable} job {_ending(job)}\n"
            whole = self.options.debug_logs
            yield "The full error log is:" if whole else "The last lines of the error log are:"
            yield from lines(logs[1]) if whole else tail(logs[1])[-10:]
            stdout, stderr = (relative_if_inside(log, self.runner.root) for log in logs)
            yield f"\n\nSee {stdout} and {stderr} for the full logs"
        if not failed and trial.failure:
            yield f"Warning: {trial.failure.message}"
        if not trial.warmup:
            yield f"{count(len(failed) or 1, 'job')} failed, this measurement will be ignored"

    def _merge(self, folder: Path | None, parts: str) -> None:
        """Merge the timing summaries with CMSSW's own tool, if it is there."""
        inputs = sorted(folder.glob(f"{parts}/{_RESOURCES}")) if folder else []
        if folder and inputs and self.options.auto_merge and (merger := shutil.which(_MERGER)):
            merged = probe.ask([str(Path(merger).absolute()), *map(str, inputs)])
            if merged.error:
                echo(f"Warning: {_MERGER} failed in {folder}: {merged.error}")
            else:
                write_whole(folder / _RESOURCES, merged.stdout)

    def _write_csv(self) -> None:
        if self.options.csv:
            path = self.runner.root / self.options.csv
            path.parent.mkdir(parents=True, exist_ok=True)
            write_whole(path, patatrack_text.csv_text(self.rows, self.options.csv_header))


def _ending(job: JobResult) -> str:
    if job.timed_out:
        return f"was stopped after {job.wall_s:.0f} s"
    if job.signal:
        return f"was killed by signal {job.signal}"
    return job.error or f"failed with return code {job.code}"
