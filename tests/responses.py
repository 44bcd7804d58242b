"""Made-up tables of responses, and the cases with no effect that the calibration table lists."""

import numpy as np
import pyarrow as pa

import pixmetrics as pm

LEVEL = 0.05
GRID = np.mgrid[-8:9, -4:5].reshape(2, -1).astype(float)  # the paper's, in steps of 1°


def trials(responses, repeats=None, **stimuli):
    """From (sites, stimuli, trials), of which each site and stimulus keeps the first ``repeats``."""
    sites, shown, trial = np.indices(responses.shape).reshape(3, -1)
    kept = trial < np.broadcast_to(np.inf if repeats is None else repeats, responses.shape[:2])[sites, shown]
    columns = {name: np.asarray(own)[shown[kept]] for name, own in stimuli.items()} or {"id": shown[kept]}
    return pa.table({"site": sites[kept], **columns, "response": responses.ravel()[kept]})


def scores(columns):
    return pa.table({"id": np.arange(len(columns)), **{f"x{k}": own for k, own in enumerate(columns.T)}})


def bumps(x, y, sd_major, sd_minor, angle, places=GRID):
    """(sites, places), from a value for each site."""
    x, y, sd_major, sd_minor, angle = (np.reshape(own, (-1, 1)) for own in (x, y, sd_major, sd_minor, angle))
    turned = (places[0] - x + 1j * (places[1] - y)) * np.exp(-1j * np.radians(angle))
    return np.exp(-((turned.real / sd_major) ** 2 + (turned.imag / sd_minor) ** 2) / 2)


def planted_fields(random, count, longest, are_counts, height=20):
    """The fits to fields up to ``longest`` times as long as wide, with 3 to 8 repeats, and the truth."""
    truth = {"x": random.uniform(-5, 5, count), "y": random.uniform(-2, 2, count)}
    truth |= {"sd_minor": random.uniform(0.9, 1.6, count), "angle": random.uniform(0, 180, count)}
    truth["sd_major"] = truth["sd_minor"] * random.uniform(1, longest, count)
    rates = (3 + height * bumps(**truth))[..., None].repeat(8, axis=2)
    values = random.poisson(rates) if are_counts else random.normal(rates, 3)
    table = trials(values, random.integers(3, 9, rates.shape[:2]), x=GRID[0], y=GRID[1])
    return pm.receptive_field(table), truth | {"height": height, "baseline": 3}


def coverage(found, name, true):
    """Among the rows with an estimate. An angle with no interval may be any."""
    value, low, high = (found[name + end].to_numpy() for end in ("", "_low", "_high"))
    true = value + (true - value + 90) % 180 - 90 if name in ("angle", "preferred") else true
    return 1 - np.mean((true < low) | (true > high), where=~np.isnan(value))


def normal(random, shape):
    return random.normal(size=shape)


def counts(mean):
    return lambda random, shape: random.poisson(mean, shape) * 1.0


def lognormal(random, shape):
    return random.lognormal(size=shape)


def with_artefacts(random, shape):
    return random.poisson(2, shape) + 40.0 * (random.random(shape) < 0.008)


def correlated(random, shape):
    """Counts whose rate swings from trial to trial, at all sites together."""
    return random.poisson(3 * random.lognormal(0, 0.7, shape[1:]), shape) * 1.0


def equal(count):
    return lambda random, sites, images: np.full(images, count)


def unequal(least, most):
    return lambda random, sites, images: random.integers(least, most + 1, (sites, images))


