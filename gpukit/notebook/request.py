"""What `gpukit run` was asked for: a notebook, and the values to give it."""

import ast
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

from gpukit.errors import Refused
from gpukit.notebook import project
from gpukit.notebook.protocol import CONTROLS, Caller, Mode, to_json
from gpukit.params.document import Document
from gpukit.params.model import Params
from gpukit.params.types import to_text
from gpukit.records import OwnNotebook
from gpukit.shipped import NOTEBOOKS, PARAMETERS
from gpukit.studies import NAMES
from gpukit.studies.parameters import Changes, Source, params_of, read_document
from gpukit.text import expand_user


@dataclass(frozen=True)
class RunRequest:
    """A notebook with its values. `read_request` makes one."""

    notebook: Path
    document: Document
    params: Params | None = None
    """Known beforehand only for a notebook as it was shipped. Any other may work them out."""

    @classmethod
    def shipped(cls, params: Params, notebook: Path | None = None) -> Self:
        """Ask for a shipped notebook, or an unchanged copy, with every parameter given."""
        notebook = notebook or NOTEBOOKS / f"{params.notebook}.ipynb"
        return cls(notebook, Document(params.model_dump(mode="json")), params)

    @property
    def given(self) -> dict[str, Any]:
        """The values for the notebook. The key `notebook` only chose it."""
        return {name: value for name, value in self.document.values.items() if name != "notebook"}

    @property
    def own(self) -> OwnNotebook | None:
        """What the run is to record of a notebook of the user's."""
        if self.notebook.parent == NOTEBOOKS:
            return None
        return OwnNotebook(
            file=str(self.notebook), parameters={} if self.params else self.variables
        )

    @cached_property
    def variables(self) -> dict[str, Any]:
        """The given values that the `parameters` cell has, as papermill is to set them."""
        given = json.loads(json.dumps(self.given, default=str))
        variables = {}
        for name, default in self._declared.items():
            wants_text = isinstance(default, ast.Constant) and isinstance(default.value, str)
            if wants_text and isinstance(given.get(name), int | float):
                variables[name] = to_text(self.document.values[name])  # so `7.10` stays text
            elif name in given:
                variables[name] = given[name]
        return variables

    def caller(self, mode: Mode, root: Path, out: str | PathLike[str] | None = None) -> Caller:
        return Caller(
            mode=mode,
            run_folder=None if out is None else os.fspath(out),
            root=str(root),
            own=self.own,
            declared=list(self._declared),
            values=to_json(self.given),
            name=self.document.name,
            source=self.document.source,
            places=list(self.document.places.items()),
        )

    @cached_property
    def _declared(self) -> dict[str, ast.expr | None]:
        declared = project.declared_parameters(self.notebook)
        return {name: default for name, default in declared.items() if name not in CONTROLS}


def read_request(source: Source, assignments: Changes = ()) -> RunRequest:
    """Read the parameters, and choose the notebook: the project's own, or else the shipped one."""
    document = read_document(source, assignments)
    notebook = _own_notebook_for(document)
    if notebook and not project.is_as_shipped(notebook):
        return RunRequest(notebook, document)
    if notebook:
        document.values["notebook"] = notebook.stem
    return RunRequest.shipped(params_of(document), notebook)


def _own_notebook_for(document: Document) -> Path | None:
    """Find a notebook by its path, or by its name: beside the parameter file first, then here."""
    wanted = str(document.values["notebook"])
    if wanted.endswith(".ipynb"):
        file = expand_user(wanted).absolute()
        if not project.makes_a_run(file):
            raise Refused(f"{wanted} never calls lab.start, so it makes no run")
        return file
    folder = Path(document.source).absolute().parent
    roots = [folder.parent, Path.cwd()] if folder.name == PARAMETERS.name else [Path.cwd()]
    for root in roots:
        if found := project.own_notebook(root, wanted):
            return found
    if wanted not in NAMES and Path(NOTEBOOKS.name, f"{wanted}.ipynb").is_file():
        raise Refused(f"notebooks/{wanted}.ipynb never calls lab.start, so it makes no run")
    return None


@dataclass(frozen=True)
class ResolvedRequest:
    """A request whose parameters are all known, for a dry run or a Slurm batch."""

    params: Params
    own: OwnNotebook | None = None
    given: Mapping[str, Any] | None = None
    """For a notebook that works its parameters out: what it was given."""

    def as_values(self) -> dict[str, Any]:
        """Return the contents of a parameter file that asks for the same."""
        values = self.params.model_dump(mode="json") if self.given is None else dict(self.given)
        notebook = self.own.file if self.own else self.params.notebook
        return values | {"notebook": notebook, "name": self.params.name}
