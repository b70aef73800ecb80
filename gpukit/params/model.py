"""The base of the parameter models, and their errors in the user's terms."""

from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails, PydanticCustomError

from gpukit.errors import Refused
from gpukit.params.document import Document, Key
from gpukit.params.types import Count, Text
from gpukit.text import join_given, shorten, suggestion


class Section(BaseModel):
    """A group of parameters. An unknown key is refused, with the nearest right name."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return {} if values is None else values
        for key in values:
            if key not in cls.model_fields:
                hint = suggestion(str(key), cls.model_fields)
                raise PydanticCustomError(
                    "unknown_key", "unknown key; {hint}", {"key": key, "hint": hint}
                )
        return values


class Params(Section):
    """What the parameters of every notebook hold."""

    notebook: str
    """The notebook that these parameters are for."""
    name: Text | None = None
    """Names the run and its folder. The default is the parameter file's name."""
    seed: Count | None = Field(default=None, lt=2**32)
    """Seeds whatever is random. The default is a new one, which the run records."""
    python: Text | None = None
    """The interpreter, with PyTorch, for the built-in workloads. The default is gpukit's own."""


Model = TypeVar("Model", bound=BaseModel)


def validate(model: type[Model], document: Document) -> Model:
    """Check a document against a model, or refuse it with the place of each wrong value."""
    try:
        return model.model_validate(document.values)
    except ValidationError as error:
        messages = dict.fromkeys(
            join_given(document.place(key), ".".join(map(str, key)), message, joint=": ")
            for key, message in map(_explain, error.errors()[:100])
        )
        raise Refused("\n".join(list(messages)[:10])) from None


def problems(model: type[BaseModel], document: Document) -> dict[Key, str]:
    """Return what is wrong with each value, by its key."""
    try:
        model.model_validate(document.values)
    except ValidationError as error:
        return dict(map(_explain, error.errors()))
    return {}


def _explain(error: ErrorDetails) -> tuple[Key, str]:
    key: Key = tuple(step for step in error["loc"] if step != "[key]")
    message = error["msg"]
    if error["type"] == "unknown_key":
        key += (error["ctx"]["key"],)
    elif error["type"] == "value_error":
        message = message.removeprefix("Value error, ")
    elif error["type"] == "missing":
        message = "is required"
    else:
        if error["type"] in ("model_type", "dict_type"):
            message = "expected `key: value` pairs"
        message = f"{message[0].lower()}{message[1:]} (got {shorten(repr(error['input']), 60)})"
    return key, message
