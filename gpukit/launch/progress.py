"""Lines that tell how a run is getting on. They go to a terminal or to a notebook's cell."""

import time
from collections.abc import Sequence

from gpukit.masking import Secrets
from gpukit.records import Trial
from gpukit.text import echo, format_number, join_truncated, shorten, strip_ansi

# Past this many lines, at most one trial a second gets one, so that a notebook stays small.
_FREE_LINES = 200


class Progress:
    def __init__(self, secrets: Secrets | None = None) -> None:
        self._secrets = secrets or Secrets()
        self.quiet = False
        self._began = self._last_line = time.monotonic()
        self._lines = 0
        self._announced: Sequence[str] = ()

    def waiting(self, titles: Sequence[str]) -> None:
        """Name what is taking a while, once."""
        if new := [title for title in titles if title not in self._announced]:
            self.say(f"{shorten(self._secrets.mask('; '.join(new)), 200)} …")
        self._announced = titles

    def ended(self, title: str, trial: Trial) -> None:
        if self._lines > _FREE_LINES and time.monotonic() - self._last_line < 1:
            return
        figures = [
            f"{m.metric} {format_number(m.value)} {m.unit}".strip() for m in trial.measurements
        ]
        outcome = join_truncated(figures, 3, ", ") or trial.status
        self.say(f"{title}: {trial.failure.message if trial.failure else outcome}")

    def say(self, text: str) -> None:
        if self.quiet:
            return
        self._lines += 1
        self._last_line = time.monotonic()
        minutes, seconds = divmod(int(self._last_line - self._began), 60)
        echo(f"[{minutes:3}:{seconds:02}] {strip_ansi(self._secrets.mask(text))}")
