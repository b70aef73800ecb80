"""The parameters of a smoke suite."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, JsonValue, model_validator

from gpukit.params.document import Document
from gpukit.params.model import Params, Section
from gpukit.params.types import (
    Command,
    Count,
    Duration,
    Environment,
    OneProgram,
    Positive,
    Text,
    Texts,
    Timeout,
    Words,
)
from gpukit.shipped import PARAMETERS
from gpukit.studies.smoke.expectation_params import Expectations
from gpukit.sweep.params import Axes, Exclusions, check_exclusions
from gpukit.sweep.service_params import Services
from gpukit.sweep.stacks import Stack
from gpukit.text import suggestion

_BUILT_IN_KEYS = {"cases", "cases_per_gpu", "command", "config", "expectations", "timeout"}


def _as_factor(value: Any) -> Any:
    """Read a factor such as `3x`."""
    return value.strip().rstrip("x×") if isinstance(value, str) else value


class Settings(Section):
    """What a case may say, and what the top level says for every case."""

    command: Command | None = None
    """`{config}` is the case's private copy of the config, in `{config_dir}`."""
    args: Words = []
    """Added to the command."""
    env: Environment = {}
    """Variables to set."""
    services: Services = {}
    """Servers to start before the command and stop after it, by name."""
    before: OneProgram | None = None
    """Runs before the command, once the services are ready. It is not timed."""
    after: OneProgram | None = None
    """Runs after it, even if the case failed. It is not timed."""
    config: Text | None = None
    """A YAML or JSON file. It is never changed."""
    set: dict[Text, JsonValue] = {}
    """Changes to the copy, by path: `a.b`, `a[0]`, `a[name]`, `+new.key`, or `a[+]` to append."""
    expect: Expectations = []
    """What must hold, beyond exit status 0 and no traceback."""
    logs: Texts = []
    """Globs of workers' logs, which must exist and hold no traceback."""
    keep: Texts = []
    """Globs of files to keep. Others over 1 MiB, logs apart, go once no case needs them."""
    cpus: Positive | None = None
    """The CPUs that it gets to itself. The default is 1."""
    gpus: Count | None = None
    """The GPUs that it sees. The default is none. With too few it is skipped."""
    timeout: Timeout | None = None
    """The default is 10 minutes."""


class Case(Settings):
    matrix: Axes = {}
    """Makes a case for every combination, named like train[Adam], with `{name}` as the value."""
    exclude: Exclusions = []
    """Combinations of the matrix to leave out, each as values by name."""
    needs: Texts = []
    """Cases that must pass first. `{needs}` is the folder of the first."""
    inputs: dict[Text, Text] = {}
    """Files or folders to copy into its folder, by their names there."""
    files: dict[Text, Text] = {}
    """Text to write into its folder, by file name."""
    tags: Texts = []
    """Words to select it by."""
    tracebacks: bool = False
    """Allow tracebacks in its output."""
    known_failure: Text | dict[Text, Text] | None = None
    """Why it is known to fail, or that by stack. It then warns, whether it fails or passes."""

    def known_failure_in(self, stack: str | None) -> str | None:
        known = self.known_failure
        return known.get(stack or "") if isinstance(known, dict) else known

    @model_validator(mode="after")
    def _excludes_from_its_matrix(self) -> Self:
        check_exclusions(self.matrix, self.exclude)
        return self


class Smoke(Settings, Params):
    cases: dict[Text, Case] = {}
    """By name. With none, and no command, the built-in suite runs."""
    expectations: dict[Text, Expectations] = {}
    """Lists that several cases use, by name."""
    select: Texts = []
    """Run only the cases with these names, globs or tags, and what they need."""
    rerun: Text | None = None
    """A run folder. Run only the cases that failed there, or that those held up."""
    parallel: Positive | None = None
    """The most cases at once. The default is as many as there is room for."""
    cases_per_gpu: Positive = 1
    """How many cases may share a GPU. In the built-in suite, the default is 8."""
    stacks: dict[Text, Stack] = {}
    """Two or more, by name, in each of which every case runs. The first is the baseline."""
    timeout_factor: Annotated[float | None, BeforeValidator(_as_factor)] = Field(default=3, gt=1)
    """A case is stopped at this many times what it took to pass in the baseline. Null is never."""
    timeout_floor: Duration = 60
    """`timeout_factor` stops no case sooner than this."""

    @property
    def stack_names(self) -> list[str | None]:
        """The stacks in which each case runs. A suite without stacks has the one stack None."""
        return [*self.stacks] or [None]

    @model_validator(mode="after")
    def _stacks_fit_the_cases(self) -> Self:
        if len(self.stacks) == 1:
            raise ValueError("`stacks` must name at least two; the first is the baseline")
        if "" in self.stacks:
            raise ValueError("a stack's name cannot be empty")
        for name, case in self.cases.items():
            if case.command and any(stack.command for stack in self.stacks.values()):
                raise ValueError(f"a stack's `command` would replace that of {name}: use {{stack}}")
            for stack in case.known_failure if isinstance(case.known_failure, dict) else ():
                if stack not in self.stacks:
                    hint = suggestion(stack, self.stacks) if self.stacks else "give `stacks`."
                    raise ValueError(f"case {name}: known_failure: no stack is {stack}; {hint}")
        return self

    @model_validator(mode="before")
    @classmethod
    def _built_in_if_nothing_is_asked(cls, values: Any) -> Any:
        """Use the built-in suite, with whatever the user has given over it."""
        # A notebook's `parameters` cell gives these even where the user has not.
        given = {
            key: value
            for key, value in values.items()
            if key not in _BUILT_IN_KEYS or value not in (None, {})
        }
        if given.get("cases") or given.get("command"):
            return given
        built_in = Document.read(PARAMETERS / "smoke.yml").values
        if isinstance(given.get("expectations"), dict):
            given["expectations"] = built_in["expectations"] | given["expectations"]
        return built_in | given
