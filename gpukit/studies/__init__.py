"""One study a notebook: its parameters, its plan of trials, and its findings."""

from importlib import import_module
from typing import TYPE_CHECKING

from gpukit.errors import Refused
from gpukit.text import suggestion

if TYPE_CHECKING:
    from gpukit.studies.study import Study

NAMES = ("node_check", "scan", "compare", "smoke", "transfer", "history")


def study_named(name: str) -> "Study":
    if name not in NAMES:
        raise Refused(f"unknown notebook {name}; {suggestion(name, NAMES)}")
    study: Study = import_module(f"{__name__}.{name}").STUDY
    return study
