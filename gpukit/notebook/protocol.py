"""All that passes between gpukit and a notebook that it runs: parameters in, and events out.

Beside the notebook's own, gpukit sets three of papermill's parameters: `gpukit_mode`, `run_folder`
and `gpukit_caller`. The last holds the user's values once more, with what a variable would lose:
the spelling of `7.10`, and the file and line that an error is to name.
`lab.start` answers with events, which are outputs of its cell that nothing draws.
"""

import json
from collections.abc import Mapping
from typing import Any, Literal, Self

from gpukit.errors import Refused
from gpukit.params.document import Document, Key, Number
from gpukit.records import OwnNotebook, Record

Mode = Literal["measure", "resume", "show", "check"]
CONTROLS = ("gpukit_mode", "run_folder", "resume")  # of every notebook, and of no parameter file
CALLER = "gpukit_caller"
EVENT_TYPE = "application/vnd.gpukit.event+json"
_TYPED_NUMBER = "gpukit: typed as"


class Caller(Record):
    """Tells `lab.start` that gpukit runs the notebook, and will make the report from it."""

    mode: Mode
    run_folder: str | None = None
    root: str
    """Where relative paths start."""
    own: OwnNotebook | None = None
    """None for a shipped notebook."""
    declared: list[str] = []
    """The names in the notebook's `parameters` cell."""
    values: str = "{}"
    """What the user gave, as `to_json` writes it."""
    name: str = ""
    source: str = ""
    places: list[tuple[Key, str]] = []

    @classmethod
    def among(cls, variables: Mapping[str, Any]) -> Self | None:
        """Find the caller among a notebook's variables. Papermill and JupyterLab give none."""
        if CALLER not in variables:
            return None
        caller = cls.model_validate_json(variables[CALLER])
        if (variables["gpukit_mode"], variables["run_folder"]) != (caller.mode, caller.run_folder):
            raise Refused("set `run_folder` and `gpukit_mode` only in the cell tagged `parameters`")
        return caller

    def as_parameters(self) -> dict[str, Any]:
        return {
            "gpukit_mode": self.mode,
            "run_folder": self.run_folder,
            "resume": self.mode == "resume",
            CALLER: self.model_dump_json(),
        }

    def document(self) -> Document:
        """Return what the user gave, with each number's spelling and each value's place."""

        def decode(mapping: dict[str, Any]) -> Any:
            return Number.typed(mapping[_TYPED_NUMBER]) if _TYPED_NUMBER in mapping else mapping

        values = json.loads(self.values, object_hook=decode)
        return Document(values, self.name, self.source, dict(self.places))


def to_json(values: Mapping[str, Any]) -> str:
    """Write values so that `7.10` keeps its spelling, which papermill would drop."""

    def encode(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: encode(item) for key, item in value.items()}
        if isinstance(value, list):
            return [encode(item) for item in value]
        return {_TYPED_NUMBER: value.text} if isinstance(value, Number) else value

    return json.dumps(encode(values), default=str)


class Event(Record):
    """What `lab.start` has done. Between `began` and `ended`, all that is printed is progress."""

    kind: Literal["checked", "began", "ended"]
    run_folder: str = ""
    secrets: tuple[str, ...] = ()
    """The run's, for the caller to mask. It saves the notebook without any event."""
    params: dict[str, Any] = {}
    """Of `checked`: the parameters that would be measured with."""
    judges: bool = False

    def send(self) -> None:
        from IPython.display import display

        display({EVENT_TYPE: self.model_dump(mode="json")}, raw=True)

    @classmethod
    def in_output(cls, output: Mapping[str, Any]) -> Self | None:
        data = output.get("data", {})
        return cls.model_validate(data[EVENT_TYPE]) if EVENT_TYPE in data else None
