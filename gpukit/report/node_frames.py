"""The node check's records as DataFrames to draw."""

import pandas as pd

from gpukit.runs import Run
from gpukit.studies.node_check.evidence import Evidence
from gpukit.studies.node_check.grades import grade_all
from gpukit.studies.node_check.speed import title
from gpukit.text import format_number


def speeds(run: Run) -> pd.DataFrame:
    """Each figure of each device, with what it is held against and the marks, as shares."""
    rows = []
    for grade in grade_all(Evidence(run.params, run.info, run.trials)):
        best = grade.best
        row = {
            "device": grade.device,
            "test": title(grade.metric),
            "value": best.value,
            "unit": best.unit,
            "label": f"{format_number(best.value)} {best.unit}",
            "first reading": grade.readings[0].value if len(grade.readings) > 1 else None,
            "status": grade.status,
        }
        for threshold in grade.thresholds[:1]:
            row |= {
                "reference": threshold.value,
                "source": threshold.source or "The median of its siblings",
                "share": best.value / threshold.value,
                "warn_below": threshold.warn_below,
            }
        rows.append(row)
    columns = ["device", "test", "value", "unit", "label", "first reading", "status"]
    return pd.DataFrame(rows, columns=[*columns, "reference", "source", "share", "warn_below"])


def sensors(run: Run) -> pd.DataFrame:
    """Each GPU's sensors through its check."""
    columns = ["time_s", "power_w", "clock_mhz", "temperature_c"]
    rows = [
        sample.model_dump(include=set(columns)) | {"device": trial.axes["device"]}
        for trial in run.trials
        for sample in trial.samples
    ]
    return pd.DataFrame(rows, columns=["device", *columns])


def framework_versions(run: Run) -> list[dict[str, str]]:
    facts = Evidence(run.params, run.info, run.trials).facts("framework")
    return [fact["versions"] for fact in facts.values()]
