"""A folder with the user's own notebooks/ and parameters/, which come before the shipped ones."""

import ast
import difflib
import json
import re
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path

from gpukit.errors import Refused
from gpukit.shipped import NOTEBOOKS, PARAMETERS

_START = re.compile(r"^[^#\n]*\blab\.start\(", re.MULTILINE)


def init(root: Path) -> Iterator[tuple[Path, bool]]:
    """Copy the shipped files. Yields each, with whether it is new: one that is there stays."""
    for shipped in sorted([*NOTEBOOKS.glob("*.ipynb"), *PARAMETERS.glob("*.yml")]):
        copy = root / shipped.parent.name / shipped.name
        if is_new := not copy.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(shipped, copy)
        yield copy, is_new


def root_of(folder: Path) -> Path:
    """JupyterLab starts a kernel beside its notebook. Paths start from the folder above."""
    in_project = folder.name == NOTEBOOKS.name and (folder.parent / PARAMETERS.name).is_dir()
    return folder.parent if in_project else folder


def own_notebook(root: Path, name: str) -> Path | None:
    """The project's notebook of that name, if it makes a run and is not the shipped one."""
    file = root / NOTEBOOKS.name / f"{name}.ipynb"
    if not file.is_file() or file.resolve().parent == NOTEBOOKS:
        return None
    return file if preamble(file) else None


def preamble(notebook: Path) -> list[str]:
    """The code up to `lab.start`, which decides what is measured. Empty if it has no such call."""
    sources = [source for source, _ in _code_cells(notebook)]
    last = next((n for n, source in enumerate(sources) if _START.search(source)), -1)
    return sources[: last + 1]


def measures_as_shipped(notebook: Path) -> bool:
    """Whether it is a shipped notebook, or a copy in which only the report has been edited."""
    shipped = NOTEBOOKS / notebook.name
    return shipped.exists() and preamble(notebook) == preamble(shipped)


def declared_parameters(notebook: Path) -> dict[str, ast.expr | None]:
    """The names in the cell tagged `parameters`, each with its default."""
    cell = next((source for source, tags in _code_cells(notebook) if "parameters" in tags), "")
    try:
        return assignments(cell)
    except SyntaxError as error:
        raise Refused(f"{notebook}, parameters cell, line {error.lineno}: {error.msg}") from None


def refuse_slips(notebook: Path, parameters: Collection[str]) -> None:
    """A variable that is never used, and is nearly a parameter's name, was meant to be it."""
    code = "\n".join(source for source, _ in _code_cells(notebook))
    for name in re.findall(r"^(\w+) *=", "\n".join(preamble(notebook)), re.MULTILINE):
        near = difflib.get_close_matches(name, parameters, n=1, cutoff=0.82)
        is_used = re.search(rf"(?<![\w.]){name}\b(?! *=[^=])", code)
        if near and name not in parameters and not is_used:
            raise Refused(f"{notebook}: {name} is never used; did you mean {near[0]}?")


def assignments(code: str) -> dict[str, ast.expr | None]:
    lines = [n for n in ast.parse(code).body if isinstance(n, ast.Assign | ast.AnnAssign)]
    return {
        target.id: line.value
        for line in lines
        for target in (line.targets if isinstance(line, ast.Assign) else [line.target])
        if isinstance(target, ast.Name)
    }


def _code_cells(notebook: Path) -> list[tuple[str, list[str]]]:
    """Each one's source and tags. nbformat would take longer to import than a refusal may."""
    try:
        cells = json.loads(notebook.read_bytes())["cells"]
        code = [cell for cell in cells if cell["cell_type"] == "code"]
        return [("".join(cell["source"]), cell["metadata"].get("tags", [])) for cell in code]
    except OSError as error:
        raise Refused(f"cannot read {notebook}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError, AttributeError):
        raise Refused(f"{notebook} is damaged, or is not a Jupyter notebook") from None
