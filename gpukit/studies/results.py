"""The one table of results."""

from collections.abc import Sequence
from typing import Any

from gpukit.records import RESULT_COLUMNS, Trial


def results_table(trials: Sequence[Trial]) -> tuple[list[str], list[dict[str, Any]]]:
    """Return the columns, and a row for each measurement or trial without one, warm-ups apart."""
    rows: list[dict[str, Any]] = []
    for trial in trials:
        if trial.warmup:
            continue
        shared: dict[str, Any] = {"trial": trial.id, "status": trial.status, "repeat": trial.repeat}
        shared |= trial.model_dump(include={"stack", "case"}, exclude_none=True) | trial.axes
        for m in trial.measurements:
            rows.append(shared | m.labels | {"metric": m.metric, "value": m.value, "unit": m.unit})
        if not trial.measurements:
            rows.append(shared)
    extra = dict.fromkeys(name for row in rows for name in row if name not in RESULT_COLUMNS)
    return [*RESULT_COLUMNS, *extra], rows
