"""A run's parameters, from the variables of the notebook that makes it."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from gpukit.errors import Refused
from gpukit.notebook import project
from gpukit.notebook.protocol import CONTROLS, Caller
from gpukit.params.document import Document, plain_data
from gpukit.params.types import one_or_many, to_text
from gpukit.records import OwnNotebook
from gpukit.studies import NAMES, study_named
from gpukit.text import suggestion

_PAPERMILLS_CELL = "# Parameters\n"
# Notebooks that were written for release 0.1 may use these for values of their own.
_EVERYDAY_NAMES = ("before", "after", "exclude", "services")


def read_variables(
    study: str, variables: Mapping[str, Any], caller: Caller | None
) -> tuple[Document, OwnNotebook | None]:
    """Return the study's parameters, and what the run is to record of the notebook."""
    if variables.get("notebook") in NAMES and variables["notebook"] != study:
        wanted = variables["notebook"]
        raise Refused(f"these parameters are for the notebook {wanted}, and this is {study}")
    fields = study_named(study).params.model_fields
    values = {name: plain_data(variables[name]) for name in fields if _is_given(name, variables)}
    values["notebook"] = study
    if caller:
        return _with_given(values, fields, caller), caller.own
    injected, declared = _injected(variables)
    document, file = Document(values), opened_notebook()
    _refuse_unknown(injected, [*declared, *fields], document)
    if file and file.stem not in NAMES:
        document.name = file.stem
    own = {name: value for name, value in injected.items() if name in declared}
    if file or own.keys() - fields:
        return document, OwnNotebook(file=file and str(file), parameters=own)
    return document, None


def _is_given(name: str, variables: Mapping[str, Any]) -> bool:
    """Tell whether a variable is a parameter, and not the notebook's own `before = time.time()`."""
    if name in _EVERYDAY_NAMES and variables.get(name) is not None:
        return isinstance(variables[name], str | os.PathLike | list | tuple | dict)
    return name in variables


def opened_notebook() -> Path | None:
    """Find the notebook as JupyterLab last saved it. papermill does not tell its kernel."""
    file = Path.cwd() / Path(os.environ.get("JPY_SESSION_NAME", "")).name
    return file if file.is_file() and project.makes_a_run(file) else None


def _with_given(values: dict[str, Any], fields: Collection[str], caller: Caller) -> Document:
    """Lay what the user gave over the variables, but for those that the notebook has changed.

    The given values still know how and where they were typed.
    """
    document = caller.document()
    _refuse_unknown(document.values, [*caller.declared, *fields], document)
    kept = {}
    for name, given in document.values.items():
        changed = name in caller.declared and values.get(name, given) not in (given, to_text(given))
        if name in fields and not changed:
            kept[name] = given
    notebook = caller.own.file if caller.own and caller.own.file else document.source
    places = {key: place for key, place in document.places.items() if key and key[0] in kept}
    places |= {(name,): notebook for name in values if name not in kept}
    return replace(document, values=values | kept, places=places)


def _injected(variables: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Return what plain papermill has set, and the names in the `parameters` cell before its own.

    papermill only warns of a misspelt name, and tells the kernel nothing. So this looks for its
    cell among those that have run. In JupyterLab, such a heading is the user's own.
    """
    if "JPY_SESSION_NAME" in os.environ and opened_notebook():
        return {}, []
    for before, cell in reversed(list(pairwise(variables.get("In", ())))):
        if cell.startswith(_PAPERMILLS_CELL):
            injected = {
                name: value
                for name, value in project.literals(cell).items()
                if name not in CONTROLS and not name.startswith("PAPERMILL_")
            }
            return injected, list(project.assignments(before))
    return {}, []


def _refuse_unknown(names: Iterable[str], known: Sequence[str], document: Document) -> None:
    for name in names:
        if name not in known:
            hint = suggestion(name, dict.fromkeys(known))
            raise Refused(f"{document.place((name,))}: {name}: unknown key; {hint}")


def bare_decimals(given: Any, checked: Any, on_axis: bool = False) -> Iterator[float]:
    """Find the decimals that become text or go into a command. papermill reads 7.10 as 7.1."""
    if isinstance(given, dict) and isinstance(checked, dict):
        for key, value in given.items():
            yield from bare_decimals(key, to_text(key))
            is_axis = on_axis or key in ("axes", "matrix")
            yield from bare_decimals(value, checked.get(to_text(key)), is_axis)
    elif isinstance(checked, list):
        for value, checked_value in zip(one_or_many(given), checked, strict=False):
            yield from bare_decimals(value, checked_value, on_axis)
    elif type(given) is float and (on_axis or isinstance(checked, str)):
        yield given
