"""How often each default test reports a finding in data with no effect. It prints the table of docs/evidence.md."""

import logging

import numpy as np
import pytest

from bench.conftest import TABLES
from pixmetrics.embeddings.rank_sum import greater_p
from tests.calibration import CASES, EFFECTS, nominal, rate

pytestmark = pytest.mark.slow

RUNS = 2000
TITLE = f"findings in {RUNS:,} runs"


@pytest.fixture(autouse=True)
def quiet(caplog):
    caplog.set_level(logging.ERROR, "pixmetrics")


def measure(test, data, case):
    ours, papers = (rate(case, RUNS, classic=classic) for classic in (False, True))
    lines = TABLES.setdefault(TITLE, ["| Test | Data | Default | The paper's |", "|---|---|--:|--:|"])
    is_first = not any(line.startswith(f"| {test} |") for line in lines) or case in EFFECTS.values()
    lines.append(f"| {test if is_first else ''} | {data} | {ours:.1%} | {'' if papers is None else f'{papers:.1%}'} |")
    return ours


@pytest.mark.parametrize("test, data", [(test, data) for test, cases in CASES.items() for data in cases])
def test_no_effect(test, data):
    assert measure(test, data, CASES[test][data]) <= {0.05: 0.07, 0.025: 0.04, 0.01: 0.02}[nominal(test)]


@pytest.mark.parametrize("test", EFFECTS)
def test_half_an_sd(test):
    assert measure(test, "a real effect of half an SD, 64 against 64", EFFECTS[test]) >= 0.75


@pytest.mark.parametrize("sizes, sd", [((20, 200), 3), ((64, 64), 1)])
def test_ensembles_in_the_far_tail(sizes, sd):
    random, units, alpha = np.random.default_rng(0), 200_000, 1e-4
    a, b = (random.standard_normal((size, units), np.float32) for size in sizes)
    ours, papers = ((greater_p(sd * a, b, classic=classic) < alpha).mean() / alpha for classic in (False, True))
    TABLES.setdefault(f"of {units:,} units with no preference, those chosen in each 10,000", []).append(
        f"{sizes[0]} against {sizes[1]}, SDs of {sd} to 1: {ours:.1f}, and by the rank-sum test alone {papers:.1f}"
    )
    assert ours <= papers
