"""The panel that sets a second run beside the open one, and has the two judged."""

from pathlib import Path

import ipywidgets as widgets

from gpukit.errors import Refused
from gpukit.explore import side_by_side
from gpukit.explore.controls import (
    button,
    error_html,
    on_change,
    row,
    set_options,
    set_visible,
    with_class,
)
from gpukit.explore.progress import ProgressPanel
from gpukit.report.show import html_of
from gpukit.runs import Run
from gpukit.shipped import NOTEBOOKS


class ComparePanel:
    def __init__(self, live: ProgressPanel) -> None:
        self._live = live
        self._opened: Run | None = None
        self._pair: list[Run] = []
        """The baseline, and then the run that is compared with it."""
        self._other = with_class("other", widgets.Dropdown(description="With"))
        self._says, self._tables = widgets.HTML(), with_class("pair", widgets.HTML())
        self._swap = button("Swap the baseline", self._swap_pair, self._says)
        self._judge = button("Judge with intervals", self._judge_pair, self._says)
        top = row(self._other, self._swap, self._judge)
        self.widget = widgets.VBox([top, self._says, self._tables])
        on_change(self._other, self._choose)

    def open(self, run: Run, others: list[tuple[str, Path]]) -> None:
        """Offer other runs, each with its label, to compare with this one."""
        self._opened = run
        set_options(self._other, [("choose a second run", ""), *others])

    def _choose(self) -> None:
        self._pair, self._says.value = [], ""
        if self._opened and self._other.value:
            try:
                runs = [self._opened, Run.load(self._other.value)]
                self._pair = sorted(runs, key=lambda run: run.info.started)
            except Refused as refusal:
                self._says.value = error_html(str(refusal))
        self._show()

    def _swap_pair(self) -> None:
        self._pair.reverse()
        self._show()

    def _show(self) -> None:
        self._tables.value = ""
        set_visible(self._swap, bool(self._pair))
        set_visible(self._judge, False)
        if not self._pair:
            return
        baseline, other = self._pair
        ages = (
            ["older", "newer"]
            if baseline.info.started <= other.info.started
            else ["newer", "older"]
        )
        roles = html_of("baseline", baseline=baseline, other=other, ages=ages)
        try:
            self._tables.value = roles + side_by_side.side_by_side(baseline, other)
            set_visible(self._judge, side_by_side.can_be_judged(baseline, other))
        except Refused as refusal:
            self._tables.value = error_html(str(refusal))

    def _judge_pair(self) -> None:
        baseline, other = self._pair
        values = side_by_side.comparison_of(baseline.path, other.path)
        # Not the user's copy of the notebook: a margin that was saved there would apply unseen.
        self._live.run(values | {"notebook": str(NOTEBOOKS / "compare.ipynb")})
