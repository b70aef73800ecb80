"""The panel that edits, saves and starts a parameter file."""

import shlex
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import ipywidgets as widgets

from gpukit.errors import Refused
from gpukit.explore.controls import (
    button,
    close,
    error_html,
    heading,
    on_change,
    row,
    set_options,
    set_visible,
    with_class,
)
from gpukit.explore.form import Form
from gpukit.explore.notebook_values import NotebookValues
from gpukit.explore.placement import PlacementChooser
from gpukit.explore.progress import ProgressPanel
from gpukit.machine.inventory import read_machine
from gpukit.masking import Secrets
from gpukit.params.document import Document, dump
from gpukit.report.show import html_of
from gpukit.runs import describe_plan, first_lines
from gpukit.store import write_whole
from gpukit.studies import NAMES, QUESTIONS, study_named
from gpukit.studies.parameters import parameter_files, params_of, read_params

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
        self._machine = read_machine()
        self._form_box, self._places = widgets.VBox(), PlacementChooser(self._machine)
        self._plan = with_class("plan", widgets.HTML())
        self._name = with_class(
            "save-as", widgets.Text(description="Save as", placeholder="a file's name")
        )
        self._replace, self._elsewhere = _checkbox("replace it"), _checkbox("for another machine")
        self._slot_says = widgets.HTML()
        self._add_slot = button("Add as a slot", self._slot, self._slot_says)
        run = button("Run", self._run, self._says, button_style="primary")
        save = button("Save", self._save, self._says)
        self.widget = widgets.VBox(
            [
                row(self._notebook, self._file, run),
                row(self._name, self._replace, self._elsewhere, save),
                *(self._says, self._question, self._form_box),
                heading("What will run"),
                self._plan,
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
        self._saved, values = NotebookValues(), {"notebook": notebook}
        self._question.value = html_of("note", text=QUESTIONS[notebook])
        try:
            self._saved = NotebookValues.read(self._root, notebook)
            values = self._start_values(notebook, file)
        except Refused as refusal:
            self._question.value = error_html(
                f"The form shows the defaults, because of:\n{refusal}"
            )
        replaced = self._form_box.children
        self._form = Form(study_named(notebook).params, values, self._check)
        self._form_box.children = [self._form.widget]
        for widget in replaced:
            close(widget)
        set_visible(self._add_slot, ("slots",) in self._form.fields)
        self._check()

    def _start_values(self, notebook: str, file: Path | str) -> dict[str, Any]:
        """Return the file's values over those in the user's notebook, and say which are which."""
        document = Document.read(file) if isinstance(file, Path) else Document({})
        taken = {name: v for name, v in self._saved.values.items() if name not in document.values}
        values = document.values = {"notebook": notebook} | taken | document.values
        try:
            params_of(replace(document, values=dict(values)))
        except Refused as refusal:
            self._question.value += error_html(str(refusal))
        own = f"notebooks/{notebook}.ipynb"
        if taken:
            text = f"Filled in from the first cell of {own}: {', '.join(taken)}."
            self._question.value += html_of("note", text=text)
        if unused := [name for name in self._saved.defaults if name not in values]:
            text = f"The form cannot show what {own} works out for {', '.join(unused)}"
            self._question.value += error_html(f"{text}, and runs without it.")
        if self._saved.set_later:
            text = f"A later cell of {own} overrides the form's {', '.join(self._saved.set_later)}."
            self._question.value += error_html(text)
        return values

    def _check(self) -> None:
        self._says.value = self._slot_says.value = ""
        with suppress(Refused):
            self._values()

    def _values(self, must_run_here: bool = True) -> dict[str, Any]:
        """Return the form's values after a dry run, and show its plan or its errors."""
        self._plan.value = html_of("note", text="Nothing, until the marked fields are fixed.")
        if (values := self._form.values()) is None:
            raise Refused("Fix the fields that are marked first.")
        try:
            plan = first_lines(describe_plan(read_params(values), self._root, self._machine))
            self._plan.value = html_of("log", text="\n".join(plan))
        except Refused as refusal:
            self._form.mark(refusal)
            if must_run_here:
                raise Refused(f"Fix the field that is marked first: {refusal}") from None
        emptied = {name: v for name, v in self._saved.defaults.items() if name not in values}
        return values | emptied

    def _slot(self) -> str:
        slots, slot = self._form.fields["slots",].input, self._places.take_slot()
        for key, field in self._form.fields.items():
            if key[0] == "layout":
                field.fill(field.entry.default if field.entry.default is not None else "")
        slots.value = f"{slots.value}\n{slot}".strip()
        return f"`slots` is now {', '.join(slots.value.split())}. They take the place of `layout`."

    def _save(self) -> str:
        values = self._values(must_run_here=not self._elsewhere.value)
        typed = self._name.value.strip().removesuffix(".yml")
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
        values = self._values()
        self._live.run(values | {"name": values.get("name") or name}, self._places.prefix())


def _checkbox(label: str) -> Any:
    return widgets.Checkbox(description=label, indent=False, layout={"width": "auto"})
