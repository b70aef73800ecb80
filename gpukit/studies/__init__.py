"""One study a notebook: its parameters, its plan of trials, and its findings."""

from importlib import import_module
from typing import TYPE_CHECKING

from gpukit.errors import Refused
from gpukit.text import suggestion

if TYPE_CHECKING:
    from gpukit.studies.study import Study

QUESTIONS = {
    "node_check": "Is this machine what was promised, and as fast as its kind should be?",
    "scan": "How does a program's throughput change with threads, jobs, batch size and placement?",
    "compare": "Did the new driver, ROCm, CUDA or framework make it slower, or make it crash?",
    "smoke": "Does training still work, in every mode that we rely on?",
    "transfer": "Does data move intact, and how fast, between GPU and host memory on two nodes?",
    "fabric": "Which node or link of the network is slow?",
    "history": "Which node is the odd one out, and on which night did things change?",
}
NAMES = tuple(QUESTIONS)


def study_named(name: str) -> "Study":
    """Import a study by its notebook's name."""
    if name not in NAMES:
        raise Refused(f"unknown notebook {name}; {suggestion(name, NAMES)}")
    study: Study = import_module(f"{__name__}.{name}").STUDY
    return study
