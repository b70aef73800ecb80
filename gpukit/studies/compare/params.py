"""The parameters of a comparison."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from gpukit.params.types import Fraction, Positive, Text, Texts
from gpukit.records import Lifetime
from gpukit.sweep import stacks
from gpukit.sweep.params import (
    EXAMPLE_METRICS,
    Rounds,
    Workload,
    check_exclusions,
    check_trial_count,
)

UNNAMED = ""  # the name of the only workload, when the parameters name none


def _by_workload(value: Any) -> Any:
    return value if isinstance(value, dict) else {UNNAMED: value}


class Stack(stacks.Stack):
    """A stack whose figures may also come from earlier runs."""

    runs: Annotated[dict[Text, Texts], BeforeValidator(_by_workload)] = {}
    """Finished scan folders or patatrack CSVs, in place of running. May be given by workload."""


_PIPELINE = ["{python}", "{workloads}", "pipeline", "--device", "cpu", "--level"]
EXAMPLE = {
    "command": [*_PIPELINE, "6"],
    "metrics": EXAMPLE_METRICS | {"checksum": {"key": "checksum", "agree": 0}},
    "stacks": {"level-6": {}, "level-1": {"command": [*_PIPELINE, "1"]}},
}


class Compare(Rounds):
    stacks: dict[Text, Stack] = {}
    """Two or more, by name. The first is the baseline."""
    workloads: dict[Text, Workload] = {}
    """Several, by name. Each takes what it leaves out from the top level; `env` is merged."""
    margin: Fraction = 0.02
    """A difference in speed of up to this much does not matter."""
    alpha: Fraction = Field(default=0.05, gt=0)
    """The chance, over the whole run, that any interval misses the true ratio."""
    repeats: Positive = 32
    """The most rounds. A clear slowdown stops after 4 or 8, and a stack that passes after 16."""

    @property
    def named_workloads(self) -> dict[str, Workload]:
        return self.workloads or {UNNAMED: self}

    def lifetimes(self, workload: Workload) -> set[Lifetime]:
        """Return how long a workload's services last, in any of the stacks."""
        in_stacks = (workload.services | stack.services for stack in self.stacks.values())
        return {service.per for services in in_stacks for service in services.values()}

    @property
    def is_stored(self) -> bool:
        return any(stack.runs for stack in self.stacks.values())

    @model_validator(mode="before")
    @classmethod
    def _complete(cls, values: Any) -> Any:
        if not any(
            values.get(key) for key in (*EXAMPLE, "workloads", "cmsrun", "axes", "services")
        ):
            return values | EXAMPLE
        if not isinstance(workloads := values.get("workloads"), dict):
            return values
        shared = {key: value for key, value in values.items() if key in Workload.model_fields}
        return values | {"workloads": {n: _inherit(shared, own) for n, own in workloads.items()}}

    @model_validator(mode="after")
    def _can_be_compared(self) -> Self:
        stacks, workloads = self.stacks.values(), self.named_workloads.values()
        if len(stacks) < 2:
            raise ValueError("`stacks` must name at least two; the first is the baseline")
        if self.is_stored:
            if any(stack != Stack(runs=stack.runs) or not stack.runs for stack in stacks):
                raise ValueError("if one stack has stored `runs`, each must have them and no more")
            if any(workload.runs_something for workload in workloads):
                raise ValueError("stored `runs` are not run again: remove the command")
        elif not all(w.runs_something or s.command for w in workloads for s in stacks):
            raise ValueError("give the `command` to compare, or one in every stack")
        if len(workloads) > 1 and any(stack.command for stack in stacks):
            raise ValueError("a stack's `command` would replace every workload's: use {stack}")
        for workload in workloads:
            check_exclusions(workload.axes, workload.exclude)
        points = sum(workload.point_count for workload in workloads)
        check_trial_count(points * len(stacks) * (self.repeats + self.warmup))
        return self


def _inherit(shared: dict[str, Any], own: Any) -> Any:
    """Fill a workload in from the top level, before either has been checked."""
    if not isinstance(own, dict):
        return shared if own is None else own
    merged = shared | own
    if isinstance(shared.get("env"), dict) and isinstance(own.get("env"), dict):
        merged["env"] = shared["env"] | own["env"]
    return merged
