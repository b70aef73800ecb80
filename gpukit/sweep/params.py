"""The parameters that scans and comparisons share: a workload, its axes and its metrics."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    FiniteFloat,
    field_validator,
    model_validator,
)

from gpukit import limits
from gpukit.launch.layout import Layout
from gpukit.params.model import Params, Section
from gpukit.params.types import (
    AxisValue,
    Command,
    Count,
    Duration,
    Environment,
    Fraction,
    OneProgram,
    Positive,
    Regex,
    Text,
    Texts,
    Timeout,
    one_or_many,
    to_text,
)
from gpukit.parse import FORMATS, format_module
from gpukit.parse.documents import compile_query
from gpukit.parse.numbers.readings import Reading
from gpukit.parse.patterns import compile_pattern
from gpukit.records import RESULT_COLUMNS, Scalar
from gpukit.sweep.service_params import Services
from gpukit.text import suggestion

PLACEHOLDERS = ("job", "repeat", "port", "root", "workdir", "python", "workloads")
# The formats that give one figure. cmsRun's log is a progress series, and is fitted.
THROUGHPUTS = {
    name: format_module(name).throughput
    for name in FORMATS
    if hasattr(format_module(name), "throughput")
}
Parser = Literal["cmsrun", *THROUGHPUTS]  # type: ignore[valid-type]


class Metric(Section):
    """How to read one figure from a job's output."""

    regex: Regex | None = None
    """`{number}` or the first group is the value. Groups named `count` and `time` make a series."""
    key: Text | None = None
    """Or its key in JSON or its column in CSV. It may be dotted, or JMESPath: `results[0].mean`."""
    file: Text | None = None
    """A file that the job writes, such as "{workdir}/out.json", to read in place of its output."""
    by: Texts = []
    """The fields that name a row. Each row then gives a metric of its own, called NAME[ROW]."""
    rows: Text | None = None
    """With `by`, the key of the list of rows, unless that is the whole document."""
    time_key: Text | None = None
    """The key of the time in seconds, which makes `key` the count of a progress series."""
    skip: Count | Fraction = 0
    """A series' start to leave out: a count, or a percentage such as 10%."""
    take: Literal["last", "first", "mean", "median", "min", "max", "sum"] = "last"
    """Which value counts when a job prints several."""
    stream: Literal["stdout", "stderr"] | None = None
    """The default is standard output, or standard error if that has no value."""
    unit: Text = ""
    """What the figure is in, such as img/s. A unit beside the number is converted to it."""
    better: Literal["higher", "lower"] = "higher"
    """Concurrent jobs' values are summed if higher is better, and otherwise averaged."""
    agree: Fraction | None = None
    """Makes it a result, such as a loss or a checksum, on which stacks must agree within this."""
    default: FiniteFloat | None = None
    """The value when nothing matches, for a line that is printed only on error."""
    min: FiniteFloat | None = None
    """The least that will do, in its unit."""
    max: FiniteFloat | None = None
    """The most that will do, in its unit."""
    margin: Fraction | None = None
    """A difference of up to this much does not matter. The default is a comparison's `margin`."""

    @property
    def is_bounded(self) -> bool:
        return self.min is not None or self.max is not None

    def missed_bound(self, value: float) -> str | None:
        """Say which bound a value is outside of, as in `under the minimum of 100 img/s`."""
        if self.min is not None and value < self.min:
            return f"under the minimum of {self.min:,.15g} {self.unit}".strip()
        if self.max is not None and value > self.max:
            return f"over the maximum of {self.max:,.15g} {self.unit}".strip()
        return None

    @property
    def is_series(self) -> bool:
        return bool(
            self.time_key or (self.regex and "time" in compile_pattern(self.regex).groupindex)
        )

    @field_validator("min", "max", mode="before")
    @classmethod
    def _bound_is_a_number(cls, bound: Any) -> Any:
        if isinstance(bound, str) and (reading := Reading.of(bound)).unit:
            raise ValueError(f"write the number alone, and give the metric `unit: {reading.unit}`")
        return bound

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.regex is None) == (self.key is None):
            raise ValueError("give either `regex` or `key`")
        if self.regex is not None:
            pattern = compile_pattern(self.regex)
            if not pattern.groups:
                raise ValueError(
                    "the regex needs a group or {number} for the value: {number} img/s"
                )
            if self.time_key or (self.is_series and "count" not in pattern.groupindex):
                raise ValueError("a series' regex needs the groups (?P<count>…) and (?P<time>…)")
        if self.skip and not self.is_series:
            raise ValueError("`skip` is for a progress series, which this metric is not")
        if self.default is not None and self.is_series:
            raise ValueError("a progress series cannot have a `default`")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("`min` is over `max`, so no value would do")
        return self

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.file and self.stream:
            raise ValueError("give `file` or `stream`, not both")
        if self.file and "*" in self.file:
            raise ValueError(
                "`file` is one file's name, with no *: tell the program what to call it"
            )
        if self.rows and not self.by:
            raise ValueError("`rows` needs `by`: the fields that name a row")
        if self.by and (self.regex or self.is_series or self.agree is not None):
            raise ValueError("`by` is for a `key`, with no `time_key` or `agree`")
        if self.margin is not None and self.agree is not None:
            raise ValueError("a result has no `margin`: `agree` says how far it may differ")
        for key in filter(None, [self.key, self.rows, *self.by]):
            if "[?" in key:  # any other text may be a plain key
                compile_query(key)
        return self


