"""The errors that the user can fix. They are shown without a traceback."""

from pathlib import Path


class Refused(Exception):
    """The input cannot be used. The message names the cause."""

    def _render_traceback_(self) -> list[str]:
        """Return what IPython shows in place of a traceback."""
        return [f"gpukit refused: {self}"]


class ParseError(Refused):
    """The text is a tool's error message, or not in the format asked for."""


class RunStopped(Refused):
    """An error after the run began. Its folder stays, and can be resumed."""

    def __init__(self, message: str, path: Path) -> None:
        super().__init__(message)
        self.path = path
