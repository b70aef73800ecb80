"""The parameters of a smoke suite."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, JsonValue, model_validator

from gpukit.params.document import Document
from gpukit.params.model import Params, Section
from gpukit.params.types import (
    Command,
    Count,
    Environment,
    Fraction,
    Positive,
    Regex,
    Text,
    Texts,
    Timeout,
    Words,
    one_or_many,
)
from gpukit.parse.patterns import compile_pattern
from gpukit.shipped import PARAMETERS
from gpukit.sweep.params import Axes

# What may go with each kind of expectation.
_SOURCE = {"file", "stream"}
_BOUNDS = {"equals", "min", "max"}
_KINDS: dict[str, set[str]] = {
    "use": set(),
    "exit": set(),
    "contains": _SOURCE,
    "not_contains": _SOURCE,
    "count": _SOURCE | _BOUNDS,
    "capture": _SOURCE | _BOUNDS | {"take", "same_as", "within"},
    "loss": _SOURCE | {"falls"},
    "exists": {"file"} | _BOUNDS,
}


_BUILT_IN_KEYS = {"cases", "cases_per_gpu", "command", "config", "expectations", "timeout"}


def _as_fall(value: Any) -> Any:
    """Read `falls`. `true` asks for 1%, since a loss that only wobbles often ends lower."""
    return (0.01 if value else None) if isinstance(value, bool) else value


class Expectation(Section):
    """One thing that must hold of a case's output."""

    use: Text | None = None
    """The name of a shared list in `expectations`. The bare name will do."""
    exit: Count | None = None
    """The exit status, if it should not be 0."""
    contains: Text | None = Field(default=None, min_length=1)
    """Text that some line holds."""
    not_contains: Text | None = Field(default=None, min_length=1)
    """Text that no line holds."""
    count: Regex | None = None
    """Its number of matches is checked: at least one, unless bounds are given."""
    capture: Regex | None = None
    """Its `{number}`, or else its first group, is checked."""
    loss: Regex | None = None
    """Its `{number}`, or else its first group, is a loss, which must stay finite."""
    exists: bool | None = None
    """Whether `file` should exist. Bounds apply to the number of files that match."""
    file: Text | None = None
    """A path or glob in the case's folder. Every match is checked, and there must be one."""
    stream: Literal["stdout", "stderr"] | None = None
    """The default is both, unless `file` is given."""
    equals: bool | int | float | str | None = None
    """The value, or the number of matches or files, that is wanted."""
    min: float | None = None
    """The least that will do."""
    max: float | None = None
    """The most that will do."""
    take: Literal["last", "first", "all"] | None = None
    """Which captured values are checked. The default is the last."""
    same_as: Text | None = None
    """A needed case, from whose output the same value must be captured."""
    within: Fraction | None = None
    """How near is the same, or equal."""
    falls: Annotated[Fraction | None, BeforeValidator(_as_fall)] = None
    """By how much the loss's last quarter must be below its first. `true` is 1%."""

    @model_validator(mode="wrap")
    @classmethod
    def _bare_name(cls, value: Any, handler: Any) -> Any:
        return handler({"use": value} if isinstance(value, str) else value)

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        given = set(self.model_dump(exclude_none=True))
        if len(kinds := given.intersection(_KINDS)) != 1:
            raise ValueError(f"give exactly one of {', '.join(_KINDS)}")
        (kind,) = kinds
        if extra := given - kinds - _KINDS[kind]:
            raise ValueError(f"`{min(extra)}` does not go with `{kind}`")
        if given >= _SOURCE or (kind == "exists" and not self.file):
            raise ValueError("give `file` or `stream`, and for `exists`, `file`")
        pattern = self.capture or self.loss
        if pattern and not compile_pattern(pattern).groups:
            raise ValueError("the regex needs a group or {number} for the value: loss {number}")
        if self.capture and not given & {*_BOUNDS, "same_as"}:
            raise ValueError("say what the value should be: equals, min, max or same_as")
        if kind in ("count", "exists") and not isinstance(self.equals, int | None):
            raise ValueError(f"`equals` must be a whole number with `{kind}`")
        return self


Expectations = Annotated[list[Expectation], BeforeValidator(one_or_many)]


class Settings(Section):
    """What a case may say, and what the top level says for every case."""

    command: Command | None = None
    """`{config}` is the case's private copy of the config."""
    args: Words = []
    """Added to the command."""
    env: Environment = {}
    """Variables to set."""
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
    known_failure: Text | None = None
    """Why it is known to fail. It then warns, whether it fails or passes."""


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
