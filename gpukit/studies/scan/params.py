"""The parameters of a scan."""

from typing import Any, Self

from pydantic import model_validator

from gpukit.params.model import Section
from gpukit.params.types import (
    Count,
    Positive,
    Text,
    Texts,
)
from gpukit.sweep.params import EXAMPLE_METRICS, Rounds, check_exclusions, check_trial_count


class Patatrack(Section):
    """What `gpukit scan` adds, to stand in for patatrack-scripts' scan."""

    csv: Text | None = None
    csv_header: bool = True
    logdir: Text | None = None
    keep: Texts = []
    auto_merge: bool = True
    gpus_per_job: Count = 1
    input_repeats: Count = 0
    input_collections: Texts = ["rawDataCollector"]
    plumbing: bool = False
    verbose: bool = False
    debug_affinity: bool = False
    debug_logs: bool = False


EXAMPLE = {
    "command": ["{python}", "{workloads}", "pipeline", "--threads", "{threads}"],
    "axes": {"threads": [1, 2, 4, 8]},
    "metrics": EXAMPLE_METRICS,
}


class Scan(Rounds):
    repeats: Positive = 4
    """Rounds. Each visits every point once, in an order of its own."""
    csv_files: Texts = []
    """CSV files of patatrack-scripts to show, with or without a command of this run's own."""
    patatrack: Patatrack | None = None
    """Set by `gpukit scan`, from its flags."""

    @model_validator(mode="before")
    @classmethod
    def _example_if_nothing_is_asked(cls, values: Any) -> Any:
        asked = (*EXAMPLE, "cmsrun", "parser", "csv_files", "services")
        return values if any(values.get(key) for key in asked) else values | EXAMPLE

    @model_validator(mode="after")
    def _within_limits(self) -> Self:
        if not self.runs_something and (self.axes or self.metrics or not self.csv_files):
            raise ValueError("give the `command` to scan")
        check_exclusions(self.axes, self.exclude)
        check_trial_count(self.point_count * (self.repeats + self.warmup))
        return self
