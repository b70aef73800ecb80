"""What the user has saved in their copy of a notebook, and so would reach a run of the form."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from gpukit.notebook import project
from gpukit.params.document import plain_data
from gpukit.shipped import NOTEBOOKS
from gpukit.studies import study_named


@dataclass(frozen=True)
class NotebookValues:
    values: dict[str, Any] = field(default_factory=dict)
    """The plain values that its first cell has in place of the defaults."""
    defaults: dict[str, Any] = field(default_factory=dict)
    """The defaults of all that the cell changes. An empty field must give them, to undo that."""
    set_later: tuple[str, ...] = ()
    """The parameters that a later cell sets, whatever the form says."""

    @classmethod
    def read(cls, root: Path, notebook: str) -> Self:
        file = project.own_notebook(root, notebook)
        if not file or project.is_as_shipped(file):
            return cls()
        known = study_named(notebook).params.model_fields.keys() - {"notebook"}
        shipped = project.declared_parameters(NOTEBOOKS / file.name)
        values, defaults = {}, {}
        for name, expression in project.declared_parameters(file).items():
            default = shipped.get(name)
            if (
                name in known
                and expression
                and default
                and ast.dump(expression) != ast.dump(default)
            ):
                defaults[name] = ast.literal_eval(default)
                with suppress(ValueError, TypeError):  # it is worked out, so the form's holds
                    values[name] = plain_data(ast.literal_eval(expression))
        return cls(values, defaults, tuple(sorted(known & set(_set_before_start(file)))))


def _set_before_start(file: Path) -> Iterator[str]:
    """Yield the variables that other cells than the parameters' set before measuring begins."""
    for cell in project.code_cells(project.read_notebook(file)):
        if "parameters" not in cell.metadata.get("tags", ()):
            with suppress(SyntaxError):  # as a magic is
                yield from project.assignments(cell.source)
        if "lab.start(" in cell.source:
            return
