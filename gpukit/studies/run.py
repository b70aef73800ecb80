"""A run: its parameters, its records, and what follows from them."""

import platform
import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from importlib import metadata
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import gpukit
from gpukit.errors import Refused
from gpukit.launch.runner import Runner
from gpukit.machine.inventory import Machine, read_machine
from gpukit.records import Finding, RunInfo, Summary, Trial, Verdict
from gpukit.shipped import PARAMETERS
from gpukit.spec.document import Document
from gpukit.spec.model import Params, validate
from gpukit.store import RunFolder
from gpukit.studies import NAMES, study_named
from gpukit.studies.tidy import tidy
from gpukit.text import count, suggestion

if TYPE_CHECKING:
    import pandas as pd

_RECORDED_PACKAGES = ("papermill", "pandas", "altair", "scipy", "nvidia-ml-py")


def read_params(
    source: str | PathLike[str] | Mapping[str, Any],
    assignments: Sequence[str] = (),
    *,
    via_papermill: bool = False,
) -> Params:
    """Check a file, a shipped file by name, or a dict, after applying `KEY=VALUE` assignments."""
    document = Document(dict(source)) if isinstance(source, Mapping) else _document(source)
    for assignment in assignments:
        document.set(assignment)
    if not (notebook := document.values.get("notebook")):
        raise Refused(f"{document.source}: add `notebook:` with one of {', '.join(NAMES)}")
    if not document.values.get("name"):
        document.values["name"] = document.name or notebook
    return validate(study_named(str(notebook)).params, document, via_papermill=via_papermill)


def _document(source: str | PathLike[str]) -> Document:
    path = Path(source).expanduser()
    if path.is_file() or path.name != str(source):
        return Document.read(path)
    shipped = {file.stem: file for file in sorted(PARAMETERS.glob("*.yml"))}
    if (name := path.name.removesuffix(".yml")) not in shipped:
        raise Refused(f"{path} is no file, and no shipped parameters; {suggestion(name, shipped)}")
    return Document.read(shipped[name])


@dataclass(frozen=True)
class Run:
    folder: RunFolder
    info: RunInfo = field(repr=False)
    trials: Sequence[Trial] = field(repr=False)

    @classmethod
    def create(
        cls, params: Params, out: str | PathLike[str] | None = None, root: Path | None = None
    ) -> Self:
        """Check the plan against this machine, then make the run's folder. Nothing runs yet."""
        root = root or Path.cwd()
        machine = read_machine()
        study_named(params.notebook).plan(params, machine, root)
        name = params.name or params.notebook
        if out is None:
            folder = RunFolder.create_under(root / "outputs", name)
        else:
            folder = RunFolder.create(root / Path(out).expanduser())
        seed = secrets.randbelow(2**31) if params.seed is None else params.seed
        info = RunInfo(
            notebook=params.notebook,
            name=name,
            parameters=params.model_dump(mode="json") | {"seed": seed},
            seed=seed,
            root=str(root),
            started=datetime.now(UTC),
            machine=machine.model_dump(mode="json", exclude_none=True),
            versions=_versions(),
        )
        folder.write_info(info)
        return cls(folder, info, ())

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        folder = RunFolder(Path(path).expanduser().absolute())
        return cls(folder, folder.read_info(), folder.read_trials())

    def check_resumable(self) -> None:
        """Refuse to mix measurements of two machines, or of one before and after a change."""
        with self.folder.journal(patience_s=5):
            if self.complete:
                return
        now = read_machine()
        for part, before in self.machine.identity().items():
            if (after := now.identity()[part]) != before:
                raise Refused(
                    f"cannot resume: the {part} changed from {before} to {after}. Start a new run"
                )
        study_named(self.info.notebook).plan(self.params, now, Path(self.info.root))

    def measure(self) -> Self:
        """Run the trials that have no record yet, and return the run as it then stands."""
        if not self.complete:
            with Runner.open(self.folder) as runner:
                study_named(self.info.notebook).measure(self.params, runner)
                runner.update_info(finished=datetime.now(UTC))
        return self.load(self.path)

    @property
    def path(self) -> Path:
        return self.folder.path

    @property
    def complete(self) -> bool:
        return self.info.finished is not None

    @cached_property
    def params(self) -> Any:
        document = Document(self.info.parameters, source=str(self.folder.info))
        return validate(study_named(self.info.notebook).params, document)

    @cached_property
    def machine(self) -> Machine:
        return Machine.model_validate(self.info.machine)

    @cached_property
    def summary(self) -> Summary:
        summary = study_named(self.info.notebook).judge(self.params, self.info, self.trials)
        if self.complete:
            return summary
        unfinished = Finding(
            check="complete",
            status="fail",
            message=f"The run is incomplete: it stopped after {count(len(self.trials), 'trial')}.",
            advice="Finish it with `gpukit resume` and the run folder.",
        )
        return summary.model_copy(
            update={
                "verdict": "fail",
                "headline": unfinished.message,
                "complete": False,
                "findings": (unfinished, *summary.findings),
            }
        )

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


def _versions() -> dict[str, str]:
    versions = {"gpukit": gpukit.__version__, "python": platform.python_version()}
    for package in _RECORDED_PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions
