"""The panel that shows the run in progress."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import ipywidgets as widgets

from gpukit.explore.background import BackgroundCommand, Progress
from gpukit.explore.controls import button, error_html, report_link, row, with_class
from gpukit.report.show import html_of

_BAR_STYLES = {"pass": "success", "warn": "warning", "fail": "danger"}


class ProgressPanel:
    def __init__(
        self,
        root: Path,
        began: Callable[[], None],
        ended: Callable[[Path], None],
        command: BackgroundCommand | None = None,
    ) -> None:
        self.began, self.ended = began, ended
        self._command = command or BackgroundCommand(root)
        self._bar = with_class("bar", widgets.IntProgress())
        self._state = with_class("state", widgets.Label())
        self._stop = button("Stop", self._command.stop, None, button_style="danger")
        self._outcome, self._console = with_class("outcome", widgets.HTML()), widgets.HTML()
        self._chart = with_class("growing", widgets.Output())
        top = row(self._stop, self._bar, self._state)
        self.widget = widgets.VBox([top, self._outcome, self._chart, self._console])
        self._command.changed = self._show
        self._command.ended = lambda folder: self.ended(folder)
        self._show()

    def run(self, values: Mapping[str, Any], prefix: Sequence[str] = ()) -> None:
        self._command.start("run", values=values, prefix=prefix)
        self.began()

    def resume(self, folder: Path) -> None:
        self._command.start("resume", folder)
        self.began()

    def write_report(self, folder: Path) -> None:
        self._command.start("report", folder)
        self.began()

    def _show(self) -> None:
        progress = self._command.progress
        self._stop.disabled = not progress.can_stop
        self._bar.max, self._bar.value = progress.trials_expected, progress.trials_done
        self._bar.bar_style = _BAR_STYLES[progress.run.verdict] if progress.run else ""
        self._console.value = html_of("log", text=progress.console)
        self._outcome.value = _outcome_html(progress)
        chart = {"output_type": "display_data", "data": progress.chart, "metadata": {}}
        self._chart.outputs = (chart,) if progress.chart else ()
        self._state.value = progress.state


def _outcome_html(progress: Progress) -> str:
    if not progress.run:
        return error_html(progress.error)
    ending = error_html(progress.error) or report_link(progress.run.folder.report)
    return html_of("banner", run=progress.run) + ending
