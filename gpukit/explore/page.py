"""The explorer as a whole."""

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


def explorer(root: str | PathLike[str] | None = None) -> Any:
    """`root` holds parameters/ and outputs/. The default is the folder above the notebooks."""
    folder = typed_path(root).absolute() if root else project.root_of(Path.cwd())
    tabs = widgets.Tab()
    live = Live(folder, lambda: setattr(tabs, "selected_index", 1), lambda run: past.refresh(run))
    past = Past(folder, live)
    tabs.children = [NewRun(folder, live).widget, live.widget, past.widget]
    tabs.titles = ["New run", "Progress", "Past runs"]
    return named("explorer", widgets.VBox([widgets.HTML(html_of("explorer_style")), tabs]))
