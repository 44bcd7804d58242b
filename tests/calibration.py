"""Data with no effect, for every default test.

A case takes a generator, a number of runs, and whether to use the paper's test instead. It says of each run whether
the test reported a finding.
"""

import numpy as np
import pyarrow as pa

import pixmetrics as pm
from pixmetrics.embeddings.rank_sum import greater_p
from pixmetrics.statistics import matched
from tests import responses

LEVEL = 0.05
_COLUMNS = 100  # runs in one call of compare
_LOGNORMAL_SD = (np.e * (np.e - 1)) ** 0.5


def normal(sd=1, mean=0):
    return lambda random, shape: random.normal(mean, sd, shape)


def rounded(sd):
    return lambda random, shape: random.normal(0, sd, shape).round()


def counts(mean):
    return lambda random, shape: random.poisson(mean, shape) * 1.0


def lognormal(sd=1):
    return lambda random, shape: random.lognormal(0, sd, shape)


def skewed(sd=1):
    """Its mean is 0."""
    return lambda random, shape: random.exponential(sd, shape) - sd


def rectified(mean):
    return lambda random, shape: random.normal(mean, 1, shape).clip(0)


def group(size, draw=None, unit_sd=0):
    """``size`` rows, or a list of the sizes of units, each of which adds a value of its own to its rows."""

    def make(random, runs):
        if np.isscalar(size):
            return (draw or normal())(random, (runs, size)), {}
        units = np.arange(len(size)).repeat(size)
        values = (draw or normal())(random, (runs, len(units)))
        return values + random.normal(0, unit_sd, (runs, len(size)))[:, units], {"unit": units}

    return make


def compare(*groups, shared=None, pair_by=None, **keywords):
    """``shared`` adds to all the groups, and makes their rows pairs."""
    pair_by = "id" if shared else pair_by

    def case(random, runs, classic):
        found, test = [], {"test": "rank-sum"} if classic else {}
        for start in range(0, runs, _COLUMNS):
            made = [make(random, min(_COLUMNS, runs - start)) for make in groups]
            if shared:
                common = shared(random, len(made), made[0][0].shape)
                made = [(x + y, {"id": np.arange(x.shape[1]), **own}) for (x, own), y in zip(made, common, strict=True)]
            tables = [pa.table({**{f"x{k}": column for k, column in enumerate(x)}, **own}) for x, own in made]
            table = pm.compare(*tables, pair_by=pair_by, **keywords, **test)
            is_found = table["p"].to_numpy() < LEVEL
            if len(groups) == 2 and not pair_by and not classic:
                low, high = (table[f"simple_difference_{end}"].to_numpy() for end in ("low", "high"))
                assert (is_found == ((low > 0) | (high < 0))).all()
            found += list(is_found[:: len(groups) - 1])
        return found

    return case


def equivalent(a, b, sd, margin=0.5, *, shared=0, **keywords):
    """The groups' means are the same as drawn. A is then moved by exactly the margin, in units of ``sd``.

    ``shared`` is the SD of what is added to both rows of a pair. There is no paper's test.
    """

    def case(random, runs, classic):
        for start in range(0, 0 if classic else runs, _COLUMNS):
            made = [make(random, min(_COLUMNS, runs - start)) for make in (a, b)]
            common = random.normal(0, shared, made[0][0].shape) if shared else 0
            tables = [
                pa.table({"id": np.arange(x.shape[1]), **{f"x{k}": v for k, v in enumerate(x + common + shift)}, **own})
                for (x, own), shift in zip(made, (margin * sd, 0), strict=True)
            ]
            table = pm.compare(*tables, margin=abs(margin), pair_by="id" if shared else None, **keywords)
            yield from table["p_equivalent"].to_numpy() < LEVEL

    return case


def alike(sd=1):
    return lambda random, count, shape: [random.normal(0, sd, shape)] * count


def in_two_kinds(random, count, shape):
    return random.normal(0, 5, (2, *shape))[np.arange(count) % 2]


def similar(a, b, unit=None):
    def case(random, runs, classic):
        test, made = "difference" if classic else "studentized", [make(random, runs) for make in (a, b)]
        for run in range(runs):
            tables = [pa.table({"similarity": values[run], **own}) for values, own in made]
            yield pm.similarity_test(*tables, unit=unit, test=test, seed=run).p <= LEVEL

    return case


def ensemble(a, b):
    def case(random, runs, classic):
        responses = (np.ascontiguousarray(make(random, runs)[0].T, np.float32) for make in (a, b))
        return greater_p(*responses, classic=classic) < LEVEL

    return case


