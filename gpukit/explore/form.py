"""A form made from a parameter model. A field that is left empty keeps its default."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import ipywidgets as widgets
from pydantic import BaseModel, TypeAdapter

from gpukit.errors import Refused
from gpukit.explore.controls import error_html, on_change, row, with_class
from gpukit.explore.culprit import field_at_fault
from gpukit.explore.field_text import EXAMPLES, read_text, write_text
from gpukit.params.describe import Parameter, describe_model
from gpukit.params.document import Document, Key
from gpukit.params.model import Params, problems
from gpukit.report.show import html_of

_NOT_FOR_PEOPLE = ("notebook", "patatrack")
_MAX_ROWS = 14


class Field:
    """One parameter's label, input, help and error."""

    def __init__(self, key: Key, entry: Parameter) -> None:
        self.key, self.entry = key, entry
        self.input, self.error = self._input(), widgets.HTML()
        label = widgets.HTML(html_of("label", name=entry.name))
        help_ = widgets.HTML(html_of("note", text=entry.help))
        if entry.shape == "nested" and entry.name in EXAMPLES:
            help_.value += html_of("example", text=EXAMPLES[entry.name])
        is_small = self._is_switch or self._is_menu
        parts = (
            [row(self.input, help_), self.error] if is_small else [self.input, self.error, help_]
        )
        beside = widgets.VBox(parts)
        self.widget = with_class("field", widgets.HBox([label, beside]))
        with_class("-".join(["field", *map(str, key)]), self.widget)

    @property
    def _is_switch(self) -> bool:
        return self.entry.kind == "true or false"

    @property
    def _is_menu(self) -> bool:
        return self.entry.shape == "one" and bool(self.entry.choices)

    def _input(self) -> Any:
        entry = self.entry
        if self._is_switch:
            return widgets.Checkbox(entry.default, indent=False, layout={"width": "auto"})
        if self._is_menu:
            choices = dict.fromkeys([entry.default, *entry.choices])
            return widgets.Dropdown(options=[(entry.to_text(each), each) for each in choices])
        default = entry.to_text(entry.default)
        # A field is checked when it is left, since a dry run may take too long for every key.
        if entry.shape == "one" and entry.kind != "command":
            return widgets.Text(placeholder=default or entry.kind, continuous_update=False)
        hint = {"list": "one or more", "nested": "YAML"}.get(entry.shape, "as in a shell")
        example = default or entry.to_text(list(entry.choices))
        placeholder = f"{hint}: {example}" if example else hint
        area = widgets.Textarea(placeholder=placeholder, rows=1, continuous_update=False)
        on_change(area, lambda: setattr(area, "rows", min(_MAX_ROWS, 1 + area.value.count("\n"))))
        return area

    def fill(self, value: Any) -> None:
        """Show a value of a parameter file."""
        if self._is_switch:
            value = TypeAdapter(bool).validate_python(value)
        elif not self._is_menu:
            value = write_text(self.entry, value)
        elif value not in (self.entry.default, *self.entry.choices):
            raise ValueError(f"{value} is not among the choices")
        self.input.value = value

    def read(self) -> Any:
        """Return the value that was typed, or None for the default."""
        value = self.input.value
        if self._is_switch or self._is_menu:
            return None if value == self.entry.default else value
        return read_text(self.entry, value)


class Form:
    def __init__(
        self, model: type[BaseModel], values: Mapping[str, Any], changed: Callable[[], None]
    ) -> None:
        self._model, self._notebook = model, values["notebook"]
        self.fields: dict[Key, Field] = {}
        self._folds: dict[Key, Any] = {}
        self._typed: dict[Key, Any] = {}
        self._error = widgets.HTML()
        entries = [entry for entry in describe_model(model) if entry.name not in _NOT_FOR_PEOPLE]
        # What the file sets comes first, with the model's first own key. The rest is folded away.
        leading = next(entry.name for entry in entries if entry.name not in Params.model_fields)
        self._more = {entry.name for entry in entries} - {leading, *values}
        shown = list(self._rows((), [e for e in entries if e.name not in self._more], values))
        folded = list(self._rows((), [e for e in entries if e.name in self._more], values))
        more = self._fold((), "More parameters", folded, len(values) == 1)
        self.widget = widgets.VBox([self._error, *shown, more])
        for field in self.fields.values():
            on_change(field.input, changed)

    def _rows(self, key: Key, entries: list[Parameter], values: Mapping[str, Any]) -> Iterator[Any]:
        for entry in entries:
            here, value = (*key, entry.name), values.get(entry.name)
            if entry.shape == "section" and entry.model:
                inner = value if isinstance(value, dict) else {}
                rows = list(self._rows(here, describe_model(entry.model), inner))
                yield self._fold(here, f"{entry.name}: {entry.help}", rows, bool(value))
            else:
                field = self.fields[here] = Field(here, entry)
                if value is not None:
                    with suppress(ValueError):  # the panel quotes the file's mistakes
                        field.fill(value)
                yield field.widget

    def _fold(self, key: Key, title: str, rows: list[Any], is_open: bool) -> Any:
        fold = self._folds[key] = widgets.Accordion([widgets.VBox(rows)], titles=[title])
        fold.selected_index = 0 if is_open else None
        return fold

    def values(self) -> dict[str, Any] | None:
        """Return the values as in a parameter file. With errors, show them and return None."""
        values: dict[str, Any] = {"notebook": self._notebook}
        errors: dict[Key, str] = {}
        self._typed = dict.fromkeys(self.fields)
        for key, field in self.fields.items():
            try:
                value = self._typed[key] = field.read()
                if value is not None:
                    section = values
                    for name in key[:-1]:
                        section = section.setdefault(str(name), {})
                    section[str(key[-1])] = value
            except Refused as refusal:
                errors[key] = str(refusal)
        errors = errors or problems(self._model, Document(values))
        self._show(errors)
        return None if errors else values

    def mark(self, refusal: Refused) -> None:
        """Show why the values that were last read cannot run, beside the field at fault."""
        self._show({(): str(refusal)})

    def _show(self, errors: Mapping[Key, str]) -> None:
        shown: dict[Key, list[str]] = {}
        for key, message in errors.items():
            at, inside = self._place_of(key, message)
            shown.setdefault(at, []).append(f"{inside}: {message}" if inside else message)
            folds = {at[:length] for length in range(1, len(at))}
            if at and at[0] in self._more:
                folds.add(())
            for fold in folds & self._folds.keys():
                self._folds[fold].selected_index = 0
        for key, field in self.fields.items():
            field.error.value = error_html("\n".join(shown.get(key, ())))
        self._error.value = error_html("\n".join(shown.get((), ())))

    def _place_of(self, key: Key, message: str) -> tuple[Key, str]:
        """Return the field that an error belongs to, and its place inside that field's value."""
        for length in range(1, len(key) + 1):
            if key[:length] in self.fields:
                return key[:length], ".".join(map(str, key[length:]))
        # It is about the whole form, or a whole section.
        inside = {k[len(key) :]: value for k, value in self._typed.items() if k[: len(key)] == key}
        if at := field_at_fault(message, inside):
            return (*key, *at), ""
        return (), ".".join(map(str, key))
