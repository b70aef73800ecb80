"""The one table of results."""

from collections.abc import Sequence
from typing import Any

from gpukit.records import RESULT_COLUMNS, Trial


def results_table(trials: Sequence[Trial]) -> tuple[list[str], list[dict[str, Any]]]:
    """The columns, and a row for each measurement or attempt without one. Warm-ups get none."""
    rows: list[dict[str, Any]] = []
    for trial in trials:
        if trial.warmup:
            continue
        shared = {"trial": trial.id, "status": trial.status, "repeat": trial.repeat}
        named = {"stack": trial.stack, "case": trial.case}
        place = shared | {key: name for key, name in named.items() if name is not None} | trial.axes
        rows += [
            place | m.labels | {"metric": m.metric, "value": m.value, "unit": m.unit}
            for m in trial.measurements
        ] or [place]
    extra = dict.fromkeys(name for row in rows for name in row if name not in RESULT_COLUMNS)
    return [*RESULT_COLUMNS, *extra], rows
