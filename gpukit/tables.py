"""Showing the library's objects as tables in a notebook."""

from collections.abc import Sequence
from typing import Any, Protocol, TypeVar


class HasRow(Protocol):
    def as_row(self) -> dict[str, Any]: ...


T = TypeVar("T", bound=HasRow)


def html_table(rows: Sequence[dict[str, Any]]) -> str:
    """Write rows as an HTML table, without the columns that are empty."""
    import pandas as pd

    frame = pd.DataFrame(rows, dtype=object).dropna(axis="columns", how="all")
    return frame.fillna("").to_html(index=False, classes="tex2jax_ignore mathjax_ignore")


class TableList(list[T]):
    """A list that shows as a table."""

    def _repr_html_(self) -> str | None:
        return html_table([item.as_row() for item in self]) if self else None


class TableTuple(tuple[T, ...]):
    """A tuple that shows as a table."""

    def _repr_html_(self) -> str | None:
        return TableList(self)._repr_html_()
