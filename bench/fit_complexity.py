"""Fit ``clutter`` and ``perceived_complexity`` to people's ratings, and test them on each kind of picture left out.

    python -m bench.fit_complexity FOLDER [--output engine/metrics/fitted] [--cache FOLDER] [--metrics clutter]

FOLDER holds the images and a ratings.csv, with each one's path (id), its kind (category) and its rating. Ratings need
compare only within a kind, and there must be three kinds or more. docs/metrics.md describes the method.
"""

import argparse
import csv
import functools
import itertools
from pathlib import Path

import numpy as np
from scipy import linalg, stats

import pixmetrics as pm
from pixmetrics.kernels.cues import cues
from pixmetrics.metrics.ratings import Model

PENALTIES = 0.03, 0.1, 0.3, 1, 3
# What else is chosen inside each fold. `focus` favours features that follow the ratings by themselves, `own` lets each
# kind have slopes of its own beside the shared ones, and `bend` is how narrow the Gaussians are, if there are any.
CHOICES = {
    "clutter": [{"focus": focus, "own": 0, "bend": bend} for focus in (0, 0.5) for bend in (0.15, 0.4)],
    "perceived_complexity": [{"focus": focus, "own": own, "bend": 0} for focus in (0, 0.5) for own in (0, 0.5)],
}


def responses(pixels):
    from pixmetrics.nets.responses import responses

    return responses(pixels)


FEATURES = {"clutter": cues, "perceived_complexity": responses}


def read(folder):
    """Files, kinds and ratings. A picture that is there twice stays only in its rarer kind, or tests would leak."""
    with (folder / "ratings.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    files, kinds = np.array([folder / row["id"] for row in rows]), np.array([row["category"] for row in rows])
    order = np.argsort([np.count_nonzero(kinds == kind) for kind in kinds], kind="stable")
    bits = np.unpackbits(pm.measure(list(files[order]), "hash")["perceptual_hash"], axis=1).astype(np.float32)
    is_copy = np.tril(bits @ (1 - bits).T + (1 - bits) @ bits.T <= 16, -1).any(axis=1)
    kept = np.sort(order[~is_copy])
    return list(files[kept]), kinds[kept], np.array([float(row["rating"]) for row in rows])[kept]


def features_of(name, files, cache=None):
    """(2, N, features): of the images, and of their mirror images."""
    if cache and (cache / f"{name}.npy").exists():
        return np.load(cache / f"{name}.npy")

    @pm.metric(pm.Column("plain", vector=True), pm.Column("mirrored", vector=True))
    def both(planes):
        return FEATURES[name](planes.pixels), FEATURES[name](planes.pixels[:, :, ::-1].copy())

    features = np.stack(list(pm.measure(files, both, device="cpu").values()))
    if cache:
        np.save(cache / f"{name}.npy", features)
    return features


def fit(features, kinds, ratings, focus, own, bend, penalties=PENALTIES):
    """Kernel ridge regression, with an offset for each kind: a model for each penalty."""
    same = kinds[:, None] == kinds
    averaging = same / same.sum(axis=1)
    plain = features.mean(axis=0, dtype=np.float64)
    within, targets = plain - averaging @ plain, ratings - averaging @ ratings
    spread = within.std(axis=0) + 1e-3
    correlations = abs(targets @ within) / (len(targets) * targets.std() * spread)
    scale = (correlations + 0.05) ** focus / spread
    scale *= ((bend or 1) / ((within * scale) ** 2).sum(axis=1).mean()) ** 0.5
    z = (plain - plain.mean(axis=0)) * scale
    if bend:
        z = z.astype(np.float16).astype(np.float64)  # as they are stored
    products = z @ z.T
    lengths = products.diagonal()
    # The slopes carry the trend beyond the rated images, where the Gaussians fade.
    trend = 0.1 if bend else 1
    shared = trend * products + (np.exp(2 * products - lengths - lengths[:, None]) if bend else 0)
    kernel = shared * (1 + own * same) + 100 * same
    doubt = np.diag((same.sum(axis=1) * averaging.trace() / len(kinds)) ** 0.5)  # so a large kind does not rule
    anchors = z[: len(z) if bend else 0]
    for penalty in penalties:
        weights = linalg.solve(kernel + penalty * doubt, targets, assume_a="pos")
        offset = np.mean(ratings - shared @ weights)
        yield Model(plain.mean(axis=0), scale, offset, trend * weights @ z, anchors, weights[: len(anchors)], -np.inf)


def nested(name, features, kinds, ratings):
    """Each kind's rank correlation when it had no part in the fit or its choices, and the model of all kinds."""
    names = sorted(set(kinds))
    trials = list(itertools.product(CHOICES[name], PENALTIES))

    @functools.cache
    def without(absent):
        """For each absent kind, its rank correlation in each trial."""
        used = ~np.isin(kinds, list(absent))
        models = [m for choice in CHOICES[name] for m in fit(features[:, used], kinds[used], ratings[used], **choice)]
        return {
            kind: [stats.spearmanr(m.rate(features[0, kinds == kind]), ratings[kinds == kind])[0] for m in models]
            for kind in absent
        }

    def best(*absent):
        inner = [without(frozenset([*absent, kind]))[kind] for kind in names if kind not in absent]
        return np.mean(inner, axis=0).argmax()

    choice, penalty = trials[best()]
    (model,) = fit(features, kinds, ratings, **choice, penalties=[penalty])
    return {kind: without(frozenset([kind]))[kind][best(kind)] for kind in names}, model


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--output", type=Path, help="a folder for the coefficients; without it, only test")
    parser.add_argument("--cache", type=Path, help="a folder that keeps these images' features for the next run")
    parser.add_argument("--metrics", nargs="+", choices=list(FEATURES), default=list(FEATURES))
    given = parser.parse_args(arguments)
    for folder in filter(None, (given.output, given.cache)):
        folder.mkdir(parents=True, exist_ok=True)
    files, kinds, ratings = read(given.folder)
    if len(set(kinds)) < 3:
        parser.error("ratings.csv needs three categories or more, so that some can be left out")
    for name in given.metrics:
        found, model = nested(name, features_of(name, files, given.cache), kinds, ratings)
        each = ", ".join(f"{kind} {value:.3f}" for kind, value in found.items())
        print(f"{name}, on {len(files)} images: mean {np.mean(list(found.values())):.3f} ({each})")
        if given.output:
            blanks = np.arange(0, 256, 17, dtype=np.uint8)[:, None, None, None].repeat(3, axis=3)
            model = model._replace(floor=model.rate(FEATURES[name](blanks)).max() + 0.01)  # so all greys rate alike
            arrays = {field: np.float32(values) for field, values in model._asdict().items()}
            arrays["anchors"] = np.float16(model.anchors)
            np.savez_compressed(given.output / f"{name}.npz", **arrays)


if __name__ == "__main__":
    main()
