"""Notebooks that check GPU machines and the software on them."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gpukit import compat
from gpukit.errors import Refused

if TYPE_CHECKING:
    from collections.abc import Mapping
    from os import PathLike

    from gpukit import launch, machine, parse
    from gpukit.records import Finding
    from gpukit.runs import Run
    from gpukit.studies.parameters import Source

__version__ = "0.2.0"
__all__ = ["Finding", "Refused", "Run", "launch", "load", "machine", "measure", "parse", "run"]

compat.install()


def run(
    params: Source,
    *,
    set: Mapping[str, Any] | None = None,
    out: str | PathLike[str] | None = None,
) -> Run:
    """Run a notebook and write its report, as `gpukit run` does.

    `params` is a parameter file, one by its bare name, a notebook or a dict. `set` changes values,
    by keys that may be dotted. `out` is the run's folder, by default a new one in outputs/.
    Bad input raises Refused. A failed check does not: see the run's `verdict`.
    """
    from gpukit.notebook.execute import run_request
    from gpukit.notebook.request import read_request

    return run_request(read_request(params, set or ()), out)


def measure(
    params: Source,
    *,
    set: Mapping[str, Any] | None = None,
    out: str | PathLike[str] | None = None,
) -> Run:
    """Measure a study in this process, and write its records but no report.

    The arguments are those of `run`. No notebook is read, not even the project's edited copy.
    """
    from gpukit.runs import Run
    from gpukit.studies.parameters import read_params

    return Run.create(read_params(params, set or ()), out).measure()


def load(path: str | PathLike[str]) -> Run:
    """Open a run folder."""
    from gpukit.runs import Run

    return Run.load(path)


def __getattr__(name: str) -> Any:
    """Import the other public names on first use, so that `gpukit --help` is quick."""
    if name in ("launch", "machine", "parse"):
        return import_module(f"gpukit.{name}")
    if name in ("Finding", "Run"):
        return getattr(import_module("gpukit.runs"), name)
    raise AttributeError(f"module 'gpukit' has no attribute {name!r}")