def null(inputs, draw, surrogates=20, unit=1):
    """Each input is one more draw like its surrogates. Those of one unit are copies of one another."""

    def case(random, runs, classic):
        for _ in range(runs):
            values = draw(random, (inputs // unit, 1 + surrogates)).repeat(unit, axis=0)
            if classic:
                yield matched.effects(values[::unit, 0], np.median(values[::unit, 1:], axis=1), classic=True).p < LEVEL
            else:
                standings = matched.standings(values[:, 1:] - values[:, :1])
                yield 2 * min(matched.standing_tails(*standings, np.arange(inputs) // unit)) < LEVEL

    return case


def labels(chosen, others, kinds, *, contrast):
    """A finding is any significant label. The k-th label is on one image in 2k."""

    def case(random, runs, classic):
        has = random.random((chosen + others, kinds)) < 0.5 / np.arange(1, kinds + 1)
        held = {f"{number}.jpg": [f"label {k}" for k in np.flatnonzero(row)] for number, row in enumerate(has)}
        for _ in range(runs):
            names = random.permutation(list(held)).tolist()
            if contrast:
                table = pm.category_contrast(held, names[:chosen], names[chosen:], test="chi2" if classic else "fisher")
            else:
                table = pm.label_enrichment(held, names[:chosen])
            yield any(table["significant"].to_pylist())

    return case


def success(generations, responses, block_sd, draw=None, reference=None):
    """A finding is a run that succeeded, or with a reference one that beat it."""

    def case(random, runs, classic):
        values = (draw or normal())(random, (runs, generations, responses))
        values += random.normal(0, block_sd, (runs, generations, 1))
        run, generation, _ = np.indices(values.shape).reshape(3, -1)
        table, others = pa.table({"run": run, "generation": generation, "score": values.ravel()}), None
        if reference:
            shown = reference(random, runs)[0]
            others = pa.table({"run": np.arange(runs).repeat(shown.shape[1]), "score": shown.ravel()})
        found = pm.success(table, reference=others, test="bootstrap" if classic else "blocks")
        return found["beat_reference" if reference else "succeeded"].to_pylist()

    return case


CASES = {
    "`compare`": {
        "5 against 5": compare(group(5), group(5)),
        "3 against 200, skewed": compare(group(3, lognormal()), group(200, lognormal())),
        "20 against 200, SDs of 3 to 1": compare(group(20, normal(3)), group(200)),
        "20 against 200, SDs of 1 to 3": compare(group(20), group(200, normal(3))),
        "10 against 200, SDs of 10 to 1": compare(group(10, normal(10)), group(200)),
        "10 against 10, SDs of 3 to 1, skewed": compare(group(10, lognormal(3)), group(10, lognormal())),
        "64 against 640, SDs of 3 to 1": compare(group(64, normal(3)), group(640)),
        "13 against 200 that all tie": compare(group(13), group(200, normal(0))),
        "2 against 200, 95% zeros": compare(group(2, counts(0.05)), group(200, counts(0.05))),
        "20 against 200, 90% zeros": compare(group(20, counts(0.1)), group(200, counts(0.1))),
        "20 against 200, rounded, 32% against 1% not 0": compare(group(20, rounded(0.5)), group(200, rounded(0.2))),
        "300 against 3,000, 99% zeros": compare(group(300, counts(0.01)), group(3000, counts(0.01))),
        "12 against 12, counts": compare(group(12, counts(3)), group(12, counts(3))),
    },
    "`compare --unit`": {
        "4 units against 6": compare(group([30] * 4, unit_sd=1), group([30] * 6, unit_sd=1), unit="unit"),
        "12 units against 12, of 1 to 50 rows": compare(*[group([1, 5, 50] * 4, unit_sd=1)] * 2, unit="unit"),
        "40 units against 400 single rows, skewed": compare(
            group([30] * 40, skewed(), 0.5), group([1] * 400, skewed(), 0.5), unit="unit"
        ),
        "12 units against 200 single rows, 74% zeros": compare(
            group([30] * 12, counts(0.3)), group(200, counts(0.3)), unit="unit"
        ),
    },
    "`compare`, more groups": {
        "3 of 4": compare(*[group(4)] * 3),
        "10, 100 and 100, SDs of 3, 1 and 1": compare(group(10, normal(3)), group(100), group(100)),
        "3 of 100, SDs of 10, 1 and 1": compare(group(100, normal(10)), group(100), group(100)),
        "4 of 10 and 4 of 40, SDs of 3 to 1": compare(*[group(10, normal(3)), group(40)] * 4),
        "10, 11 and 21, SDs of 1, 30 and 1": compare(group(10), group(11, normal(30)), group(21)),
        "30 of 3": compare(*[group(3)] * 30),
        "2, 30 and 30, 95% zeros": compare(*(group(n, counts(0.05)) for n in (2, 30, 30))),
        "10, 50 and 50, rounded, 32% against 1% not 0": compare(
            group(10, rounded(0.5)), *[group(50, rounded(0.2))] * 2
        ),
    },
    "`compare --pair-by`": {
        "8 pairs": compare(group(8), group(8), shared=alike()),
        "60 pairs, SDs of 3 to 1": compare(group(60, normal(3)), group(60), shared=alike()),
        "100 pairs, 96% of which tie": compare(*[group(100, counts(0.02))] * 2, shared=alike(0)),
        "12 units of 10 pairs": compare(*[group([10] * 12, unit_sd=1)] * 2, shared=alike(), unit="unit"),
        "40 units of 30 rows, each with a single row, 74% zeros": compare(
            group([30] * 40, counts(0.3)), group([1] * 40, counts(0.3)), unit="unit", pair_by="unit"
        ),
        "3 groups of 4": compare(*[group(4)] * 3, shared=alike()),
        "5 groups of 20, one with 10 times the SD": compare(group(20, normal(10)), *[group(20)] * 4, shared=alike()),
        "6 groups of 20, in two kinds": compare(*[group(20)] * 6, shared=in_two_kinds),
    },
    "`compare --margin`": {
        "60 against 60": equivalent(group(60), group(60), 1),
        "40 against 400, SDs of 3 to 1": equivalent(group(40, normal(3)), group(400), 5**0.5),
        "20 against 200, skewed": equivalent(group(20, skewed()), group(200, skewed()), 1),
        "60 against 60, SDs of 3 to 1, skewed, A lower": equivalent(
            group(60, skewed(3)), group(60, skewed()), 5**0.5, -0.5
        ),
        "60 against 600, log-normal, a margin of 1, A lower": equivalent(
            group(60, lognormal()), group(600, lognormal()), _LOGNORMAL_SD, -1
        ),
        "20 against 200, 90% zeros": equivalent(group(20, counts(0.1)), group(200, counts(0.1)), 0.1**0.5),
        "30 units against 30, of 1 to 50 rows": equivalent(
            *[group([1, 5, 50] * 10, unit_sd=0.5)] * 2, 1.25**0.5, unit="unit"
        ),
        "20 units against 200 single rows, skewed": equivalent(
            group([30] * 20, skewed()), group(200, skewed()), 1, unit="unit"
        ),
        "20 pairs": equivalent(group(20), group(20), 5**0.5, shared=2),
        "60 pairs, one side log-normal, a margin of 0.2": equivalent(
            group(60, lognormal()), group(60, normal(0, np.e**0.5)), (_LOGNORMAL_SD**2 / 2 + 16) ** 0.5, 0.2, shared=4
        ),
        "20 units of 10 pairs": equivalent(*[group([10] * 20, unit_sd=1)] * 2, 6**0.5, shared=2, unit="unit"),
    },
    "`similar --versus`": {
        "5 against 5": similar(group(5), group(5)),
        "20 against 200, SDs of 3 to 1": similar(group(20, normal(3)), group(200)),
        "10 against 200, SDs of 3 to 1, skewed": similar(group(10, skewed(3)), group(200, skewed())),
        "20 against 200, rounded, 32% against 1% not 0": similar(group(20, rounded(0.5)), group(200, rounded(0.2))),
        "12 units of 1 to 50 rows against 200 single rows": similar(
            group([1, 5, 50] * 4, unit_sd=1), group(200, normal(2**0.5)), "unit"
        ),
    },
    "`ensemble choose --alpha 0.05`": {
        "9 against 9": ensemble(group(9), group(9)),
        "20 against 200, SDs of 3 to 1": ensemble(group(20, normal(3)), group(200)),
        "10 against 200, 98% zeros": ensemble(group(10, rectified(-2)), group(200, rectified(-2))),
    },
    "`null`, for the set": {
        "12 inputs": null(12, normal()),
        "100 inputs, skewed": null(100, skewed()),
        "100 inputs, 74% zeros": null(100, counts(0.3)),
        "100 inputs with one surrogate each": null(100, skewed(), surrogates=1),
        "12 units of 5 inputs, skewed": null(60, skewed(), unit=5),
    },
    "`labels`, any of 100": {
        "20 of 300": labels(20, 280, 100, contrast=False),
        "`--versus`, 20 against 280": labels(20, 280, 100, contrast=True),
        "`--versus`, 100 against 100": labels(100, 100, 100, contrast=True),
    },
    "`success` (2.5%)": {
        "30 generations of 40, alike": success(30, 40, 0),
        "30 generations of 40, which vary by 0.25 SD": success(30, 40, 0.25),
        "11 generations of 40, which vary by 1 SD": success(11, 40, 1),
        "20 generations of 5, counts": success(20, 5, 0, counts(1)),
    },
    "`success --reference` (1%)": {
        "20 against 200, SDs of 3 to 1": success(11, 20, 0, normal(3), group(200)),
        "40 against 40, generations vary by 0.25 SD": success(20, 40, 0.25, reference=group(40)),
    },
    **responses.CASES,
}
"""The tests hold 5%, but for those of ``success``."""

EFFECTS = {
    "`compare`": compare(group(64, normal(mean=0.5)), group(64)),
    "`similar --versus`": similar(group(64, normal(mean=0.5)), group(64)),
}
"""Half an SD, 64 against 64."""


def nominal(test):
    return 0.01 if "--reference" in test else 0.025 if "success" in test else LEVEL


def rate(case, runs, *, classic=False, seed=0):
    """None if there is no such test."""
    found = list(case(np.random.default_rng(seed), runs, classic))
    return float(np.mean(found)) if found else None
