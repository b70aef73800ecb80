"""One case in a run: its folder, its job, and the checking of its output."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from gpukit.errors import Refused
from gpukit.launch import placeholders
from gpukit.launch.failures import TRACEBACK, JobOutput
from gpukit.launch.launcher import Job
from gpukit.launch.pinning import Slot
from gpukit.launch.runner import ParsedOutput, TrialSpec
from gpukit.machine.inventory import Machine
from gpukit.masking import Secrets
from gpukit.params.types import to_text
from gpukit.records import Failure, Measurement, Scalar
from gpukit.store import RunFolder, make_fresh
from gpukit.studies.smoke import config
from gpukit.studies.smoke.details import CaseDetails, Unmet
from gpukit.studies.smoke.expectations import CaseOutput, ExpectationChecker
from gpukit.studies.smoke.params import Expectation
from gpukit.studies.smoke.suite import ExpandedCase
from gpukit.text import expand_user

_BIG_BYTES = 1 << 20
_TEXT_FIELDS = ("contains", "not_contains", "equals", "file")


@dataclass(frozen=True)
class CaseRun:
    """A case, with where it runs."""

    entry: ExpandedCase
    ids: Mapping[str, str]
    """The trial id of every entry."""
    folder: RunFolder
    root: Path
    python: str | None
    reread: bool = False
    """Another case is compared with its output, so its logs are masked only after that."""

    @property
    def id(self) -> str:
        return self.ids[self.entry.name]

    def check(self) -> None:
        """Refuse what is wrong with the case, before any has run."""
        case = self.entry.case
        if case.set and not case.config:
            raise Refused("`set` needs a `config` to change")
        copy = Path(case.config or "").name
        uses = "config" in placeholders.names_in(self._launch_texts) or copy in self._launch_texts
        if case.set and not uses:
            raise Refused("the command never reads the changed copy: give it {config}")
        job = self._job()
        placeholders.require_program(job.command[0], self.root, job.env.get("PATH"))
        self._config()
        for name in (*case.files, *case.inputs):
            if Path(name).is_absolute() or ".." in Path(name).parts:
                raise Refused(f"{name} would be written outside the case's folder")
        for source in case.inputs.values():
            made_later = "needs" in placeholders.names_in([source])
            if not (path := self.root / self._fill(source)).exists() and not made_later:
                raise Refused(f"the input {path} does not exist")
        for expectation in self._expectations():
            if expectation.same_as:
                self._needed(expectation.same_as)

    def trial_spec(self, slot: Slot, machine: Machine) -> TrialSpec:
        own = self._job()
        job = slot.pin(own, machine)
        return TrialSpec(
            id=self.id,
            title=self.entry.name,
            jobs=[replace(job, env={**job.env, **own.env})],  # a case may set its own mask
            read=self._read,
            timeout_s=self.entry.case.timeout or 0,
            prepare=self._prepare,
            case=self.entry.name,
            axes=self.entry.point,
            reread=self.reread,
        )

    def clean_up(self, secrets: Secrets) -> None:
        """Delete the big files that are not to be kept, and mask the logs and what gpukit wrote."""
        output, case = self._output_of(self.entry.name), self.entry.case
        read = [e.file for e in self._expectations() if e.file and e.exists is None]
        spared = {
            file for pattern in (*case.keep, *case.logs, *read) for file in output.files(pattern)
        }
        for file in output.workdir.rglob("*"):
            is_big = file.is_file() and not file.is_symlink() and file.stat().st_size > _BIG_BYTES
            if is_big and spared.isdisjoint([file, *file.parents]):
                file.unlink()
        if self.reread:
            secrets.mask_file(output.stdout)
            secrets.mask_file(output.stderr)
        names = [*case.logs, *case.files]
        if case.set:
            names.append(str(self._values["config"]))
        for file in {file for name in names for file in output.files(name)}:
            if file.is_file() and file.resolve().is_relative_to(output.workdir.resolve()):
                secrets.mask_file(file.resolve())

    @property
    def _launch_texts(self) -> list[str]:
        case = self.entry.case
        return [*(case.command or ()), *case.args, *case.env.values()]

    @property
    def _workdir(self) -> Path:
        return self.folder.workdir(self.id, 0)

    @cached_property
    def _values(self) -> dict[str, Scalar]:
        values = placeholders.standard(self.root, self.python) | self.entry.point
        values |= {"workdir": str(self._workdir), "port": placeholders.free_ports(1)[0]}
        values |= {"case": self.entry.name, "job": 0, "repeat": 0}
        if self.entry.needs:
            values["needs"] = str(self._output_of(next(iter(self.entry.needs))).workdir)
        if name := self.entry.case.config:
            placeholders.check([name], values)
            values["config"] = str(self._workdir / Path(placeholders.fill(name, values)).name)
        return values

    def _fill(self, value: Any) -> Any:
        """Fill every text inside a value. One that is a placeholder alone takes its type too."""
        if isinstance(value, list):
            return [self._fill(item) for item in value]
        if isinstance(value, dict):
            return {key: self._fill(item) for key, item in value.items()}
        if not isinstance(value, str):
            return value
        placeholders.check([value], self._values)
        if value == f"{{{value[1:-1]}}}" and value[1:-1] in self._values:
            return self._values[value[1:-1]]
        return placeholders.fill(value, self._values)

    def _text(self, text: str) -> str:
        return to_text(self._fill(text))

    def _job(self) -> Job:
        case = self.entry.case
        program, *arguments = map(self._text, [*(case.command or ()), *case.args])
        program = str(self.root / expand_user(program)) if "/" in program else program
        env = {name: self._text(text) for name, text in case.env.items()}
        return Job([program, *arguments], env, self._workdir)

    def _config(self) -> bytes | None:
        if not (name := self.entry.case.config):
            return None
        return config.edited(self.root / self._text(name), self._fill(self.entry.case.set))

    def _prepare(self) -> None:
        make_fresh(self._workdir)
        case = self.entry.case
        for name in (*case.files, *case.inputs):
            (self._workdir / name).parent.mkdir(parents=True, exist_ok=True)
        for name, text in case.files.items():
            (self._workdir / name).write_text(text, encoding="utf-8")
        for name, source in case.inputs.items():
            path = self.root / self._text(source)
            (shutil.copytree if path.is_dir() else shutil.copy)(path, self._workdir / name)
        if (data := self._config()) is not None:
            Path(str(self._values["config"])).write_bytes(data)

    def _expectations(self) -> list[Expectation]:
        """Return the case's own, after the one for every case: no traceback in any log."""
        case = self.entry.case
        own = [e.model_copy(update=self._matrix_filled(e)) for e in case.expect]
        named = [e.file for e in own if e.file and e.exists is None]
        if case.tracebacks:
            return [*(Expectation(file=log, exists=True) for log in case.logs), *own]
        logs = dict.fromkeys([None, *case.logs, *named])
        return [*(Expectation(file=log, not_contains=TRACEBACK) for log in logs), *own]

    def _matrix_filled(self, expectation: Expectation) -> dict[str, str]:
        """Fill only the matrix's names into expected text, which is full of other braces."""
        values = {key: getattr(expectation, key) for key in _TEXT_FIELDS}
        texts = {key: value for key, value in values.items() if isinstance(value, str)}
        for axis, value in self.entry.point.items():
            texts = {k: t.replace(f"{{{axis}}}", to_text(value)) for k, t in texts.items()}
        return texts

    def _output_of(self, name: str) -> CaseOutput:
        logs = [self.folder.log(self.ids[name], 0, stream) for stream in ("out", "err")]
        return CaseOutput(logs[0], logs[1], self.folder.workdir(self.ids[name], 0))

    def _needed(self, wanted: str) -> CaseOutput:
        found = [name for name, family in self.entry.needs.items() if wanted in (name, family)]
        if len(found) != 1:
            raise Refused(f"same_as: {wanted} must be exactly one of the cases in `needs`")
        return self._output_of(found[0])

    def _read(self, outputs: Sequence[JobOutput]) -> ParsedOutput:
        ended, expectations = outputs[0].exit, self._expectations()
        checker = ExpectationChecker(self._output_of(self.entry.name), self._needed)
        code = next((e.exit for e in reversed(expectations) if e.exit is not None), 0)
        unmet = list(dict.fromkeys(u for e in expectations for u in checker.check(e)))
        if code and ended.code != code:
            unmet.insert(0, Unmet(where="its exit status", wanted=str(code), found=str(ended.code)))
        measurements = [Measurement(metric="wall_time", value=ended.wall_s, unit="s")]
        if curve := next(iter(checker.losses.values()), None):
            measurements.append(Measurement(metric="loss", value=curve[-1][1], unit=""))
        details = CaseDetails(unmet=unmet, losses=checker.losses).model_dump()
        failure = None
        if unmet:
            signature = f"wanted {unmet[0].wanted}"
            failure = Failure(signature=signature, message=str(unmet[0]), tail=unmet[0].lines)
        return ParsedOutput(measurements, details, failure, "failed", expected_code=code)