def without_row(name: str) -> str:
    """Return the metric's own name, from that of one of its rows: `mean` from `mean[sort]`."""
    return name.partition("[")[0]


class Cmsrun(Section):
    config: Text | None = None
    """The configuration to run, in place of a `command`."""
    executable: Text = "cmsRun"
    """The program to give it to."""
    events: int = Field(default=10_300, ge=-1)
    """For each job, or -1 for all."""
    events_per_thread: Count = 0
    """More events for each of a job's threads."""
    events_limit: Count = 0
    """If not 0, the most events that a job gets."""
    resolution: Positive = 100
    """Events between two of ThroughputService's rows."""
    skip: Count = 300
    """Events to leave out of the fit. `parser: cmsrun` uses this too."""
    threads: Text = "{threads}"
    """A number, or an axis."""
    streams: Text = "0"
    """A number, or an axis. With 0, cmsRun uses as many as it has threads."""


def _check_axes(axes: dict[str, list[Any]]) -> dict[str, list[Any]]:
    for name, values in axes.items():
        if not name.isidentifier():
            raise ValueError(f"{name!r} cannot name an axis: use letters, digits and underscores")
        if name in (*PLACEHOLDERS, *RESULT_COLUMNS, "stack", "case"):
            raise ValueError(f"{name} already has a meaning, so it cannot name an axis")
        if not values or len(set(values)) < len(values):
            raise ValueError(f"{name} must list at least one value, and none twice")
    if any(type(jobs) is not int or not 0 < jobs <= limits.JOBS for jobs in axes.get("jobs", ())):
        raise ValueError(f"jobs must be whole numbers from 1 to {limits.JOBS}")
    return axes


Axes = Annotated[
    dict[str, Annotated[list[AxisValue], BeforeValidator(one_or_many)]], AfterValidator(_check_axes)
]
Exclusions = Annotated[
    list[dict[str, Annotated[list[AxisValue], BeforeValidator(one_or_many)]]],
    BeforeValidator(one_or_many),
]


def combinations(
    axes: Mapping[str, Sequence[Scalar]], exclude: Sequence[Mapping[str, Sequence[Scalar]]]
) -> Iterator[dict[str, Scalar]]:
    """Yield each combination of the axes' values that no rule excludes."""
    rules = [{name: set(map(to_text, values)) for name, values in r.items()} for r in exclude]
    for values in itertools.product(*axes.values()):
        point = dict(zip(axes, values, strict=True))
        if not any(all(to_text(point[name]) in rule[name] for name in rule) for rule in rules):
            yield point


def check_exclusions(
    axes: Mapping[str, Sequence[Scalar]], exclude: Sequence[Mapping[str, Sequence[Scalar]]]
) -> None:
    """Raise ValueError for a rule that can match nothing, and for rules that leave nothing."""
    for rule in exclude:
        for name, values in rule.items():
            if name not in axes:
                hint = suggestion(name, axes) if axes else "there are none"
                raise ValueError(f"exclude: no axis is called {name}; {hint}")
            known = list(map(to_text, axes[name]))
            if unknown := [text for text in map(to_text, values) if text not in known]:
                raise ValueError(f"exclude: {name} is never {unknown[0]}, only {', '.join(known)}")
    if exclude and math.prod(map(len, axes.values())) > limits.TRIALS:
        raise ValueError(f"the axes have over {limits.TRIALS:,} combinations, the limit")
    if exclude and next(combinations(axes, exclude), None) is None:
        raise ValueError("`exclude` leaves no combination")


