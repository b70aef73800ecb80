"""Finding a parameter file, and checking its values against its study's model."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from gpukit.errors import Refused
from gpukit.params.document import Document, plain_data
from gpukit.params.model import Params, validate
from gpukit.shipped import NOTEBOOKS, PARAMETERS
from gpukit.store import RunFolder
from gpukit.studies import NAMES, study_named
from gpukit.text import expand_user, suggestion

Source = str | PathLike[str] | Mapping[str, Any]
"""A parameter file, one by its bare name, a notebook, or the values themselves."""
Changes = Sequence[str] | Mapping[str, Any]
"""`KEY=VALUE` assignments as `--set` takes them, or values by key. A key may be dotted."""


def read_params(source: Source, assignments: Changes = ()) -> Params:
    """Read and check parameters, with the changes applied."""
    return params_of(read_document(source, assignments))


def read_document(source: Source, assignments: Changes = ()) -> Document:
    """Read parameters and apply the changes, without checking the values."""
    if isinstance(source, Mapping):
        document = Document(plain_data(source))
    else:
        document = _find_document(source)
    if isinstance(assignments, Mapping):
        for key, value in assignments.items():
            document.put(key, plain_data(value), f"set {key}")
    else:
        for assignment in assignments:
            document.set(assignment)
    if not document.values.get("notebook"):
        raise Refused(f"{document.source}: add `notebook:` with one of {', '.join(NAMES)}")
    return document


def params_of(document: Document) -> Params:
    """Check a document against the model of the study that it names."""
    notebook = document.values["notebook"]
    if document.values.get("name") in (None, ""):
        document.values["name"] = document.name or notebook
    if str(notebook).endswith(".ipynb"):
        raise Refused(f"{notebook} is a notebook, so only `gpukit run` and `gpukit.run` can run it")
    try:
        model = study_named(str(notebook)).params
    except Refused as refusal:
        raise Refused(f"{document.place(('notebook',))}: {refusal}") from None
    return validate(model, document)


def parameter_files(root: Path) -> dict[str, Path]:
    """Return the shipped files and the project's, by their bare names. The project's win."""
    files = {}
    for folder in (PARAMETERS, root / PARAMETERS.name):
        for file in (*folder.glob("*.yaml"), *folder.glob("*.yml")):
            files[file.stem] = file
    return dict(sorted(files.items()))


def _find_document(source: str | PathLike[str]) -> Document:
    path = expand_user(source)
    is_bare_name = path.name == str(source)
    if path.suffix == ".ipynb":
        return Document({"notebook": str(path)}, path.stem, str(path))
    if not is_bare_name and RunFolder(path).info.is_file():
        raise Refused(f"{path} is a run folder, for `gpukit resume` or `gpukit report`")
    if not is_bare_name or path.is_file():
        return Document.read(path)
    files, name = parameter_files(Path.cwd()), path.name.removesuffix(".yml")
    if name in files:
        return Document.read(files[name])
    if Path(NOTEBOOKS.name, f"{name}.ipynb").is_file():
        return Document({"notebook": name}, name, name)
    raise Refused(f"{path} is no file, and no shipped parameters; {suggestion(name, files)}")
