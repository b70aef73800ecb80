"""A run: its parameters, its records, and what follows from them."""

import getpass
import os
import platform
import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from importlib import metadata
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import gpukit
from gpukit import project
from gpukit.errors import Refused
from gpukit.launch.runner import Runner
from gpukit.machine.inventory import Machine, read_machine
from gpukit.records import Finding, OwnNotebook, RunInfo, Summary, Trial, Verdict, worst
from gpukit.secrecy import vault
from gpukit.secrecy.masking import OWN_MASK, Secrets
from gpukit.spec.document import Document
from gpukit.spec.model import Params, validate
from gpukit.store import RunFolder
from gpukit.studies import NAMES, mishaps, study_named
from gpukit.studies.tidy import tidy
from gpukit.text import count, suggestion, typed_path

if TYPE_CHECKING:
    import pandas as pd

_RECORDED_PACKAGES = ("papermill", "pandas", "altair", "scipy", "nvidia-ml-py")
_CLEARING_UP_S = 60


Source = str | PathLike[str] | Mapping[str, Any]
Judge = Callable[["Run"], Iterable[Finding]]


def read_params(
    source: Source, assignments: Sequence[str] = (), *, via_papermill: bool = False
) -> Params:
    """Check a file, a file by its bare name, or a dict, after applying `KEY=VALUE` assignments."""
    return params_of(read_document(source, assignments), via_papermill=via_papermill)


def read_document(source: Source, assignments: Sequence[str] = ()) -> Document:
    document = Document(dict(source)) if isinstance(source, Mapping) else _document(source)
    for assignment in assignments:
        document.set(assignment)
    if not document.values.get("notebook"):
        raise Refused(f"{document.source}: add `notebook:` with one of {', '.join(NAMES)}")
    return document


def params_of(document: Document, *, via_papermill: bool = False) -> Params:
    notebook = document.values["notebook"]
    if document.values.get("name") in (None, ""):
        document.values["name"] = document.name or notebook
    try:
        model = study_named(str(notebook)).params
    except Refused as refusal:
        raise Refused(f"{document.place(('notebook',))}: {refusal}") from None
    return validate(model, document, via_papermill=via_papermill)


def _document(source: str | PathLike[str]) -> Document:
    path = typed_path(source)
    if path.suffix == ".ipynb":
        return Document({"notebook": str(path)}, path.stem, str(path))
    if RunFolder(path).info.is_file() and path.name != str(source):
        raise Refused(f"{path} is a run folder, for `gpukit resume` or `gpukit report`")
    if path.is_file() or path.name != str(source):
        return Document.read(path)
    files, name = project.parameter_files(Path.cwd()), path.name.removesuffix(".yml")
    if name in files:
        return Document.read(files[name])
    if project.own_notebook(Path.cwd(), name):
        return Document({"notebook": name}, name, name)
    raise Refused(f"{path} is no file, and no shipped parameters; {suggestion(name, files)}")


