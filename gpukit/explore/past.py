"""The panel that lists, filters and opens finished runs."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import ipywidgets as widgets

from gpukit.errors import Refused
from gpukit.explore.compare_panel import ComparePanel
from gpukit.explore.controls import (
    button,
    error_html,
    on_change,
    report_link,
    row,
    set_options,
    set_visible,
    with_class,
)
from gpukit.explore.progress import ProgressPanel
from gpukit.masking import Secrets
from gpukit.notebook.execute import notebook_error
from gpukit.records import Trial
from gpukit.report.exports import MARKS
from gpukit.report.show import html_of
from gpukit.runs import Run
from gpukit.store import RunFolder, run_folders
from gpukit.studies import NAMES
from gpukit.text import count, expand_user, join_given, tail

_MAX_LISTED = 1000


@dataclass(frozen=True)
class _Listed:
    path: Path
    started: str
    notebook: str
    verdict: str
    words: str

    @property
    def label(self) -> str:
        return f"{self.started}  {MARKS.get(self.verdict, '?')} {self.verdict}  {self.words}"


class PastRunsPanel:
    def __init__(self, root: Path, live: ProgressPanel) -> None:
        self._root, self._live = root, live
        self._listed: list[_Listed] = []
        self._opened: Path | None = None
        self._says = with_class("says", widgets.HTML())
        self._folder = widgets.Text("outputs", description="Folder", continuous_update=False)
        self._words = with_class("filter", widgets.Text(placeholder="name, host, GPU or date"))
        self._notebook = widgets.Dropdown(
            options=[("any notebook", ""), *zip(NAMES, NAMES, strict=True)]
        )
        verdicts = [(word, word) for word in ("pass", "warn", "fail", "incomplete", "unreadable")]
        self._verdict = widgets.Dropdown(options=[("any verdict", ""), *verdicts])
        self._runs, self._count = with_class("runs", widgets.Select(rows=8)), widgets.Label()
        self._banner, self._report = with_class("chosen", widgets.HTML()), widgets.HTML()
        self._trial, self._log = (
            with_class("trial", widgets.Select(rows=6)),
            with_class("log", widgets.HTML()),
        )
        self._comparing = ComparePanel(live)
        self._resume = button("Resume", self._resume_run, self._says, button_style="primary")
        self._write = button("Write the report", self._write_report, self._says)
        self._views = widgets.Tab(
            [self._report, widgets.VBox([self._trial, self._log]), self._comparing.widget],
            titles=["Report", "Logs", "Compare"],
        )
        self.widget = widgets.VBox(
            [
                row(self._folder, button("Refresh", self.refresh, None), self._count),
                with_class("filters", row(self._words, self._notebook, self._verdict)),
                *(self._runs, self._says, self._banner),
                *(row(self._resume, self._write), self._views),
            ]
        )
        on_change(self._folder, self.refresh)
        for control in (self._words, self._notebook, self._verdict):
            on_change(control, self._filter)
        on_change(self._runs, self._open_if_new)
        on_change(self._trial, self._open_log)
        self.refresh()

    def refresh(self, chosen: Path | None = None) -> None:
        """List the runs again. With `chosen`, open that one, whatever the filters were."""
        if chosen:
            self._clear_filters(chosen)
        top = self._root / expand_user(self._folder.value)
        self._says.value = "" if top.is_dir() else html_of("note", text=f"There is no {top}.")
        found = map(_read, run_folders(top))
        self._listed = sorted(found, key=lambda each: each.started, reverse=True)
        self._opened = None  # it may have changed
        self._filter(chosen)

    def _clear_filters(self, chosen: Path) -> None:
        self._words.value = self._notebook.value = self._verdict.value = ""
        self._views.selected_index = 0
        if not chosen.is_relative_to(self._root / expand_user(self._folder.value)):
            self._folder.value = "outputs"

    def _filter(self, chosen: Path | None = None) -> None:
        shown = [
            each
            for each in self._listed
            if self._notebook.value in ("", each.notebook)
            and self._verdict.value in ("", each.verdict)
            and all(word in each.label.lower() for word in self._words.value.lower().split())
        ]
        self._count.value = f"{len(shown):,} of {count(len(self._listed), 'run')}"
        options = [(each.label, each.path) for each in shown[:_MAX_LISTED]]
        set_options(self._runs, options, chosen or self._runs.value)
        if not options:
            self._open()

    def _open_if_new(self) -> None:
        if self._runs.value not in (None, self._opened):
            self._open()

    def _open(self) -> None:
        path = self._opened = self._runs.value
        self._banner.value = ""
        for widget in (self._views, self._resume, self._write):
            set_visible(widget, False)
        if path:
            try:
                self._show(Run.load(path))
            except Refused as refusal:
                self._banner.value = error_html(str(refusal))

    def _show(self, run: Run) -> None:
        try:
            page = _read_report(run.folder.report)
            self._report.value = report_link(run.folder.report) + html_of("frame", page=page)
        except Refused as refusal:
            page, self._report.value = "", error_html(str(refusal))
        if not page or not run.complete:
            self._banner.value = html_of("banner", run=run)
        trials = sorted((t for t in run.trials if t.jobs), key=lambda trial: trial.status == "ok")
        set_options(self._trial, [(f"{t.status}  {t.id}", t) for t in trials[:_MAX_LISTED]])
        others = sorted(self._listed, key=lambda each: each.notebook != run.info.notebook)
        listed = [(each.label, each.path) for each in others if each.path != run.path]
        self._comparing.open(run, listed[:_MAX_LISTED])
        set_visible(self._views, True)
        set_visible(self._resume, not run.complete or bool(notebook_error(run)))
        set_visible(self._write, not page)

    def _open_log(self) -> None:
        trial = self._trial.value
        self._log.value = "".join(_logs(self._runs.value, trial)) if trial else ""

    def _resume_run(self) -> None:
        self._live.resume(self._runs.value)

    def _write_report(self) -> None:
        self._live.write_report(self._runs.value)


def _read_report(file: Path) -> str:
    """Return a report's page. Refuse one that is missing, or that is not whole."""
    if not file.exists():
        raise Refused("It has no report yet.")
    try:
        page = file.read_text("utf-8", errors="replace")
    except OSError as error:
        raise Refused(f"Cannot read {file}: {error.strerror}.") from None
    if not page.rstrip().endswith("</html>") or "\0" in page:
        raise Refused(f"{file} is damaged. It can be written again from the run's records.")
    return page


def _read(folder: RunFolder) -> _Listed:
    try:
        run = Run.load(folder.path, samples=False)
        info, verdict = run.info, run.stored_summary.verdict if run.complete else "incomplete"
        words = [info.name, run.describe_hosts(), run.describe_gpus(), folder.path.name]
    except Refused:
        return _Listed(folder.path, "", "", "unreadable", folder.path.name)
    started = f"{info.started:%Y-%m-%d %H:%M:%S}"
    return _Listed(folder.path, started, info.notebook, verdict, join_given(*words, joint=" · "))


def _logs(folder: Path, trial: Trial) -> Iterator[str]:
    """Show the end of each log. A record from elsewhere cannot name a file outside its folder."""
    if trial.failure:
        yield error_html(trial.failure.message)
    for job in filter(None, [*trial.jobs, *trial.services, trial.before, trial.after]):
        for name in (job.stdout, job.stderr):
            log = (folder / name).resolve()
            is_there = log.is_relative_to(folder.resolve()) and log.is_file()
            text = Secrets().mask("\n".join(tail(log))) if is_there else ""
            state = "The end of" if text else "Nothing is in" if is_there else "There is no"
            yield html_of("note", text=f"{state} {name}") + html_of("log", text=text)
