"""A quick, seeded part of bench/test_calibration.py."""

import pytest
from scipy import stats

from tests.calibration import CASES, EFFECTS, nominal, rate

RUNS = 400
FAILED_BY_THE_PAPERS = [
    ("`compare`", "20 against 200, SDs of 3 to 1"),
    ("`compare`", "20 against 200, rounded, 32% against 1% not 0"),
    ("`compare --unit`", "12 units against 200 single rows, 74% zeros"),
    ("`compare`, more groups", "10, 100 and 100, SDs of 3, 1 and 1"),
    ("`compare --pair-by`", "40 units of 30 rows, each with a single row, 74% zeros"),
    ("`compare --pair-by`", "6 groups of 20, in two kinds"),
    ("`similar --versus`", "20 against 200, SDs of 3 to 1"),
    ("`similar --versus`", "12 units of 1 to 50 rows against 200 single rows"),
    ("`ensemble choose --alpha 0.05`", "20 against 200, SDs of 3 to 1"),
    ("`null`, for the set", "100 inputs, skewed"),
    ("`null`, for the set", "100 inputs, 74% zeros"),
    ("`labels`, any of 100", "`--versus`, 20 against 280"),
    ("`success` (2.5%)", "30 generations of 40, which vary by 0.25 SD"),
    ("`success --reference` (1%)", "20 against 200, SDs of 3 to 1"),
]
OTHERS = [
    ("`compare --margin`", "60 against 600, log-normal, a margin of 1, A lower"),
    ("`compare --margin`", "20 units against 200 single rows, skewed"),
    ("`compare --margin`", "20 pairs"),
    ("`compare`", "2 against 200, 95% zeros"),
    ("`compare --unit`", "12 units against 12, of 1 to 50 rows"),
    ("`compare --pair-by`", "12 units of 10 pairs"),
    ("`null`, for the set", "12 units of 5 inputs, skewed"),
]


@pytest.mark.parametrize("test, data", FAILED_BY_THE_PAPERS + OTHERS)
def test_no_effect_is_seldom_found(test, data):
    most = stats.binom.ppf(0.995, RUNS, nominal(test)) / RUNS  # of a test that holds its rate exactly
    assert rate(CASES[test][data], RUNS) <= most


@pytest.mark.parametrize("test", EFFECTS)
def test_half_an_sd_is_found(test):
    assert rate(EFFECTS[test], 500) >= stats.binom.ppf(0.005, 500, 0.77) / 500
