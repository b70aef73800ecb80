"""A run folder's records, and the findings and results that follow from them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from gpukit.errors import Refused
from gpukit.machine.inventory import Machine
from gpukit.masking import Secrets
from gpukit.params.document import Document
from gpukit.params.model import Params, validate
from gpukit.records import Finding, RunInfo, Summary, Trial, Verdict, worst
from gpukit.store import RunFolder
from gpukit.studies import study_named
from gpukit.studies.results import results_table
from gpukit.text import count, expand_user

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class RecordedRun:
    """A run as it stands on disk. `gpukit.Run` adds creating and measuring one."""

    folder: RunFolder
    info: RunInfo = field(repr=False)
    trials: Sequence[Trial] = field(repr=False)

    @classmethod
    def load(cls, path: str | PathLike[str], *, samples: bool = True) -> Self:
        """Read a run folder, with or without the sensors' single samples."""
        folder = RunFolder(expand_user(path).absolute())
        return cls.of(folder, folder.read_info(), samples=samples)

    @classmethod
    def of(cls, folder: RunFolder, info: RunInfo, *, samples: bool = True) -> Self:
        """Read the rest of a run folder whose run.json has been read."""
        trials = folder.read_trials(samples=samples)
        if info.finished and (len(trials) < (info.trial_count or 0) or folder.is_torn()):
            info = info.model_copy(update={"finished": None})
        run = cls(folder, info, trials)
        try:
            run.machine  # noqa: B018
        except ValueError:
            raise Refused(f"{folder.info} is damaged: its `machine` cannot be read") from None
        return run

    @property
    def path(self) -> Path:
        return self.folder.path

    @property
    def complete(self) -> bool:
        """Whether every planned trial has its record."""
        return self.info.finished is not None

    @cached_property
    def params(self) -> Any:
        """The checked parameters, as the study's model, with their secrets masked."""
        return self._params_with(Secrets())

    def _params_with(self, secrets: Secrets) -> Params:
        document = Document(secrets.unmask(self.info.parameters), source=str(self.folder.info))
        return validate(study_named(self.info.notebook).params, document)

    @property
    def shown_parameters(self) -> dict[str, Any]:
        """The parameters for a report: the study's and the notebook's own, masked once more."""
        own = self.info.own.parameters if self.info.own else {}
        values = own | self.params.model_dump(mode="json")
        return dict(Secrets.find_in(values).mask_own(values))

    @cached_property
    def machine(self) -> Machine:
        """The machine as it was when the run began."""
        return Machine.model_validate(self.info.machine)

    @cached_property
    def measured_on(self) -> list[Machine]:
        """The machines that its figures are of: its own, or those of the runs that it read."""
        others = study_named(self.info.notebook).measured_on(self.params, self.info)
        return [self.machine] if others is None else others

    @property
    def has_host_in_title(self) -> bool:
        """Whether the titles of its report and charts name `measured_on`."""
        return bool(self.measured_on) and not study_named(self.info.notebook).of_many_nodes

    def describe_hosts(self) -> str:
        """Name the hosts that its figures are of. The text is empty if they are not known."""
        return ", ".join(dict.fromkeys(machine.host for machine in self.measured_on))

    def describe_gpus(self) -> str:
        """Describe the GPUs that its figures are of, likewise."""
        return "; ".join(dict.fromkeys(machine.describe_gpus() for machine in self.measured_on))

    @cached_property
    def summary(self) -> Summary:
        """The verdict, headline and findings, judged from the records."""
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
        """The summary in summary.json, if that still holds. Reading is quicker than judging."""
        stored = self.folder.read_summary() if self.complete else None
        return stored or self.summary

    @property
    def findings(self) -> list[Finding]:
        return list(self.summary.findings)

    @property
    def verdict(self) -> Verdict:
        return self.summary.verdict

    def exit_status(self, strict: bool) -> int:
        """Return 1 for a failure, and if `strict` for a warning too. Otherwise return 0."""
        return self.summary.exit_status(strict)

    @cached_property
    def results(self) -> "pd.DataFrame":
        """A row for each measurement, and for each trial without one. Warm-ups are left out."""
        import pandas as pd

        columns, rows = results_table(self.trials)
        results = pd.DataFrame(rows, columns=columns).astype({"value": float})
        if results.value.isna().all():  # pandas takes an empty column for one of numbers
            results = results.astype({"metric": object, "unit": object})
        return results
