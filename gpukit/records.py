"""The records that every study writes, and the findings drawn from them."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict

FORMAT_VERSION = 1
RESULT_COLUMNS = ("trial", "status", "metric", "value", "unit", "repeat")

Scalar = bool | int | float | str
Status = Literal["ok", "failed", "crashed", "timeout", "invalid", "skipped"]
Verdict = Literal["pass", "warn", "fail"]
Outcome = Literal["pass", "warn", "fail", "skip"]
WORST_FIRST: tuple[Outcome, ...] = ("fail", "warn", "pass", "skip")
Lifetime = Literal["trial", "point", "run"]
Fault = Literal["hardware", "driver", "software", "tenant", "input"]


class Record(BaseModel):
    """Immutable data that round-trips through JSON. None always means unknown, never zero."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)


class Details(Record):
    """The base of the models that give the keys of a trial's or measurement's `details`."""

    @classmethod
    def of(cls, record: "Trial | Measurement") -> Self:
        return cls.model_validate(record.details)

    def as_dict(self) -> dict[str, Any]:
        """Return the keys that were given, to be stored as `details`."""
        return self.model_dump(exclude_unset=True)


class Sample(Record):
    """A GPU's sensors at one moment."""

    gpu: str
    time_s: float
    use_percent: float | None = None
    memory_bytes: int | None = None
    power_w: float | None = None
    temperature_c: float | None = None
    clock_mhz: float | None = None
    memory_clock_mhz: float | None = None
    link_generation: int | None = None
    link_width: int | None = None
    processes: int | None = None
    throttles: tuple[str, ...] | None = None


class Usage(Record):
    """A GPU's sensors over a stretch of time."""

    gpu: str
    samples: int
    mean_use_percent: float | None = None
    peak_use_percent: float | None = None
    peak_memory_bytes: int | None = None
    mean_power_w: float | None = None
    energy_j: float | None = None
    peak_temperature_c: float | None = None
    mean_clock_mhz: float | None = None
    peak_memory_clock_mhz: float | None = None
    link_generation: int | None = None
    link_width: int | None = None
    peak_processes: int | None = None
    throttles: dict[str, float] | None = None
    """For each reason that held the clocks down, the share of the samples in which it did."""


class Measurement(Record):
    """One figure of a trial."""

    metric: str
    value: float
    unit: str
    labels: dict[str, Scalar] = {}
    """What tells it from others of its metric in the same trial. Each becomes a column."""
    details: dict[str, Any] = {}
    usage: tuple[Usage, ...] = ()
    """The sensors while it was taken, if the workload said when that was."""


class JobResult(Record):
    """How one job of a trial ran and ended. Its logs' paths start at the run folder."""

    command: tuple[str, ...]
    stdout: str
    stderr: str
    code: int | None = None
    signal: int | None = None
    timed_out: bool = False
    error: str | None = None
    """Why the job could not be started or supervised."""
    pid: int | None = None
    wall_s: float = 0.0
    cpu_s: float | None = None
    peak_memory_bytes: int | None = None
    pinned: str | None = None
    """The CPUs that it was given, if it was pinned."""
    cpus: str | None = None
    """The CPUs that the kernel last allowed the process, such as `0-3,8`."""
    gpus: tuple[str, ...] = ()
    leftovers: int = 0
    """Processes that were still running when the job's own had ended, and were stopped."""


class ServiceResult(JobResult):
    """A server that ran beside a trial. If it went on to the next, its end is not known."""

    name: str
    per: Lifetime = "trial"
    startup_s: float | None = None
    """How long it took to get ready, if it was started for this trial."""


class Failure(Record):
    """Why a trial does not count."""

    signature: str
    """The same for failures of the same kind: no times, addresses or process ids."""
    message: str
    tail: str = ""
    log: str | None = None
    """The standard error of the service, `before` or `after` that failed, if no job did."""


