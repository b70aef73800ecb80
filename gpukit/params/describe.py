"""A parameter model described for people. The form and the reference are made from it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel, BeforeValidator
from pydantic.fields import FieldInfo

from gpukit.params import types
from gpukit.text import format_percent, format_size

_SPELLINGS = {
    types.as_words: "command",
    types.as_one_program: "command",
    types.seconds: "duration",
    types.as_bytes: "size",
    types.as_fraction: "percentage",
}
_UNITS_S = {"h": 3600, "min": 60, "s": 1}
_PLAIN = {bool: "true or false", int: "whole number", float: "number", str: "text"}
Shape = Literal["one", "list", "section", "nested"]


@dataclass(frozen=True)
class Parameter:
    name: str
    help: str
    shape: Shape
    """One value, a list of them, a group of parameters, or anything deeper."""
    kind: str
    """Of the value, or of a list's values: `duration`, `text` and so on."""
    choices: tuple[Any, ...]
    default: Any
    model: type[BaseModel] | None
    """The parameters of a section, or of each thing in a nested value."""

    def to_text(self, value: Any) -> str:
        """Write a value as one would type it."""
        if isinstance(value, list):
            return ", ".join(map(self.to_text, value))
        if value in (None, "", {}) or isinstance(value, BaseModel):
            return ""
        if self.kind == "duration":
            unit = next((unit for unit, length in _UNITS_S.items() if value >= length), "s")
            return f"{value / _UNITS_S[unit]:g}{unit}"
        if self.kind == "percentage":
            return format_percent(value)
        return format_size(value).replace(" ", "") if self.kind == "size" else types.to_text(value)


def describe_model(model: type[BaseModel]) -> list[Parameter]:
    return [_describe(name, field) for name, field in model.model_fields.items()]


def _describe(name: str, field: FieldInfo) -> Parameter:
    parts = [*field.metadata, *_parts(field.annotation)]
    readers = [part.func for part in parts if isinstance(part, BeforeValidator)]
    origins = [get_origin(part) for part in parts]
    containers = [origin for origin in origins if origin in (list, dict)]
    model = next((p for p in parts if isinstance(p, type) and issubclass(p, BaseModel)), None)
    kinds = [_SPELLINGS[reader] for reader in _SPELLINGS if reader in readers]
    kinds = kinds or [_PLAIN[type_] for type_ in _PLAIN if type_ in parts]
    if "command" in kinds:
        containers.remove(list)
    shape: Shape = "section" if model else "one"
    if containers:
        shape = "list" if containers == [list] and not model and kinds != ["command"] else "nested"
    return Parameter(
        name=name,
        help=" ".join((field.description or "").split()),
        shape=shape,
        kind=kinds[0] if len(kinds) == 1 else "value",
        choices=tuple(c for part in parts if get_origin(part) is Literal for c in get_args(part)),
        default=None if field.is_required() else field.default,
        model=model,
    )


def _parts(annotation: Any) -> Iterator[Any]:
    yield annotation
    if get_origin(annotation) is not Literal:
        for argument in get_args(annotation):
            yield from _parts(argument)
