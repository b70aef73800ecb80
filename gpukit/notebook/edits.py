"""Telling whether the notebook that is open in JupyterLab, its file and a run's report agree."""

from pathlib import Path
from typing import Any

from gpukit.errors import Refused
from gpukit.notebook import project
from gpukit.store import RunFolder

_NOT_DRAWN = {"parameters", "injected-parameters"}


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


def has_report_from(folder: RunFolder, file: Path) -> bool:
    """Tell whether a run's report was made from the cells that the file now holds."""
    try:
        return folder.report.exists() and _cells(folder.notebook) == _cells(file)
    except Refused:
        return False


def _cells(file: Path) -> list[tuple[str, list[str]]]:
    """Return the text and the tags of each cell but the parameters."""
    cells = [(c.source, c.metadata.get("tags", [])) for c in project.read_notebook(file).cells]
    return [(source, tags) for source, tags in cells if _NOT_DRAWN.isdisjoint(tags)]
