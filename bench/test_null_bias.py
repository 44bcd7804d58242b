"""The bias of surrogates with random phases, on noise. No seed here was used to choose the methods."""

import itertools

import numpy as np
import pytest
from scipy import stats

import pixmetrics as pm
from bench.conftest import TABLES
from pixmetrics.statistics.matched import standing_tails, standings
from pixmetrics.surrogates.kinds import KINDS
from tests.fields import COLOURS, fields

COUNT, SURROGATES = 100, 5
EXPONENTS, BORDERS = (1, 1.5, 2), ("periodic", "cropped")
SETS = {
    "phase": list(itertools.product(EXPONENTS, BORDERS, COLOURS, ("low", "middle", "high"))),
    "phase-histogram": list(itertools.product(EXPONENTS, BORDERS, COLOURS, ("skewed", "two-toned"))),
}


def measure(kind, field, seed):
    """By column: the inputs' scores, their surrogates', and the adjusted p."""
    result = pm.null(fields(COUNT, *field, seed=seed), kind, SURROGATES + 1, seed=seed, workers=1)
    return {
        column: (result.observed[column].to_numpy(), result.surrogates[column].to_numpy().reshape(COUNT, -1), p)
        for column, p in zip(*result.overall.select(["metric", "p_adjusted"]).to_pydict().values(), strict=True)
    }


def shown(biases, values):
    """The largest, as a share of the value. Below 0.25, where 0.005 is the wider limit, it is in the column's units."""
    worst = np.argmax(abs(biases) / np.maximum(values, 0.25))
    bias, value = biases[worst], values[worst]
    return f"{bias / value:+.1%}" if value >= 0.25 else f"{bias:+.4f}"


@pytest.mark.slow
@pytest.mark.parametrize("kind", SETS)
def test_bias(kind):
    sets = [measure(kind, field, seed) for seed, field in enumerate(SETS[kind], 3000)]
    groups = [np.array([v == value for v in each]) for each in zip(*SETS[kind], strict=True) for value in set(each)]
    lines = TABLES[f"bias of {kind}, on {len(sets)} sets of {COUNT} fields"] = [
        f"{'':22}{'all':>9}{'group':>9}{'set':>9}{'chance':>9}{'found':>7}"
    ]
    outside = int(stats.binom.ppf(0.05 / len(sets) / len(sets[0]), COUNT, 0.5)) - 1
    faults = []
    for column in sets[0]:
        observed, null, p = (np.array(each) for each in zip(*(found[column] for found in sets), strict=True))
        medians, values = np.median(null[..., 1:], axis=2), np.median(abs(observed), axis=1)
        errors, chance = medians - observed, medians - null[..., 0]  # a surrogate in the input's place has no bias
        cells = (
            shown(np.median(errors)[None], np.median(values)[None]),
            shown(*np.array([(np.median(errors[group]), np.median(values[group])) for group in groups]).T),
            shown(np.median(errors, axis=1), values),
            shown(np.median(chance, axis=1), values),
        )
        lines.append(f"{column:22}{''.join(f'{cell:>9}' for cell in cells)}{(p <= 0.05).sum():7}")
        margins = KINDS[kind].margins.get(column, KINDS[kind].margin).of(observed)
        # In no set may the median's interval lie wholly outside the margin.
        is_beyond = (np.sort(errors - margins)[:, outside] > 0) | (np.sort(errors + margins)[:, -1 - outside] < 0)
        faults += [(column, field) for field in itertools.compress(SETS[kind], is_beyond)]
        # Nor may a whole group, which is far larger, be told from its surrogates.
        for group, (sign, side) in itertools.product(groups, [(1, 0), (-1, 1)]):
            excess = (null - (observed - sign * margins)[..., None])[group].reshape(-1, SURROGATES + 1)
            if standing_tails(*standings(excess))[side] < 0.025 / len(groups) / len(sets[0]):
                faults.append((column, group))
    assert not faults
    assert np.mean([min(p for *_, p in found.values()) <= 0.05 for found in sets]) <= 0.05


@pytest.mark.slow
@pytest.mark.parametrize("kind", SETS)
def test_photographs(kind, files):
    rows = pm.null(files[:128], kind, SURROGATES, workers=1).overall.to_pylist()
    form = "{metric:22}{median_a:10.4f}{median_b:10.4f}{simple_difference:+8.2f}{p_adjusted:10.1e}"
    TABLES[f"photographs, their {kind} surrogates, simple difference and p"] = [form.format(**row) for row in rows]
    assert all(r["p_adjusted"] < 1e-5 and r["simple_difference"] > 0 for r in rows if r["metric"] == "line_likeness")