@dataclass(frozen=True)
class Run:
    folder: RunFolder
    info: RunInfo = field(repr=False)
    trials: Sequence[Trial] = field(repr=False)

    @classmethod
    def create(
        cls,
        params: Params,
        out: str | PathLike[str] | None = None,
        root: Path | None = None,
        own: OwnNotebook | None = None,
    ) -> Self:
        """Check the plan against this machine, then make the run's folder. Nothing runs yet."""
        root, machine = root or Path.cwd(), read_machine()
        if mask := OWN_MASK.search(params.model_dump_json()):
            raise Refused(f"{mask[0]} stands for a secret that was not recorded: put it back")
        study_named(params.notebook).plan(params, machine, root)
        seed = random.SystemRandom().randrange(2**31) if params.seed is None else params.seed
        given: dict[str, Any] = {
            "name": params.name or params.notebook,
            "parameters": params.model_dump(mode="json") | {"seed": seed},
            "own": own and own.model_dump(),
        }
        secrets = Secrets.among(given)
        given = secrets.conceal(given)
        if secrets.own:
            validate(type(params), Document(given["parameters"], source="with its secrets masked"))
        if out is None:
            folder = RunFolder.create_under(root / "outputs", given["name"])
        else:
            folder = RunFolder.create(root / typed_path(out))
        info = RunInfo.model_validate(
            given
            | {"notebook": params.notebook, "seed": seed, "started": datetime.now(UTC)}
            | {"machine": machine.model_dump(mode="json", exclude_none=True)}
            | {"versions": _versions(), "ticket": vault.deposit(secrets)}
            | {"root": str(root), "user": _user(), "home": os.environ.get("HOME")}
        )
        folder.begin(info)
        return cls(folder, info, ())

    @classmethod
    def load(cls, path: str | PathLike[str], *, samples: bool = True) -> Self:
        folder = RunFolder(typed_path(path).absolute())
        info, trials = folder.read_info(), folder.read_trials(samples=samples)
        if info.finished and (len(trials) < (info.trial_count or 0) or folder.is_torn()):
            info = info.model_copy(update={"finished": None})
        run = cls(folder, info, trials)
        try:
            run.machine  # noqa: B018
        except ValueError:
            raise Refused(f"{folder.info} is damaged: its `machine` cannot be read") from None
        return run

    def check_resumable(self) -> None:
        """Refuse to mix measurements of two machines, or of one before and after a change."""
        with self.folder.journal(patience_s=5):
            if self.complete:
                return
            if self.folder.read_info().finished:  # its last line was torn, and has now been cut
                self.folder.write_info(self.info)
        now = read_machine()
        for part, before in self.machine.identity().items():
            if (after := now.identity()[part]) != before:
                raise Refused(
                    f"cannot resume: the {part} changed from {before} to {after}. Start a new run"
                )
        params = self._params_with(vault.fetch(self.info.ticket))
        study_named(self.info.notebook).plan(params, now, Path(self.info.root))

    def measure(self, judge: Judge | None = None) -> Self:
        """Run the trials that have no record yet, and return the run as it then stands."""
        if self.complete:
            return self.load(self.path)
        if self.info.own and self.info.own.judges and not judge:
            made_by = self.info.own.file or "a notebook of your own"
            raise Refused(f"this run is judged by {made_by}, and cannot finish without it")
        with Runner.open(self.folder) as runner:
            study_named(self.info.notebook).measure(self._params_with(runner.secrets), runner)
            runner.update_info(**self._ending(list(runner.done.values()), judge))
        vault.discard(self.info.ticket)
        return self.load(self.path)

    def _ending(self, trials: Sequence[Trial], judge: Judge | None) -> dict[str, Any]:
        """What run.json gains, all at once, when the last trial has its record."""
        ending = {"finished": datetime.now(UTC), "trial_count": len(trials)}
        findings = list(mishaps.clock_findings(trials))
        if self.info.notebook != "node_check" and any(trial.jobs for trial in trials):
            findings += mishaps.gpu_findings(self.machine)  # the node check has its own
        if judge:
            run = self.load(self.path)
            own = judge(replace(run, info=run.info.model_copy(update=ending)))
            findings += [own] if isinstance(own, Finding) else own
        return ending | {"findings": tuple(map(Finding.model_validate, findings))}

    def settled(self) -> Self:
        """The run after an interruption, once its last job is gone and has released the lock."""
        with self.folder.journal(patience_s=_CLEARING_UP_S):
            run = self.load(self.path)
            secrets = Secrets() if run.complete else vault.fetch(run.info.ticket)
            read = {log for t in run.trials for job in t.jobs for log in (job.stdout, job.stderr)}
            for log in set(self.folder.logs.glob("*")) - {self.path / name for name in read}:
                secrets.scrub(log)
        return run

    @property
    def path(self) -> Path:
        return self.folder.path

    @property
    def complete(self) -> bool:
        return self.info.finished is not None

    @cached_property
    def params(self) -> Any:
        return self._params_with(Secrets())

    def _params_with(self, secrets: Secrets) -> Params:
        document = Document(secrets.reveal(self.info.parameters), source=str(self.folder.info))
        return validate(study_named(self.info.notebook).params, document)

    @property
    def shown_parameters(self) -> dict[str, Any]:
        """With an own notebook's, and masked, in case the folder was written without masks."""
        own = self.info.own.parameters if self.info.own else {}
        values = own | self.params.model_dump(mode="json")
        return dict(Secrets.among(values).conceal(values))

    @cached_property
    def machine(self) -> Machine:
        return Machine.model_validate(self.info.machine)

    @cached_property
    def summary(self) -> Summary:
        try:
            summary = study_named(self.info.notebook).judge(self.params, self.info, self.trials)
        except (LookupError, ValueError, StopIteration) as error:
            raise Refused(f"the records in {self.path} do not fit together: {error!r}") from error
        more = self.info.findings
        if not self.complete:
            message = f"The run is incomplete: it stopped after {count(len(self.trials), 'trial')}."
            advice = "Finish it with `gpukit resume` and the run folder."
            more = (Finding(check="complete", status="fail", message=message, advice=advice),)
        changes = {"findings": (*more, *summary.findings), "complete": self.complete}
        problem = worst(more)
        if problem and (problem.status == "fail" or summary.verdict == "pass"):
            changes |= {"verdict": problem.status, "headline": problem.message}
        return summary.model_copy(update=changes)

    @property
    def stored_summary(self) -> Summary:
        """The one that was written, if it still holds. Judging a thousand runs takes a minute."""
        return (self.complete and self.folder.read_summary()) or self.summary

    @property
    def findings(self) -> list[Finding]:
        return list(self.summary.findings)

    @property
    def verdict(self) -> Verdict:
        return self.summary.verdict

    def exit_status(self, strict: bool) -> int:
        return int(self.verdict == "fail" or (strict and self.verdict == "warn"))

    @cached_property
    def results(self) -> "pd.DataFrame":
        import pandas as pd

        columns, rows = tidy(self.trials)
        return pd.DataFrame(rows, columns=columns).astype({"value": float})


def _user() -> str | None:
    with suppress(KeyError, OSError):  # a container may have no name for its user
        return getpass.getuser()
    return None


def _versions() -> dict[str, str]:
    versions = {"gpukit": gpukit.__version__, "python": platform.python_version()}
    for package in _RECORDED_PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions
