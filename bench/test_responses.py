"""Hundreds of sites at once: how fast, and how often the intervals hold the truth."""

import numpy as np
import pytest
from scipy import optimize, stats

import pixmetrics as pm
from bench.conftest import TABLES
from tests.responses import GRID, bumps, coverage, planted_fields, scores, trials

RELATE = "relate: 1,000 sites, 1,000 images, 20 columns, 999 permutations"
SELECTIVITY = "selectivity: 500 sites, 100 images, 4 to 8 repeats"
FIELDS = "receptive fields: 200 sites, 153 places, 6 repeats"


@pytest.mark.parametrize("repeats", ["3 repeats", "0 to 5 repeats"])
def test_relate(race, repeats):
    random = np.random.default_rng(0)
    columns, counts = (
        random.normal(size=(1000, 20)),
        3 if repeats == "3 repeats" else random.integers(0, 6, (1000, 1000)),
    )
    rates = np.exp(1 + 0.2 * columns[:, 0] * (np.arange(1000) < 500)[:, None])
    table = trials(random.poisson(rates[..., None], (1000, 1000, 5)) * 1.0, counts)
    found = race(RELATE, repeats, lambda: pm.relate(scores(columns), table, workers=2), rounds=1)
    is_found = found["p_adjusted"].to_numpy() <= 0.05
    assert is_found[:500].mean() > 0.99 and is_found[500:].sum() < 2


@pytest.mark.parametrize("contender", ["pixmetrics", "a loop of f_oneway"])
def test_selectivity(race, contender):
    """The loop is given each site's trials already in groups, while pixmetrics starts from the table."""
    random = np.random.default_rng(0)
    values, counts = random.normal(10, 3, (500, 100, 8)), random.integers(4, 9, (500, 100))
    table = trials(values, counts, id=[f"image-{k}.png" for k in range(100)])
    groups = [[own[:n] for own, n in zip(*site, strict=True)] for site in zip(values, counts, strict=True)]
    if contender == "pixmetrics":
        f = race(SELECTIVITY, contender, lambda: pm.selectivity(table))["f"]
        assert f[0].as_py() == pytest.approx(stats.f_oneway(*groups[0]).statistic)
    else:
        race(SELECTIVITY, contender, lambda: [stats.f_oneway(*own) for own in groups], rounds=3)


@pytest.mark.parametrize("contender", ["pixmetrics", "a loop of f_oneway and curve_fit"])
def test_fields(race, contender):
    random = np.random.default_rng(0)
    x = random.uniform(-5, 5, 200)
    values = random.normal(3 + 20 * bumps(x, 0, 2, 1.2, 30)[..., None], 3, (200, 153, 6))
    table = trials(values, x=GRID[0], y=GRID[1])

    def fit(site):
        means = site.mean(axis=1)
        start = [*GRID[:, means.argmax()], 2, 1, 0, np.ptp(means), np.median(means)]
        stats.f_oneway(*site)
        return optimize.curve_fit(lambda at, *own: own[6] + own[5] * bumps(*own[:5], at)[0], GRID, means, start)[0][0]

    work = (lambda: pm.receptive_field(table)["x"]) if contender == "pixmetrics" else lambda: list(map(fit, values))
    np.testing.assert_allclose(race(FIELDS, contender, work, rounds=3), x, atol=0.3)


def note_coverage(data, rates):
    lines = TABLES.setdefault("95% intervals, of 2,000 sites", ["| Data | Hold the truth |", "|---|---|"])
    lines.append(f"| {data} | {', '.join(f'`{name}` {rate:.1%}' for name, rate in rates.items())} |")
    assert min(rates.values()) > 0.93


@pytest.mark.parametrize(
    "data, longest, are_counts, height",
    [("round fields", 1, False, 20), ("long fields, counts", 2, True, 20), ("weak long fields, counts", 2, True, 5)],
)
def test_coverage_of_fields(data, longest, are_counts, height):
    found, truth = planted_fields(np.random.default_rng(1), 2000, longest, are_counts, height)
    note_coverage(data, {name: coverage(found, name, true) for name, true in truth.items()})


def test_coverage_of_selectivity():
    random, angles = np.random.default_rng(1), np.arange(0, 180, 30)
    repeats, preferred = random.integers(2, 9, (2000, 40)), random.uniform(0, 180, 2000)
    values = random.normal(size=(2000, 40, 1)) + random.normal(0, 2, (2000, 40, 8))
    found = pm.selectivity(trials(values, repeats, id=range(40), kind=np.arange(40) < 10), by="kind", permutations=1)
    rates = {"explained": coverage(found, "explained", 0.2), "difference": coverage(found, "difference", 0)}
    note_coverage("40 images, 2 to 8 repeats", rates)
    curves = 2 + 12 * np.exp(2 * np.cos(2 * np.radians(angles - preferred[:, None])) - 2)
    found = pm.selectivity(
        trials(random.poisson(curves[..., None], (2000, 6, 8)), repeats[:, :6], a=angles), orientation="a"
    )
    note_coverage("6 orientations, counts", {"preferred": coverage(found, "preferred", preferred)})
