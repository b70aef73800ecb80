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
