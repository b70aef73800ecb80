"""The errors that are the user's to mend. They are shown without a traceback."""


class Refused(Exception):
    """The input cannot be used. The message names the cause."""

    def _render_traceback_(self) -> list[str]:
        """IPython's hook for what to show in place of a traceback."""
        return [f"gpukit refused: {self}"]


class ParseError(Refused):
    """The text is a tool's error message, or not in the format asked for."""
