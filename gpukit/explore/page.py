"""The explorer as a whole."""

from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

import ipywidgets as widgets

from gpukit.explore.controls import with_class
from gpukit.explore.new_run import NewRunPanel
from gpukit.explore.past import PastRunsPanel
from gpukit.explore.progress import ProgressPanel
from gpukit.notebook import project
from gpukit.report.show import html_of
from gpukit.text import expand_user


@cache
def _live_in(root: Path) -> ProgressPanel:
    """Return the one progress panel of this kernel, so that running the cell again loses no run."""
    return ProgressPanel(root, began=lambda: None, ended=lambda _: None)


def explorer(root: str | PathLike[str] | None = None) -> Any:
    """Make the explorer for `root`, which holds parameters/ and outputs/.

    The default is the folder above the notebooks.
    """
    folder = expand_user(root).absolute() if root else project.root_of(Path.cwd())
    tabs = widgets.Tab()
    live = _live_in(folder)
    past = PastRunsPanel(folder, live)
    live.began, live.ended = lambda: setattr(tabs, "selected_index", 1), past.refresh
    tabs.children = [NewRunPanel(folder, live).widget, live.widget, past.widget]
    tabs.titles = ["New run", "Progress", "Past runs"]
    return with_class("explorer", widgets.VBox([widgets.HTML(html_of("explorer_style")), tabs]))
