"""What the user has saved in their copy of a notebook, and so would reach a run of the form."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from IPython.core.inputtransformer2 import TransformerManager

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
        first, later = _changes_before_start(file)
        values, defaults = {}, {}
        for name, expression in project.declared_parameters(file).items():
            default = shipped.get(name)
            if name not in known or not expression or not default:
                continue
            if name in first or ast.dump(expression) != ast.dump(default):
                defaults[name] = ast.literal_eval(default)
            if name in defaults and name not in first:
                with suppress(ValueError, TypeError):  # it is worked out
                    values[name] = plain_data(ast.literal_eval(expression))
        return cls(values, defaults, tuple(sorted(known & later)))


def _changes_before_start(file: Path) -> tuple[set[str], set[str]]:
    """Return the variables that the first cell changes, and those that the next ones do.

    In the first cell, a plain `name = …` does not count.
    """
    first: set[str] = set()
    later: set[str] = set()
    for cell in project.code_cells(project.read_notebook(file)):
        is_first = "parameters" in cell.metadata.get("tags", ())
        with suppress(SyntaxError):
            for statement in ast.parse(TransformerManager().transform_cell(cell.source)).body:
                if not is_first:
                    later.update(_changed_by(statement))
                elif not project.assignments(ast.unparse(statement)):
                    first.update(_changed_by(statement))
        if "lab.start(" in cell.source:
            break
    return first, later


def _changed_by(code: ast.AST) -> Iterator[str]:
    """Yield the variables that some code sets, or changes as `env["A"] = 1` and `.append` do."""
    if isinstance(code, ast.FunctionDef | ast.ClassDef | ast.Lambda | ast.comprehension):
        return  # its variables are its own
    target: ast.AST | None = None
    if isinstance(code, ast.Expr) and isinstance(code.value, ast.Call):
        target = code.value.func
    elif isinstance(getattr(code, "ctx", None), ast.Store | ast.Del):
        target = code
    while isinstance(target, ast.Subscript | ast.Attribute):
        target = target.value
    if isinstance(target, ast.Name):
        yield target.id
    for part in ast.iter_child_nodes(code):
        yield from _changed_by(part)
