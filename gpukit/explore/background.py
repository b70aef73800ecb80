"""The explorer's `gpukit` command: a child process that a thread watches. It has no widgets."""

import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gpukit.errors import Refused
from gpukit.explore.live_chart import chart_so_far
from gpukit.launch.launcher import user_environment
from gpukit.params.document import dump
from gpukit.processes import child_process
from gpukit.report.show import bundle_of
from gpukit.runs import Run
from gpukit.store import RunFolder, dated_folder
from gpukit.studies import study_named
from gpukit.text import count, tail

_POLL_S = 0.3
_CONSOLE_LINES = 8
_WRITING = "Writing the report …"


@dataclass(frozen=True)
class Progress:
    """All that there is to show of the command at one moment."""

    state: str = "Nothing is running."
    can_stop: bool = False
    trials_done: int = 0
    trials_expected: int = 1
    chart: dict[str, Any] | None = None
    console: str = ""
    error: str = ""
    run: Run | None = None
    """Once the command has ended."""


class BackgroundCommand:
    """Runs one command at a time. It outlives the panel that shows it, as over a reload."""

    def __init__(self, root: Path) -> None:
        self.progress = Progress()
        self.changed: Callable[[], None] = lambda: None
        self.ended: Callable[[Path], None] = lambda _: None
        self._root = root
        self._busy, self._stopping = threading.Lock(), threading.Event()
        self._records_seen: tuple[int, int] | None = None

    def start(
        self,
        verb: str,
        folder: Path | None = None,
        values: Mapping[str, Any] | None = None,
        prefix: Sequence[str] = (),
    ) -> None:
        """Start `gpukit run` with some values, or `gpukit resume` or `report` on a folder."""
        if not self._busy.acquire(blocking=False):
            raise Refused("One run at a time, or they would disturb each other: stop it first.")
        self._stopping.clear()
        self.progress, self._records_seen = Progress(), None
        self._update(state="Starting …", can_stop=True)
        arguments = (verb, folder, values or {}, prefix)
        threading.Thread(target=self._work, args=arguments, daemon=True).start()

    @property
    def is_running(self) -> bool:
        return self._busy.locked()

    def stop(self) -> None:
        self._stopping.set()

    def _update(self, **changes: Any) -> None:
        self.progress = replace(self.progress, **changes)
        self.changed()

    def _work(
        self, verb: str, folder: Path | None, values: Mapping[str, Any], prefix: Sequence[str]
    ) -> None:
        try:
            with tempfile.TemporaryDirectory(prefix="gpukit-") as private:
                folder = folder or dated_folder(self._root / "outputs", values["name"])
                arguments = [verb, str(folder)]
                if values:
                    file = Path(private, "form.yml")
                    file.write_text(dump(values), encoding="utf-8")
                    arguments = [verb, str(file), "--out", str(folder)]
                console = Path(private, "console")
                command = [*prefix, sys.executable, "-m", "gpukit", *arguments]
                ending = self._ending(self._watch(command, folder, console), folder, tail(console))
        except Exception as error:  # a thread's traceback would be seen by no one
            ending = {"state": "It did not run.", "error": str(error)}
        try:
            self._update(can_stop=False, console="", **ending)
        finally:
            self._busy.release()

    def _watch(self, command: Sequence[str], folder: Path, console: Path) -> int:
        """Run the command, keep the progress up to date, and return its exit status."""
        options = {"cwd": self._root, "env": user_environment(), "stdin": subprocess.DEVNULL}
        with (
            console.open("wb") as output,
            child_process(
                command, orphaned=signal.SIGTERM, stdout=output, stderr=output, **options
            ) as child,
        ):
            while child.poll() is None:
                if self._stopping.is_set() and self.progress.can_stop:
                    child.terminate()
                    self._update(
                        state="Stopping the jobs, then writing the report …", can_stop=False
                    )
                began = time.monotonic()
                self._update(console="\n".join(tail(console)[-_CONSOLE_LINES:]))
                with suppress(Exception):  # there is no run.json yet; nor may a chart end the run
                    self._read_records(RunFolder(folder))
                # Watching is to take little CPU time from what is being measured.
                pause_s = max(_POLL_S, 10 * (time.monotonic() - began))
                if self._stopping.wait(pause_s) and not self.progress.can_stop:
                    time.sleep(_POLL_S)
            return child.returncode

    def _read_records(self, folder: RunFolder) -> None:
        """Count and draw the trials, if the records have changed."""
        seen = folder.trials.stat().st_size, folder.info.stat().st_mtime_ns
        if seen == self._records_seen:
            return
        run, self._records_seen = Run.load(folder.path), seen
        done, size = len(run.trials), study_named(run.info.notebook).size
        if run.complete:
            state, expected = _WRITING, done
        else:
            expected = max(done + 1, size(run.params, run.machine) if size else 0)
            state = f"{count(done, 'trial')} done" + (f", of about {expected}" if size else "")
        self._update(trials_done=done, trials_expected=expected)
        if self.progress.can_stop:
            self._update(state=state)
        if drawing := chart_so_far(run):
            self._update(chart=bundle_of(drawing))

    def _ending(self, status: int, folder: Path, console: list[str]) -> dict[str, Any]:
        """Return how the progress changes, now that the command has ended."""
        if status == 2 or not RunFolder(folder).info.exists():
            with suppress(OSError):
                folder.rmdir()
            return {"state": "Nothing ran.", "error": "\n".join(console)}
        with suppress(Exception):
            self._read_records(RunFolder(folder))
        run, error = Run.load(folder), ""
        if status < 0 or not run.folder.report.exists():
            complaints = [line for line in console if line.startswith("gpukit: ")]
            error = "\n".join(complaints or console) or "gpukit was killed."
        self.ended(folder)
        return {"state": "Finished." if run.complete else "Stopped.", "run": run, "error": error}