def check_trial_count(trials: int) -> None:
    """Raise ValueError for more trials than a run may have."""
    if trials > limits.TRIALS:
        raise ValueError(f"that makes {trials:,} trials, and the limit is {limits.TRIALS:,}")


class Workload(Section):
    """What to run, at which points and where, and what to read from it."""

    command: Command | None = None
    """A list, or a string that is split as a shell would. No shell runs."""
    axes: Axes = {}
    """Lists of values, by name. Every combination is a point, and `{name}` is its value."""
    exclude: Exclusions = []
    """Combinations to leave out, each as values by axis. A list stands for any of its values."""
    services: Services = {}
    """Servers to start before the command and stop after it, by name."""
    before: OneProgram | None = None
    """Runs before each trial's jobs, once the services are ready. It is not timed."""
    after: OneProgram | None = None
    """Runs after them, even if the trial failed. It is not timed."""
    env: Environment = {}
    """Variables to set."""
    cwd: Text = "{root}"
    """Where jobs start."""
    jobs: Positive = Field(default=1, le=limits.JOBS)
    """Copies to run at the same time, unless `jobs` is an axis. At most 512."""
    slots: Texts = []
    """Where the jobs run, taken in turn, such as cpus=1-15:amd=0."""
    layout: Layout = Layout()
    """How jobs are placed when there are no slots."""
    metrics: dict[Text, Metric] = {}
    """What to read from the output, by name. Points are ranked by the first."""
    parser: Parser | None = None
    """A known format to read. With no metric and no parser, wall time is measured."""
    cmsrun: Cmsrun = Cmsrun()
    """A CMSSW configuration to run."""
    timeout: Timeout = 3600
    """For one trial."""

    @property
    def runs_something(self) -> bool:
        return bool(self.command or self.cmsrun.config)

    @property
    def point_count(self) -> int:
        if self.exclude:
            return sum(1 for _ in combinations(self.axes, self.exclude))
        return math.prod(map(len, self.axes.values()))

    @property
    def metrics_by_row(self) -> list[str]:
        """The names of the metrics with `by`, which give a measurement for each row."""
        return [name for name, metric in self.metrics.items() if metric.by]

    @property
    def tolerances(self) -> dict[str, float]:
        """For each metric with `agree`, how far two stacks' results may differ."""
        return {name: m.agree for name, m in self.metrics.items() if m.agree is not None}

    def metric_for(self, name: str) -> Metric | None:
        """Return the metric that gives the measurements of this name, which may be a row's."""
        return self.metrics.get(name) or self.metrics.get(without_row(name))

    @field_validator("metrics")
    @classmethod
    def _rows_can_be_named(cls, metrics: dict[str, Metric]) -> dict[str, Metric]:
        by_row = {name for name, metric in metrics.items() if metric.by}
        for name in metrics:
            if "[" in name and by_row & {name, without_row(name)}:
                raise ValueError(f"{name} would be taken for a row: name it without brackets")
        return metrics


# The keys of a workload that bear on the figure at a point. Axes and metrics only add figures.
FIGURE_KEYS: dict[str, Any] = {
    **dict.fromkeys(["command", "env", "cwd", "jobs", "slots", "layout", "parser", "cmsrun"], True),
    **dict.fromkeys(["before", "after"], True),
    "services": {"__all__": {"command", "env", "slot", "per"}},
}


EXAMPLE_METRICS: dict[str, Any] = {
    "throughput": {"key": "events", "time_key": "time", "skip": 0.1, "unit": "ev/s"}
}


class Rounds(Workload, Params):
    """What scans and comparisons share."""

    warmup: Count = 1
    """Rounds to run first and discard."""
    wait: Duration = 0
    """A pause between trials."""
    telemetry: bool = True
    """Sample the GPUs' sensors five times a second."""
