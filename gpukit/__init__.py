"""Notebooks that check GPU machines and the software on them."""

from __future__ import annotations

from collections.abc import Mapping
from os import PathLike
from typing import TYPE_CHECKING, Any

from gpukit import compat
from gpukit.errors import Refused

if TYPE_CHECKING:
    from gpukit.runs import Run

__version__ = "0.1.0"
__all__ = ["Refused", "load", "run"]

compat.install()


def run(
    params: str | PathLike[str] | Mapping[str, Any], *, out: str | PathLike[str] | None = None
) -> Run:
    """Run a parameter file, one by its bare name, a notebook or a dict, as `gpukit run` does."""
    from gpukit.notebook.execute import execute
    from gpukit.notebook.request import resolve_request

    return execute(resolve_request(params).create_run(out))


def load(path: str | PathLike[str]) -> Run:
    """Open a run folder."""
    from gpukit.runs import Run

    return Run.load(path)
