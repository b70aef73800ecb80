"""A transfer test's records as DataFrames to draw."""

import pandas as pd

from gpukit.runs import Run
from gpukit.text import format_size


def points(run: Run) -> pd.DataFrame:
    """Every figure, with the name of the curve that it lies on."""
    rows = []
    for trial in run.trials:
        for m in trial.measurements:
            place = trial.axes | m.labels
            parts = [place["direction"], trial.case != "builtin" and trial.case, place.get("op")]
            several = len(run.params.concurrency) > 1 and m.metric != "latency"
            curve = ", ".join(
                map(str, filter(None, [*parts, several and f"×{place['concurrency']}"]))
            )
            size_bytes = int(place["size_bytes"])
            verified = (
                format_size(m.details["verified_bytes"]) if "verified_bytes" in m.details else None
            )
            rows.append(
                (m.metric, curve, size_bytes, format_size(size_bytes), m.value, m.unit, verified)
            )
    columns = ["metric", "curve", "size_bytes", "size", "value", "unit", "verified"]
    return pd.DataFrame(rows, columns=columns).sort_values(["metric", "size_bytes"], kind="stable")
