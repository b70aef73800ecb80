"""A run in progress. It is `gpukit run` in a child process, which a thread watches."""

import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import ipywidgets as widgets

from gpukit.errors import Refused
from gpukit.explore.controls import button, error_html, row, with_class
from gpukit.explore.live_chart import chart_so_far
from gpukit.launch.launcher import user_environment
from gpukit.params.document import dump
from gpukit.processes import child_process
from gpukit.report.show import bundle_of, html_of
from gpukit.runs import Run
from gpukit.store import RunFolder, dated_folder
from gpukit.studies import study_named
from gpukit.text import count, tail

_POLL_S = 0.3
_CONSOLE_LINES = 8


class ProgressPanel:
    def __init__(
        self, root: Path, began: Callable[[], None], ended: Callable[[Path], None]
    ) -> None:
        self._root, self.began, self.ended = root, began, ended
        self._busy, self._stopping = threading.Lock(), threading.Event()
        self._bar = with_class("bar", widgets.IntProgress())
        self._state = with_class("state", widgets.Label())
        self._stop = button("Stop", self._stopping.set, widgets.HTML(), button_style="danger")
        self._outcome, self._console = with_class("outcome", widgets.HTML()), widgets.HTML()
        self._chart, self._drawn = with_class("growing", widgets.Output()), -1
        top = row(self._stop, self._bar, self._state)
        self.widget = widgets.VBox([top, self._outcome, self._chart, self._console])
        self._stop.disabled, self._state.value = True, "Nothing is running."

    def run(self, values: Mapping[str, Any], prefix: Sequence[str] = ()) -> None:
        self._begin(prefix, values, None)

    def resume(self, folder: Path) -> None:
        self._begin((), None, folder)

    def _begin(self, *what: Any) -> None:
        if not self._busy.acquire(blocking=False):
            raise Refused("One run at a time, or they would disturb each other: stop it first.")
        self._stopping.clear()
        self._bar.value, self._bar.bar_style, self._state.value = 0, "", "Starting …"
        self._outcome.value = self._console.value = ""
        self._chart.outputs, self._drawn, self._stop.disabled = (), -1, False
        self.began()
        threading.Thread(target=self._work, args=what, daemon=True).start()

    def _work(
        self, prefix: Sequence[str], values: Mapping[str, Any] | None, folder: Path | None
    ) -> None:
        try:
            with tempfile.TemporaryDirectory(prefix="gpukit-") as private:
                folder = folder or dated_folder(self._root / "outputs", (values or {})["name"])
                arguments = ["resume", str(folder)]
                if values:
                    (file := Path(private, "form.yml")).write_text(dump(values), encoding="utf-8")
                    arguments = ["run", str(file), "--out", str(folder)]
                command = [*prefix, sys.executable, "-m", "gpukit", *arguments]
                status = self._watch(command, folder, console := Path(private, "console"))
                self._conclude(status, folder, "\n".join(tail(console)))
        except Exception as error:  # a thread's traceback would be seen by no one
            self._state.value, self._outcome.value = "It did not run.", error_html(str(error))
        finally:
            self._stop.disabled = True
            self._busy.release()

    def _watch(self, command: Sequence[str], folder: Path, console: Path) -> int:
        options = {"cwd": self._root, "env": user_environment(), "stdin": subprocess.DEVNULL}
        with (
            console.open("wb") as output,
            child_process(
                command, orphaned=signal.SIGTERM, stdout=output, stderr=output, **options
            ) as child,
        ):
            while child.poll() is None:
                if self._stopping.is_set() and not self._stop.disabled:
                    self._stop.disabled, self._state.value = True, "Stopping …"
                    child.terminate()
                began = time.monotonic()
                self._console.value = html_of(
                    "log", text="\n".join(tail(console)[-_CONSOLE_LINES:])
                )
                with suppress(Exception):  # there is no run.json yet; nor may a chart end the run
                    self._draw(folder)
                # Watching is to take little CPU time from what is being measured.
                pause_s = max(_POLL_S, 10 * (time.monotonic() - began))
                if self._stopping.wait(pause_s):
                    time.sleep(_POLL_S)
            return child.returncode

    def _draw(self, folder: Path) -> None:
        if (size := RunFolder(folder).trials.stat().st_size) == self._drawn:
            return
        run, self._drawn = Run.load(folder), size
        done, expected = len(run.trials), study_named(run.info.notebook).size
        self._bar.max = most = max(done + 1, expected(run.params, run.machine) if expected else 0)
        self._bar.value = done
        if not self._stopping.is_set():
            of_most = f", of about {most}" if expected else ""
            self._state.value = f"{count(done, 'trial')} done{of_most}"
        if drawing := chart_so_far(run):
            shown = {"output_type": "display_data", "data": bundle_of(drawing), "metadata": {}}
            self._chart.outputs = (shown,)

    def _conclude(self, status: int, folder: Path, console: str) -> None:
        self._console.value = ""
        if status == 2 or not RunFolder(folder).info.exists():
            with suppress(OSError):
                folder.rmdir()
            self._state.value, self._outcome.value = "Nothing ran.", error_html(console)
            return
        self._draw(folder)
        run = Run.load(folder)
        if run.complete:
            self._bar.value = self._bar.max
        self._bar.bar_style = {"pass": "success", "warn": "warning", "fail": "danger"}[run.verdict]
        complaints = "\n".join(line for line in console.splitlines() if line.startswith("gpukit: "))
        where = html_of("note", text=f"Its report is {run.folder.report}, and is under Past runs.")
        self._outcome.value = html_of("banner", run=run) + (
            where
            if run.folder.report.exists() and status >= 0
            else error_html(complaints or console)
        )
        self.ended(folder)
        self._state.value = "Finished." if run.complete else "Stopped."
