import re
from math import inf, nan

import pandas as pd
import pytest

from gpukit.report.show import table_html


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        ([9.1012, 54.216, 0.0, nan], ["9.10", "54.22", "0.00", ""]),
        ([157.68, 1765.4], ["158", "1,765"]),
        ([0.012345, 3055.2], ["0.01235", "3,055"]),
        ([2e-7, 3e-7, inf], ["2e-07", "3e-07", "inf"]),
        ([1, 20000], ["1", "20000"]),
        (["7.10", None, 0.5], ["7.10", "", "0.5000"]),
    ],
)
def test_a_column_has_sensible_digits(column, cells):
    html = table_html(pd.DataFrame({"a": column}))
    assert re.findall(r"<td[^>]*>(.*?)</td>", html) == cells


def cells_of(frame):
    return re.findall(r"<t[hd]>(.*?)</t[hd]>", table_html(frame))


FRAME = pd.DataFrame({"threads": [1, 1, 8], "<b>": ["<i>", "x", "y"], "value": [1.0, 3.0, 5.0]})


def test_an_index_is_shown_unless_it_only_numbers_the_rows():
    means = FRAME.groupby("threads").value.mean()
    assert (
        cells_of(means)
        == cells_of(means.to_frame())
        == ["threads", "value", "1", "2.000", "8", "5.000"]
    )
    assert cells_of(FRAME[FRAME.value > 4])[3:] == ["8", "y", "5.000"]
    assert cells_of(FRAME.groupby(["threads", "<b>"])[["value"]].agg(["min"]))[:5] == [
        *("threads", "&lt;b&gt;", "value min", "1", "&lt;i&gt;")
    ]
    assert "count" in cells_of(FRAME.describe())


def test_a_long_table_says_only_how_much_is_left_out():
    html = table_html(pd.DataFrame({"a": range(503)}))
    assert "3 more rows" in html and "results.csv" not in html
