"""The first and the last call of every notebook."""

import os
from collections.abc import Iterable, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from gpukit.errors import Refused
from gpukit.notebook import injected, project
from gpukit.notebook.request import CONTROLS
from gpukit.records import OwnNotebook
from gpukit.report.background import when_idle
from gpukit.runs import Judge, Run
from gpukit.store import RunFolder
from gpukit.studies import NAMES, study_named
from gpukit.studies.parameters import read_params
from gpukit.text import expand_user


def start(notebook: str, variables: Mapping[str, Any], judge: Judge | None = None) -> Run:
    """Measure with the parameters among the notebook's variables, or open `run_folder`.

    `judge` takes the measured run, and gives more findings. They count in the verdict.
    """
    if not isinstance(variables, Mapping):
        raise Refused(f'call it as lab.start("{notebook}", globals())')
    if _role() == "ask":
        _answer(notebook, variables, judge)
    root = Path.cwd() if _role() else project.root_of(Path.cwd())
    named = variables.get("run_folder")
    folder = root / expand_user(named) if named else None
    if folder and RunFolder(folder).info.exists():
        run, resuming = _open(notebook, folder, variables.get("resume") in (True, "true"))
        if not resuming:
            return run
    elif _role():
        raise Refused("set `run_folder` and `resume` only in the cell tagged `parameters`")
    else:
        run = _create(notebook, variables, judge, folder, root)
        print(f"Run folder: {run.path}")
    if notebook == "node_check":  # its first seconds go to importing PyTorch, which no one times
        when_idle(lambda: [import_module(name) for name in ("gpukit.report.show", "scrapbook")])
    try:
        run = run.measure(judge)
    except KeyboardInterrupt:
        _write_report(run.wait_for_jobs())
        raise
    if not _role():  # an interruption may have left a report, which `finish` is to replace
        run.folder.report.unlink(missing_ok=True)
    return run


def finish(run: Run) -> None:
    """Glue the scraps `summary` and `results`, and see that the run folder has its report."""
    import scrapbook

    # Parquet, in which the table travels, cannot hold a column of mixed types.
    mixed = [name for name, dtype in run.results.dtypes.items() if dtype.kind == "O"]
    scrapbook.glue("summary", run.summary.model_dump(mode="json"))
    scrapbook.glue("results", run.results.astype(dict.fromkeys(mixed, "string")), "pandas")
    if not run.folder.report.exists():
        _write_report(run)


def _role() -> str | None:
    """What the command wants of this kernel; see `kernel.Role`. None if it is not the command's."""
    return os.environ.get("GPUKIT_KERNEL")


def _open(notebook: str, folder: Path, resume: bool) -> tuple[Run, bool]:
    """The run, and whether it is to be measured further."""
    run = Run.load(folder)
    if run.info.notebook != notebook:
        raise Refused(f"{folder} is a run of {run.info.notebook}, and this is {notebook}")
    if _role():
        return run, _role() == "measure"
    if resume:
        run.check_resumable()
    else:
        print(f"Showing {folder}. Nothing is measured, and no other parameter is used.")
    return run, resume


def _values(notebook: str, variables: Mapping[str, Any], more: Iterable[str]) -> dict[str, Any]:
    _require_notebook(notebook, variables.get("notebook"))
    names = [*study_named(notebook).params.model_fields, *more]
    return {name: variables[name] for name in names if name in variables} | {"notebook": notebook}


def _answer(notebook: str, variables: Mapping[str, Any], judge: Judge | None) -> None:
    """Tell the command what would be measured, and skip the other cells."""
    answer = {"values": _values(notebook, variables, ()), "judges": bool(judge)}
    data = to_json(answer, fallback=lambda v: v.tolist() if hasattr(v, "tolist") else list(v))
    Path(variables["gpukit_answer"]).write_bytes(data)
    raise SystemExit(0)


def _create(
    notebook: str, variables: Mapping[str, Any], judge: Judge | None, out: Path | None, root: Path
) -> Run:
    given, declared = injected.cell(variables)
    # papermill only warns of a misspelt name, which gpukit must refuse.
    values = _values(notebook, variables, [n for n in given if n not in (*declared, *CONTROLS)])
    own = {name: given[name] for name in given if name in declared and name not in CONTROLS}
    file = _opened_file()
    if file:
        project.refuse_slips(file, study_named(notebook).params.model_fields)
    if file and file.stem not in NAMES:
        values["name"] = values.get("name") or file.stem
    unchanged = [name for name in given if given[name] == variables.get(name)]
    params = injected.checked(values, unchanged) if given else read_params(values)
    made_by = OwnNotebook(file=file and str(file), parameters=own, judges=bool(judge))
    return Run.create(
        params, out, root, own=made_by if file or judge or own.keys() - values else None
    )


def _opened_file() -> Path | None:
    """The notebook as JupyterLab last saved it. papermill does not tell its kernel."""
    file = Path.cwd() / Path(os.environ.get("JPY_SESSION_NAME", "")).name
    return file if file.is_file() and project.preamble(file) else None


def _write_report(run: Run) -> None:
    if not _role():  # or else the command writes it, from this very notebook
        from gpukit.notebook.execute import notebook_to_show, rebuild

        notebook = _opened_file() or notebook_to_show(run, project.root_of(Path.cwd()))
        print(f"Report: {rebuild(run, notebook).folder.report}")


def _require_notebook(notebook: str, wanted: object) -> None:
    if wanted in NAMES and wanted != notebook:
        raise Refused(f"these parameters are for the notebook {wanted}, and this is {notebook}")
