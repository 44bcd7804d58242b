"""How often each default test reports a finding in data with no effect. It prints the table of docs/statistics.md."""

import logging

import pytest

from bench.conftest import TABLES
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
