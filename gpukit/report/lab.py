"""The first and the last call of every notebook."""

import ast
import os
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from gpukit.errors import Refused
from gpukit.report.background import when_idle
from gpukit.store import RunFolder
from gpukit.studies import study_named
from gpukit.studies.run import Run, read_params

_CONTROLS = ("run_folder", "resume")


def start(notebook: str, variables: Mapping[str, Any]) -> Run:
    """Measure with the parameters among the notebook's variables, or open `run_folder`."""
    root = _root() if _writes_own_report() else Path.cwd()
    folder = root / Path(variables["run_folder"]).expanduser() if variables["run_folder"] else None
    if folder and RunFolder(folder).info.exists():
        run = Run.load(folder)
        _require_notebook(notebook, run.info.notebook)
        if variables["resume"] not in (True, "true"):
            return run
        if _writes_own_report():
            run.check_resumable()
    else:
        _require_notebook(notebook, variables["notebook"])
        injected = _injected_names(variables)
        names = {*study_named(notebook).params.model_fields, *injected}.difference(_CONTROLS)
        values = {name: variables[name] for name in names if name in variables}
        run = Run.create(read_params(values, via_papermill=bool(injected)), folder, root)
    if notebook == "node_check":  # its first seconds go to importing PyTorch, which no one times
        when_idle(lambda: [import_module(name) for name in ("gpukit.report.show", "scrapbook")])
    try:
        return run.measure()
    except KeyboardInterrupt:
        _write_report(Run.load(run.path))
        raise


def finish(run: Run) -> None:
    """Glue the scraps `summary` and `results`, and see that the run folder has its report."""
    import scrapbook

    # Parquet, in which the table travels, cannot hold a column of mixed types.
    mixed = [name for name, dtype in run.results.dtypes.items() if dtype.kind == "O"]
    scrapbook.glue("summary", run.summary.model_dump(mode="json"))
    scrapbook.glue("results", run.results.astype(dict.fromkeys(mixed, "string")), "pandas")
    report = run.folder.report
    if not report.exists() or report.stat().st_mtime < run.folder.info.stat().st_mtime:
        _write_report(run)


def _writes_own_report() -> bool:
    """Under `gpukit run` the command writes it, from this very notebook."""
    return "GPUKIT_WRITES_REPORT" not in os.environ


def _write_report(run: Run) -> None:
    if _writes_own_report():
        from gpukit.report.execute import rebuild

        print(f"Report: {rebuild(run).folder.report}")


def _root() -> Path:
    """JupyterLab starts a kernel beside its notebook. Paths start from the folder above."""
    here = Path.cwd()
    return (
        here.parent if here.name == "notebooks" and (here.parent / "parameters").is_dir() else here
    )


def _require_notebook(notebook: str, wanted: str) -> None:
    if wanted != notebook:
        raise Refused(f"these parameters are for the notebook {wanted}, and this is {notebook}")


def _injected_names(variables: Mapping[str, Any]) -> list[str]:
    """What papermill set. It only warns of a misspelt name, which gpukit must refuse."""
    cells = [cell for cell in variables.get("In", ()) if cell.startswith("# Parameters\n")]
    assignments = ast.parse(cells[-1]).body if cells else []
    return [ast.unparse(line.targets[0]) for line in assignments if isinstance(line, ast.Assign)]
