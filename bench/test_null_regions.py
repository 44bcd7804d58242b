"""The bias of surrogates with random phases within masks, on noise. No seed here was used to choose the margins.

The spot is about the smallest region that can be tested, and the ring about the thinnest.
"""

import itertools

import numpy as np
import pytest

import pixmetrics as pm
from bench.conftest import TABLES
from tests.fields import fields, outline

COUNT, SURROGATES = 100, 3
SHAPES, EXPONENTS = ("disc", "starfish", "wedge", "spot", "ring"), (1, 1.5, 2)
TONES = {"phase": ("middle", "high", "low", "middle"), "phase-histogram": ("skewed", "two-toned")}


@pytest.mark.slow
@pytest.mark.parametrize("kind", TONES)
def test_bias(kind):
    biases, findings = {}, []
    for k, (shape, exponent) in enumerate(itertools.product(SHAPES, EXPONENTS)):
        field = exponent, "cropped", "grey" if k % 5 else "colour", TONES[kind][k % len(TONES[kind])]
        result = pm.null(fields(COUNT, *field, seed=5000 + k), kind, SURROGATES, mask=outline(shape), workers=1)
        for row in (row for row in result.overall.to_pylist() if row["p"] is not None):
            biases.setdefault(row["metric"], []).append((-row["median_difference"], row["margin"]))
            findings += [(shape, field, row["metric"], row["p_adjusted"])] * (row["p_adjusted"] <= 0.05)
    lines = TABLES[f"bias of {kind} in {k + 1} sets of {COUNT} regions: median, worst, and worst over its margin"] = []
    for column, found in biases.items():
        bias, margin = np.transpose(found)
        worst = np.argmax(abs(bias) / margin)
        lines.append(f"{column:22}{np.median(bias):+9.4f}{bias[worst]:+9.4f}{abs(bias[worst]) / margin[worst]:7.2f}")
    assert not findings
