"""The panel that edits, saves and starts a parameter file."""

import shlex
from contextlib import suppress
from pathlib import Path
from typing import Any

import ipywidgets as widgets

from gpukit.errors import Refused
from gpukit.explore.controls import (
    button,
    error_html,
    heading,
    on_change,
    row,
    set_options,
    set_visible,
    with_class,
)
from gpukit.explore.form import Form
from gpukit.explore.placement import PlacementChooser
from gpukit.explore.progress import ProgressPanel
from gpukit.machine.inventory import read_machine
from gpukit.masking import Secrets
from gpukit.params.document import Document, dump
from gpukit.report.show import html_of
from gpukit.store import write_whole
from gpukit.studies import NAMES, QUESTIONS, study_named
from gpukit.studies.parameters import parameter_files, read_params

_PLACES_HELP = (
    "Choose several with Ctrl or Shift. The run is confined to the choice, if there is one. "
    "A slot gives one job its place, and is saved with the parameters."
)


class NewRunPanel:
    def __init__(self, root: Path, live: ProgressPanel) -> None:
        self._root, self._live = root, live
        self._notebook = with_class(
            "notebook", widgets.Dropdown(options=NAMES, description="Notebook")
        )
        self._file = with_class("file", widgets.Dropdown(description="Parameters"))
        self._question, self._says = widgets.HTML(), with_class("says", widgets.HTML())
        self._form_box, self._places = widgets.VBox(), PlacementChooser(read_machine())
        self._name = with_class(
            "save-as", widgets.Text(description="Save as", placeholder="a file's name")
        )
        self._replace = widgets.Checkbox(
            description="replace it", indent=False, layout={"width": "auto"}
        )
        self._slot_says = widgets.HTML()
        self._add_slot = button("Add as a slot", self._slot, self._slot_says)
        run = button("Run", self._run, self._says, button_style="primary")
        self.widget = widgets.VBox(
            [
                row(self._notebook, self._file, run),
                row(self._name, self._replace, button("Save", self._save, self._says)),
                *(self._says, self._question, self._form_box),
                heading("CPUs and GPUs"),
                widgets.HTML(html_of("note", text=_PLACES_HELP)),
                row(self._places.widget, self._add_slot),
                self._slot_says,
            ]
        )
        on_change(self._notebook, self._list_files)
        on_change(self._file, self._load)
        self._list_files()

    def _list_files(self, chosen: str | None = None) -> None:
        notebook = self._notebook.value
        files: dict[str, Path] = {}
        for name, file in parameter_files(self._root).items():
            with suppress(Refused):
                if Document.read(file).values.get("notebook") == notebook:
                    files[name] = file
        options = [("none: the defaults", notebook), *files.items()]
        set_options(self._file, options, files.get(chosen or notebook))

    def _load(self) -> None:
        notebook, file = self._notebook.value, self._file.value
        if file is None:
            return
        values, self._says.value = {"notebook": notebook}, ""
        self._question.value = html_of("note", text=QUESTIONS[notebook])
        if isinstance(file, Path):
            try:
                read_params(file)
                values = Document.read(file).values
            except Refused as refusal:
                self._question.value = error_html(
                    f"The form shows the defaults, because of:\n{refusal}"
                )
        self._form = Form(study_named(notebook).params, values, self._check)
        self._form_box.children = [self._form.widget]
        set_visible(self._add_slot, ("slots",) in self._form.fields)

    def _check(self) -> None:
        self._says.value = self._slot_says.value = ""
        self._form.values()

    def _values(self) -> dict[str, Any]:
        if (values := self._form.values()) is None:
            raise Refused("Fix the fields that are marked first.")
        return values

    def _slot(self) -> str:
        slots, slot = self._form.fields["slots",].input, self._places.take_slot()
        for key, field in self._form.fields.items():
            if key[0] == "layout":
                field.fill(field.entry.default if field.entry.default is not None else "")
        slots.value = f"{slots.value}\n{slot}".strip()
        return f"`slots` is now {', '.join(slots.value.split())}. They take the place of `layout`."

    def _save(self) -> str:
        values, typed = self._values(), self._name.value.strip().removesuffix(".yml")
        if not typed or "/" in typed:
            raise Refused("Give the file a name, without a folder.")
        file = self._root / "parameters" / f"{typed}.yml"
        if file.exists() and not self._replace.value:
            raise Refused(f"{file} exists. Choose another name, or tick “replace it”.")
        file.parent.mkdir(exist_ok=True)
        write_whole(file, dump(values), 0o600 if Secrets.find_in(values).own else 0o666)
        self._replace.value = False
        self._list_files(chosen=file.stem)
        return f"Saved {file}. In a terminal: `gpukit run {shlex.quote(file.stem)}`"

    def _run(self) -> None:
        file = self._file.value
        name = file.stem if isinstance(file, Path) else self._notebook.value
        self._live.run({"name": name} | self._values(), self._places.prefix())
