"""What `gpukit run` was asked for: the parameters, and the notebook that is to run them."""

import ast
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from gpukit.errors import Refused
from gpukit.notebook import project
from gpukit.params.document import Document
from gpukit.params.model import Params
from gpukit.params.types import to_text
from gpukit.records import OwnNotebook
from gpukit.runs import Run
from gpukit.shipped import PARAMETERS
from gpukit.studies import study_named
from gpukit.studies.parameters import Source, params_of, read_document
from gpukit.text import expand_user, suggestion

CONTROLS = ("run_folder", "resume")  # of every notebook, and of no parameter file


@dataclass(frozen=True)
class ResolvedRequest:
    params: Params
    own: OwnNotebook | None = None
    given: Mapping[str, Any] | None = None
    """For a notebook that works its parameters out: what it was given."""

    def create_run(self, out: str | PathLike[str] | None) -> Run:
        return Run.create(self.params, out, own=self.own)

    def as_values(self) -> dict[str, Any]:
        """The contents of a parameter file that gives the same order."""
        values = self.params.model_dump(mode="json") if self.given is None else dict(self.given)
        notebook = self.own.file if self.own else self.params.notebook
        return values | {"notebook": notebook, "name": self.params.name}


def resolve_request(source: Source, assignments: Sequence[str] = ()) -> ResolvedRequest:
    document = read_document(source, assignments)
    if not (file := _notebook_for(document)):
        return ResolvedRequest(params_of(document))
    if project.measures_as_shipped(file):
        document.values["notebook"] = file.stem
        return ResolvedRequest(params_of(document), OwnNotebook(file=str(file)))
    return _ask(file, document)


def _notebook_for(document: Document) -> Path | None:
    """A path, or a name: beside the parameter file's folder first, then here."""
    wanted = str(document.values["notebook"])
    if wanted.endswith(".ipynb"):
        if not project.preamble(file := expand_user(wanted).absolute()):
            raise Refused(f"{wanted} never calls lab.start, so it makes no run")
        return file
    folder = Path(document.source).absolute().parent
    roots = [folder.parent] * (folder.name == PARAMETERS.name) + [Path.cwd()]
    return next(filter(None, (project.own_notebook(root, wanted) for root in roots)), None)


def _ask(file: Path, document: Document) -> ResolvedRequest:
    """Run the notebook as far as `lab.start`, for it may work its parameters out."""
    from gpukit.notebook.execute import variables_at_start

    declared = project.declared_parameters(file)
    given = {name: value for name, value in document.values.items() if name != "notebook"}
    typed = {name: _like(declared[name], given[name]) for name in given if name in declared}
    answer = variables_at_start(file, typed)
    fields = study_named(answer["values"]["notebook"]).params.model_fields
    project.refuse_slips(file, fields)
    known = [name for name in declared | fields if name not in CONTROLS]
    if unknown := next((name for name in given if name not in known), None):
        place = document.place((unknown,))
        raise Refused(f"{place}: {unknown}: unknown key; {suggestion(unknown, known)}")
    # Where the notebook has left a value as it came, the given one still knows its spelling.
    values = answer["values"]
    kept = [name for name in given if name not in typed or typed[name] == values.get(name)]
    document.values = values | {name: given[name] for name in kept if name in fields}
    document.places = {(name,): str(file) for name in fields if name not in kept} | document.places
    own = OwnNotebook(file=str(file), parameters=typed, judges=answer["judges"])
    return ResolvedRequest(params_of(document), own, given)


def _like(default: ast.expr | None, value: Any) -> Any:
    """Where the notebook's default is text, `7.10` stays text."""
    is_text = isinstance(default, ast.Constant) and isinstance(default.value, str)
    if is_text and isinstance(value, int | float):
        return to_text(value)
    return json.loads(json.dumps(value, default=str))
