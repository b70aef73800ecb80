import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats as scipy_stats

from gpukit import stats

samples = st.lists(st.integers(0, 10_000), min_size=3, max_size=30, unique=True)


@given(samples)
def test_the_mean_interval_is_students(values):
    expected = scipy_stats.ttest_1samp(values, 0).confidence_interval(0.95)
    assert stats.mean_interval(values)[1:] == pytest.approx(tuple(expected))


@given(samples, samples)
def test_the_difference_interval_is_no_narrower_than_welchs(first, second):
    welch = scipy_stats.ttest_ind(second, first, equal_var=False).confidence_interval(0.95)
    _, low, high = stats.difference_interval(first, second, 0.05)
    assert (low + high) / 2 == pytest.approx((welch.low + welch.high) / 2, abs=1e-6)
    assert 1 - 1e-9 <= (high - low) / (welch.high - welch.low) < 1.4


@given(samples)
def test_the_slope_is_least_squares_even_at_epoch_times(counts):
    times = [1.8e9 + n for n in range(len(counts))]
    expected = scipy_stats.linregress(range(len(counts)), counts)
    assert stats.fit_slope(times, counts) == pytest.approx(
        (expected.slope, expected.stderr), abs=1e-4
    )


@given(st.integers(0, 20), st.integers(1, 20), st.integers(0, 20), st.integers(1, 20))
def test_counts_get_exact_tests_and_intervals(a, b, c, d):
    fisher = scipy_stats.fisher_exact([[a, b], [c, d]], alternative="greater").pvalue
    assert stats.fisher_p_value(a, a + b, c, c + d) == pytest.approx(fisher)
    assert stats.clopper_pearson(a, a + b) == pytest.approx(
        tuple(scipy_stats.binomtest(a, a + b).proportion_ci()), abs=1e-9
    )


def test_a_mean_takes_numpys_numbers_and_nan():
    assert stats.mean_interval(np.array([1, 2, 3])) == stats.mean_interval([1.0, 2.0, 3.0])
    assert all(map(math.isnan, stats.mean_interval([1.0, math.nan])))
