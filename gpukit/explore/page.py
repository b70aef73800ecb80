"""The explorer as a whole."""

from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

import ipywidgets as widgets

from gpukit import project
from gpukit.explore.live import Live
from gpukit.explore.new_run import NewRun
from gpukit.explore.parts import named
from gpukit.explore.past import Past
from gpukit.report.show import html_of
from gpukit.text import typed_path


@cache
def _live_in(root: Path) -> Live:
    """One for the kernel's life, so that running the cell again does not lose a run."""
    return Live(root, began=lambda: None, ended=lambda _: None)


def explorer(root: str | PathLike[str] | None = None) -> Any:
    """`root` holds parameters/ and outputs/. The default is the folder above the notebooks."""
    folder = typed_path(root).absolute() if root else project.root_of(Path.cwd())
    tabs = widgets.Tab()
    live = _live_in(folder)
    past = Past(folder, live)
    live.began, live.ended = lambda: setattr(tabs, "selected_index", 1), past.refresh
    tabs.children = [NewRun(folder, live).widget, live.widget, past.widget]
    tabs.titles = ["New run", "Progress", "Past runs"]
    return named("explorer", widgets.VBox([widgets.HTML(html_of("explorer_style")), tabs]))
