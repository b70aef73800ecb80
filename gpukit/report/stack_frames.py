"""The stacks of a comparison or a smoke suite, side by side."""

from collections.abc import Mapping

import pandas as pd

from gpukit.sweep.stacks import Stack


def differences(
    stacks: Mapping[str, Stack], facts: Mapping[str, Mapping[str, str]]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return which settings and facts differ between the stacks, and which are the same."""
    columns = {}
    for name, stack in stacks.items():
        settings = {"prefix": " ".join(stack.prefix), "command": " ".join(stack.command or [])}
        rows = settings | stack.env | {"interpreter": stack.python, "set-up": stack.setup}
        for title, service in stack.services.items():
            rows[f"own service {title}"] = " ".join(service.command)
        rows |= facts.get(name, {})
        columns[name] = {key: value for key, value in rows.items() if value}
    frame = pd.DataFrame(columns, dtype=object).fillna("–").rename_axis("")
    differs = frame.nunique(axis="columns") > 1
    same = frame[~differs].iloc[:, :1].set_axis(["every stack"], axis="columns")
    return frame[differs].reset_index(), same.reset_index()
