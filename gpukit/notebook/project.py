"""A folder with the user's own notebooks/ and parameters/, which come before the shipped ones."""

import ast
import filecmp
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpukit.errors import Refused
from gpukit.shipped import DOCS, NOTEBOOKS, PARAMETERS
from gpukit.studies import NAMES

if TYPE_CHECKING:
    from nbformat import NotebookNode

_USES_LAB = re.compile(r"^[^#\n]*(\blab\.start\(|\bgpukit\b.*\blab\b)", re.MULTILINE)


def init(root: Path) -> Iterator[tuple[Path, bool]]:
    """Copy the shipped files. Yield each, with whether it is new: one that is there stays."""
    manual = DOCS.glob("[!.]*.*")  # which the notebooks and the parameter files point to
    for shipped in sorted([*manual, *NOTEBOOKS.glob("*.ipynb"), *PARAMETERS.glob("*.yml")]):
        copy = root / shipped.parent.name / shipped.name
        is_new = not copy.exists()
        if is_new:
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(shipped, copy)
        yield copy, is_new


def root_of(folder: Path) -> Path:
    """Return the project's folder, for a kernel that JupyterLab started beside its notebook."""
    in_project = folder.name == NOTEBOOKS.name and (folder.parent / PARAMETERS.name).is_dir()
    return folder.parent if in_project else folder


def own_notebook(root: Path, name: str) -> Path | None:
    """Find the project's notebook of that name, if it makes a run and is not the shipped file."""
    file = root / NOTEBOOKS.name / f"{name}.ipynb"
    if not file.is_file() or file.resolve().parent == NOTEBOOKS:
        return None
    return file if makes_a_run(file) else None


def is_as_shipped(notebook: Path) -> bool:
    """Tell whether it is a study's shipped notebook, or a copy that has not been changed."""
    if notebook.stem not in NAMES or not notebook.is_file():
        return False
    return filecmp.cmp(notebook, NOTEBOOKS / notebook.name, shallow=False)


def makes_a_run(notebook: Path) -> bool:
    """Tell whether a notebook uses `lab`. gpukit runs no other."""
    if is_as_shipped(notebook):
        return True
    return any(_USES_LAB.search(cell.source) for cell in code_cells(read_notebook(notebook)))


def read_notebook(file: Path) -> "NotebookNode":
    import nbformat

    try:
        notebook: NotebookNode = nbformat.read(file, as_version=4)
    except OSError as error:
        raise Refused(f"cannot read {file}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError, AttributeError, nbformat.ValidationError):
        raise Refused(f"{file} is damaged, or is not a Jupyter notebook") from None
    return notebook


def code_cells(notebook: "NotebookNode") -> list["NotebookNode"]:
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def declared_parameters(notebook: Path) -> dict[str, ast.expr | None]:
    """Return the names in the cell tagged `parameters`, each with its default."""
    for cell in code_cells(read_notebook(notebook)):
        if "parameters" in cell.metadata.get("tags", ()):
            try:
                return assignments(cell.source)
            except SyntaxError as error:
                place = f"{notebook}, parameters cell, line {error.lineno}"
                raise Refused(f"{place}: {error.msg}") from None
    return {}


def assignments(code: str) -> dict[str, ast.expr | None]:
    """Return the variables that a cell sets, each with its expression."""
    found: dict[str, ast.expr | None] = {}
    for line in ast.parse(code).body:
        if isinstance(line, ast.Assign | ast.AnnAssign):
            targets = line.targets if isinstance(line, ast.Assign) else [line.target]
            found |= {target.id: line.value for target in targets if isinstance(target, ast.Name)}
    return found


def literals(code: str) -> dict[str, Any]:
    """Return the variables that a cell sets to plain values, without running it."""
    found = {}
    with suppress(SyntaxError):  # as a magic is
        for name, expression in assignments(code).items():
            with suppress(ValueError, TypeError):
                found[name] = ast.literal_eval(expression or "None")
    return found