class Trial(Record):
    """One attempt at a measurement: one job, or several at the same time."""

    id: str
    status: Status
    started: datetime
    wall_s: float
    repeat: int = 0
    warmup: bool = False
    stack: str | None = None
    case: str | None = None
    axes: dict[str, Scalar] = {}
    jobs: tuple[JobResult, ...] = ()
    services: tuple[ServiceResult, ...] = ()
    before: JobResult | None = None
    after: JobResult | None = None
    measurements: tuple[Measurement, ...] = ()
    details: dict[str, Any] = {}
    usage: tuple[Usage, ...] = ()
    samples: tuple[Sample, ...] = ()
    failure: Failure | None = None

    def measurement(self, metric: str) -> Measurement | None:
        return next((m for m in self.measurements if m.metric == metric), None)


class Finding(Record):
    """The outcome of one check."""

    check: str
    status: Outcome
    message: str
    """The evidence and, for a problem, its likely cause."""
    advice: str = ""
    """The next step."""
    fault: Fault | None = None
    """Whose fault a problem is, if the evidence tells."""

    @property
    def is_problem(self) -> bool:
        """Whether it is a warning or a failure."""
        return self.status in ("warn", "fail")

    @property
    def drains(self) -> bool:
        """Whether it is a reason to take the node out of service."""
        return self.status == "fail" and self.fault in ("hardware", "driver")


class OwnNotebook(Record):
    """A notebook of the user's that a run was made by: an edited copy, or a new one."""

    file: str | None = None
    parameters: dict[str, Any] = {}
    """The values that were given for its `parameters` cell."""
    judges: bool = False
    """It adds findings, so the run cannot finish without it."""


class RunInfo(Record):
    """The contents of run.json."""

    format_version: int = FORMAT_VERSION
    notebook: str
    name: str
    parameters: dict[str, Any]
    seed: int
    root: str
    """Where the run was started, and so where its relative paths start."""
    folder: str | None = None
    """The run folder's path as its jobs were given it, which redaction must know."""
    started: datetime
    finished: datetime | None = None
    """Set once every planned trial has a record. A run without it is incomplete."""
    trial_count: int | None = None
    """How many it then had. A run that has since lost some is incomplete again."""
    machine: dict[str, Any]
    versions: dict[str, str]
    facts: dict[str, Any] = {}
    """What else the study looked up, so that its findings need nothing outside the folder."""
    findings: tuple[Finding, ...] = ()
    """Those beside the study's: of a lost GPU or a changed clock, and an own notebook's."""
    own: OwnNotebook | None = None
    user: str | None = None
    home: str | None = None
    hostname: str | None = None
    """The system's own name for the machine, which Slurm may know by another."""
    domains: tuple[str, ...] = ()
    """The machine's DNS domains. Like `hostname`, they are kept so that redaction knows them."""
    redacted: bool = False
    """It is a copy in which whatever tells the machine and its users is masked."""
    ticket: str | None = None
    """Names the file, outside the folder, that holds the parameters' secrets until it finishes."""
    secrets_fingerprint: str | None = None
    """The same for runs whose parameters held the same secrets."""
    plan: tuple[str, ...] = ()
    """The first lines of what `--dry-run` prints."""

    @property
    def origin(self) -> dict[str, Any]:
        """Who made the run, and where. A run that quotes it keeps this, for redaction to know."""
        return self.model_dump(mode="json", include={"user", "home", "root", "hostname", "domains"})


class Summary(Record):
    """The contents of summary.json."""

    verdict: Verdict
    headline: str
    complete: bool = True
    findings: tuple[Finding, ...]

    def exit_status(self, strict: bool) -> int:
        """Return 1 for a failure, and if `strict` for a warning too. Otherwise return 0."""
        return int(self.verdict == "fail" or (strict and self.verdict == "warn"))


def verdict_of(findings: Sequence[Finding]) -> Verdict:
    """Return the worst status. Findings among which nothing passed do not pass."""
    statuses = {finding.status for finding in findings}
    if "fail" in statuses:
        return "fail"
    return "pass" if "pass" in statuses and "warn" not in statuses else "warn"


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    """Sort findings by their status. Those with the same keep their order."""
    return sorted(findings, key=lambda finding: WORST_FIRST.index(finding.status))


def worst(findings: Sequence[Finding]) -> Finding | None:
    """Return the first failure, or else the first warning."""
    return next((f for status in ("fail", "warn") for f in findings if f.status == status), None)
