"""The explorer as a whole."""

from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

import ipywidgets as widgets

from gpukit.explore.background import BackgroundCommand
from gpukit.explore.controls import close, with_class
from gpukit.explore.new_run import NewRunPanel
from gpukit.explore.past import PastRunsPanel
from gpukit.explore.progress import ProgressPanel
from gpukit.notebook import project
from gpukit.report.show import html_of
from gpukit.text import expand_user

_shown: dict[Path, Any] = {}


@cache
def _command_in(root: Path) -> BackgroundCommand:
    """Return the one command of this kernel, so that running the cell again loses no run."""
    return BackgroundCommand(root)


def explorer(root: str | PathLike[str] | None = None) -> Any:
    """Make the explorer for `root`, which holds parameters/ and outputs/.

    The default is the folder above the notebooks. An earlier explorer of that folder is closed.
    """
    folder = expand_user(root).absolute() if root else project.root_of(Path.cwd())
    if folder in _shown:
        close(_shown.pop(folder))
    tabs, command = widgets.Tab(), _command_in(folder)

    def show_progress() -> None:
        tabs.selected_index = 1

    live = ProgressPanel(folder, show_progress, lambda _: None, command)
    past = PastRunsPanel(folder, live)
    live.ended = past.refresh
    tabs.children = [NewRunPanel(folder, live).widget, live.widget, past.widget]
    tabs.titles = ["New run", "Progress", "Past runs"]
    if command.is_running:
        show_progress()
    style = widgets.HTML(html_of("explorer_style"))
    _shown[folder] = with_class("explorer", widgets.VBox([style, tabs]))
    return _shown[folder]
