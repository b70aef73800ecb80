"""The keys of `details` in the trials of a smoke suite."""

from gpukit.records import Details, Record


class Unmet(Record):
    """An expectation that a case did not meet, with the lines of its log that show it."""

    where: str
    wanted: str
    found: str
    lines: str = ""

    def __str__(self) -> str:
        return f"in {self.where}, wanted {self.wanted}, and found {self.found}"


class CaseDetails(Details):
    unmet: list[Unmet] = []
    losses: dict[str, list[tuple[int, float]]] = {}
    """The curves that expectations read, thinned, by their source. Each value has its number."""
    not_finite: dict[str, int] | None = None
    """For each source whose loss turned NaN or infinite, the number of that value."""
    baseline_s: float | None = None
    """What the case took in the baseline, if that is what set its time limit."""