def lopsided(random, sites, images):
    """The first quarter of the images are shown once, and the others eight times."""
    return np.where(np.arange(images) < images // 4, 1, 8)


def in_sessions(random, sites, images):
    """Half of the sites see only the first half of the images."""
    return 3 * ((np.arange(sites)[:, None] % 2) | (np.arange(images) < images // 2))


def noise(random, sites, images, draw, repeats, **stimuli):
    shown = repeats(random, sites, images)
    return trials(draw(random, (sites, images, shown.max())), shown, **stimuli)


def case(one_run, column="p_adjusted", *, has_classic=False):
    """A finding is any row at all."""

    def run(random, runs, classic):
        for _ in range(runs if has_classic or not classic else 0):
            yield (one_run(random, classic)[column].fill_null(1).to_numpy() <= LEVEL).any()

    return run


def odd_scores(random, images, columns):
    """Skewed, and larger for the first quarter of the images."""
    return random.lognormal(size=(images, columns)) * np.where(np.arange(images) < images // 4, 5, 1)[:, None]


def relate(draw, repeats, sites=10, images=40):
    def run(random, _):
        table, result = noise(random, sites, images, draw, repeats), scores(odd_scores(random, images, 3))
        return pm.relate(result, table, permutations=99, seed=random.integers(2**31), workers=1)

    return case(run)


def relate_by_unit(random, _):
    """Scores and responses both vary by experiment, but independently."""
    units = np.arange(12).repeat(5)
    result = scores(random.normal(size=(12, 3))[units] + random.normal(0, 0.3, (60, 3))).append_column("run", [units])
    table = trials(random.normal(size=(10, 12, 1))[:, units] + random.normal(size=(10, 60, 2)))
    return pm.relate(result, table, unit="run", permutations=99, seed=random.integers(2**31), workers=1)


def relate_copies(random, _):
    """Each trial has a file of its own, and sites prefer some pictures, though not for their scores."""
    values = (random.normal(size=(10, 20, 1)) + random.normal(size=(10, 20, 4))).reshape(10, -1, 1)
    result = scores(random.normal(size=(20, 3)).repeat(4, axis=0))
    return pm.relate(result, trials(values), metrics="x0", permutations=99, seed=random.integers(2**31), workers=1)


def similarity(draw, repeats):
    def run(random, _):
        vectors = random.normal(size=(24, 8)) + 3 * (np.arange(24) < 6)[:, None] * random.normal(size=8)
        table, result = noise(random, 10, 24, draw, repeats), {"id": np.arange(24), "vector": vectors}
        return pm.relate(result, table, embedding="vector", permutations=99, seed=random.integers(2**31))

    return case(run, "p")


def trend(units, drift):
    def run(random, _):
        values = random.lognormal(size=(units, 6, 4)) + random.normal(0, drift, (units, 6, 1)).cumsum(axis=1)
        run, generation, _ = np.indices(values.shape).reshape(3, -1)
        return pm.relate({"run": run, "generation": generation, "x": values.ravel()}, trend="generation", unit="run")

    return case(run)


def trend_of_rare_counts(random, _):
    table = {"run": np.arange(8).repeat(32), "generation": np.tile([0] * 2 + [1] * 30, 8)}
    return pm.relate(table | {"x": random.poisson(0.1, 256)}, trend="generation", unit="run")


def selectivity(draw, repeats, sites=50, images=20):
    def run(random, classic):
        return pm.selectivity(noise(random, sites, images, draw, repeats), test="anova" if classic else "auto")

    return case(run, has_classic=True)


def contrast(draw, repeats):
    def run(random, _):
        table = noise(random, 10, 40, draw, repeats, id=np.arange(40), kind=np.arange(40) < 10)
        return pm.selectivity(table, by="kind", permutations=99, seed=random.integers(2**31))

    return case(run, "p_difference_adjusted")


def contrast_of_unlike_sets(random, _):
    """The sets have one mean, but the images of the smaller differ far more."""
    is_first = np.arange(60) < 10
    values = random.normal(size=(10, 60, 1)) * np.where(is_first, 3, 0.3)[:, None] + random.normal(size=(10, 60, 4))
    table = trials(values, id=np.arange(60), kind=is_first)
    return pm.selectivity(table, by="kind", permutations=99, seed=random.integers(2**31))


def receptive_field(draw, repeats):
    def run(random, classic):
        x, y = np.mgrid[-8:9:2, -4:5:2].reshape(2, -1)
        table = noise(random, 20, len(x), draw, repeats, x=x, y=y)
        return pm.receptive_field(table, test="anova" if classic else "auto")

    return case(run, has_classic=True)


CASES = {
    "`relate`, any of 10 sites": {
        "40 images, 3 repeats": relate(normal, equal(3)),
        "counts, 74% zeros, 0 to 6 repeats": relate(counts(0.3), unequal(0, 6)),
        "correlated counts, 1 to 6 repeats": relate(correlated, unequal(1, 6)),
        "counts, extreme images shown once and others 8 times": relate(counts(1), lopsided),
        "skewed, half the sites see half the images": relate(lognormal, in_sessions),
        "`--unit`, 12 experiments of 5 images": case(relate_by_unit),
        "20 pictures, each in 4 files": case(relate_copies),
    },
    "`relate --embedding`": {
        "correlated counts, 0 to 6 repeats": similarity(correlated, unequal(0, 6)),
        "counts, 82% zeros, one cluster shown once and others 8 times": similarity(counts(0.2), lopsided),
    },
    "`relate --trend`": {
        "8 experiments, skewed": trend(8, 0),
        "8 experiments, generations of 2 and 30, 90% zeros": case(trend_of_rare_counts),
        "24 experiments that wander": trend(24, 1),
    },
    "`selectivity`, any of 50 sites": {
        "20 images, 5 repeats": selectivity(normal, equal(5)),
        "0 to 6 repeats": selectivity(normal, unequal(0, 6)),
        "counts, 5 repeats": selectivity(counts(3), equal(5)),
        "counts, 74% zeros, 1 to 8 repeats": selectivity(counts(0.3), unequal(1, 8)),
        "skewed, some images shown once and others 8 times": selectivity(lognormal, lopsided),
        "correlated counts, 1 to 6 repeats": selectivity(correlated, unequal(1, 6)),
    },
    "`selectivity`, any of 5 sites": {
        "rare artefacts, some images shown once and others 8 times": selectivity(with_artefacts, lopsided, sites=5),
    },
    "`selectivity --by`, any of 10 sites": {
        "counts, 10 images shown once against 30 shown 8 times": contrast(counts(1), lopsided),
        "10 images against 50, SDs of 10 to 1": case(contrast_of_unlike_sets, "p_difference_adjusted"),
    },
    "`receptive-field`, any of 20 sites": {
        "counts, 6 repeats": receptive_field(counts(2), equal(6)),
        "counts, 74% zeros, 2 to 8 repeats": receptive_field(counts(0.3), unequal(2, 8)),
        "counts, one trial at each place": receptive_field(counts(1), equal(1)),
    },
}
