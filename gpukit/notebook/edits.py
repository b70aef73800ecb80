"""Telling whether the notebook that is open in JupyterLab, its file and a run's report agree."""

import ast
from pathlib import Path
from typing import Any

from gpukit.errors import Refused
from gpukit.notebook import project
from gpukit.notebook.protocol import CONTROLS
from gpukit.runs import Run


class CellsRun:
    """The code with which each cell last ran. A kernel sees no more of the open notebook."""

    def __init__(self) -> None:
        self._code_by_cell: dict[str, str] = {}
        self._shell: Any = None

    def begin(self) -> None:
        """Forget the cells so far, and note those that run from now on."""
        from IPython.core.getipython import get_ipython

        self._code_by_cell.clear()
        if not self._shell and (shell := get_ipython()):
            self._shell = shell
            shell.events.register("pre_run_cell", self._note)

    def _note(self, cell: Any) -> None:
        if not cell.cell_id:  # it was typed into a console
            return
        self._code_by_cell[cell.cell_id] = cell.raw_cell.strip()
        for deleted in self._shell.parent_header["metadata"].get("deletedCells", ()):
            self._code_by_cell.pop(deleted, None)

    def are_saved_in(self, file: Path) -> bool:
        """Tell whether the file holds every cell as it last ran."""
        saved = {cell.source.strip() for cell in project.read_notebook(file).cells}
        return saved.issuperset(self._code_by_cell.values())


def has_report_from(run: Run, file: Path) -> bool:
    """Tell whether a run's report was made from the cells that the file now holds."""
    unused = {*type(run.params).model_fields, *CONTROLS}  # a report takes these from the records
    try:
        is_same = _drawn_from(run.folder.notebook, unused) == _drawn_from(file, unused)
    except (Refused, SyntaxError):
        return False
    return is_same and run.folder.report.exists()


def _drawn_from(file: Path, unused: set[str]) -> list[object]:
    """Return all in a notebook that bears on its report: of the first cell, the user's own code."""
    parts: list[object] = []
    for cell in project.read_notebook(file).cells:
        tags = cell.metadata.get("tags", [])
        if "parameters" in tags:
            lines = map(ast.unparse, ast.parse(cell.source).body)
            parts += [line for line in lines if unused.isdisjoint(project.assignments(line))]
        elif "injected-parameters" not in tags:
            parts.append((cell.source, tags))
    return parts
