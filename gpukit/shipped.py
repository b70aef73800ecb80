"""Where the files that come with gpukit are, in a wheel and in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
_DATA = _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.parent

DOCS = _DATA / "docs"
NOTEBOOKS = _DATA / "notebooks"
PARAMETERS = _DATA / "parameters"
WORKLOADS = _PACKAGE / "workloads"
