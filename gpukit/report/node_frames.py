"""The node check's records as DataFrames to draw."""

from typing import Any

import pandas as pd

from gpukit.runs import Run
from gpukit.studies.node_check.evidence import Evidence
from gpukit.studies.node_check.grades import grade_all
from gpukit.studies.node_check.speed import title
from gpukit.text import format_number


def references(run: Run) -> pd.DataFrame:
    """Return what each figure of each device is compared with, and the status that it got."""
    rows = []
    for grade in grade_all(Evidence(run.params, run.info, run.trials)):
        row: dict[str, Any] = {"device": grade.device, "metric": grade.metric}
        row |= {"test": title(grade.metric), "status": grade.status}
        if grade.thresholds:
            threshold = grade.thresholds[0]
            source = threshold.source or "The median of the other GPUs"
            row |= {
                "reference": threshold.value,
                "source": source,
                "warn_below": threshold.warn_below,
            }
        rows.append(row)
    columns = ["device", "metric", "test", "status", "reference", "source", "warn_below"]
    return pd.DataFrame(rows, columns=columns).astype({"reference": float, "warn_below": float})


def speeds(run: Run) -> pd.DataFrame:
    """Return `references` with the figures themselves, and their shares of the references."""
    grades = grade_all(Evidence(run.params, run.info, run.trials))
    frame = references(run).assign(
        value=[grade.best.value for grade in grades],
        unit=[grade.best.unit for grade in grades],
        label=[f"{format_number(grade.best.value)} {grade.best.unit}" for grade in grades],
        share=lambda rows: rows.value / rows.reference,
    )
    frame["first reading"] = [g.readings[0].value if g.readings[1:] else None for g in grades]
    columns = ["device", "test", "value", "unit", "label", "first reading", "status"]
    return frame[[*columns, "reference", "source", "share", "warn_below"]]


def sensors(run: Run) -> pd.DataFrame:
    """Return each GPU's sensors through its check."""
    columns = ["time_s", "power_w", "clock_mhz", "temperature_c"]
    rows = [
        sample.model_dump(include=set(columns)) | {"device": trial.axes["device"]}
        for trial in run.trials
        for sample in trial.samples
    ]
    return pd.DataFrame(rows, columns=["device", *columns])


def framework_versions(run: Run) -> list[dict[str, str]]:
    """Return the versions that PyTorch reported on each device."""
    checks = Evidence(run.params, run.info, run.trials).checks.values()
    return [details.framework.versions for details in checks if details.framework]
