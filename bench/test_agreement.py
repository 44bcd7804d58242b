"""Agreement with MATLAB, the paper, other programs and people. It prints the figures of docs/evidence.md."""

import functools
import itertools

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageFilter
from scipy import stats
from sklearn.metrics import roc_auc_score

import pixmetrics as pm
from bench import fit_complexity
from bench.conftest import TABLES
from pixmetrics.kernels import reference
from tests import eyes
from tests.test_fixations import clusterfix
from tests.test_quality import as_jpeg

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Enlarged")]

DEMO = {"entropy": {"bins": 101, "limits": (0, 101)}, "tamura": {"border": "black"}}


def show(title, rows, digits=4):
    TABLES[title] = pd.DataFrame(rows).to_string(float_format=f"{{:.{digits}f}}".format).splitlines()


def scores(source, metrics="default", **keywords):
    return pm.score(source, metrics, device="cpu", workers=1, **keywords).to_pandas()


@pytest.fixture(scope="module")
def imagenet(data):
    return [np.asarray(Image.open(file).convert("RGB")) for file in sorted((data / "imagenet").iterdir())]


def test_matlab(data):
    theirs = pd.read_csv(data / "matlab_values.csv", index_col=0).rename(columns=lambda c: c.removesuffix("_unit_bins"))
    files, modes = [data / file for file in theirs.index], theirs.pop("modes")
    differences = scores(files, options=DEMO)[theirs.columns].set_index(theirs.index) - theirs
    seeds = np.array([scores(files, "parts", seed=seed).modes for seed in range(10)])
    show("pixmetrics less MATLAB", differences)
    show("MATLAB's modes, and ours over ten seeds", {"MATLAB": modes, "least": seeds.min(0), "most": seeds.max(0)}, 0)
    assert (differences.drop("photos/eclipse.jpg").abs() <= 0.005).all(axis=None)
    assert modes.between(seeds.min(0), seeds.max(0)).all()


def test_the_papers_images(data):
    evolved = pd.read_csv(data / "evolutions.csv").sort_values("generation")
    evolved = scores([data / "evolutions" / name for name in evolved.id]).join(
        evolved.reset_index()[["experiment", "generation", "last"]]
    )
    sets = {
        "first generations": evolved[evolved.generation == 1],
        "prototypes": evolved[evolved["last"]],
        "straight Gabors": scores(data / "gabors" / "straight"),
        "all Gabors": scores(data / "gabors"),
        "ImageNet": scores(data / "imagenet"),
    }
    medians = {
        name: {
            "n": len(rows),
            **rows[["complexity", "parts", "orientation_dominance"]].median(),
            "first level": rows.complexity_levels.str[0].median(),
            "least complexity": rows.complexity.min(),
            "most": rows.complexity.max(),
        }
        for name, rows in sets.items()
    }
    show("medians of the paper's kinds of image", pd.DataFrame(medians).T)
    trends = [stats.spearmanr(run.generation, run.complexity).statistic for _, run in evolved.groupby("experiment")]
    (row,) = pm.compare(sets["prototypes"][["complexity"]], sets["ImageNet"][["complexity"]]).to_pylist()
    TABLES["the complexity of prototypes"] = [
        f"it rises in {np.greater(trends, 0).sum()} of {len(trends)} evolutions",
        "less that of ImageNet: {median_difference:+.3f} ({median_difference_low:+.3f} to "
        "{median_difference_high:+.3f}), p = {p:.2f}".format(**row),
    ]
    assert sets["prototypes"].complexity.min() > sets["all Gabors"].complexity.max()


def test_other_programs(data):
    theirs = pd.read_csv(data / "peer_values.csv", index_col=0)
    ours = scores([data / file for file in theirs.index], "standard, edge_pairs")[theirs.columns]
    percent = 100 * (ours.set_index(theirs.index) / theirs - 1).abs()
    ranks = ours.set_index(theirs.index).corrwith(theirs, method="spearman")
    show("differences from other programs", {"median %": percent.median(), "most %": percent.max(), "rho": ranks})
    assert (percent < 1).all(axis=None) and (ranks > 0.995).all()


def test_ratings(data):
    """The fitted columns have seen these ratings, so bench.fit_complexity tests those."""
    files, kinds, ratings = fit_complexity.read(data / "savoias")
    found = scores(files, "default, spectrum, fractal, phog, edges, congestion, subband_entropy, compression, quality")
    found = found.select_dtypes(float)
    rho = pd.DataFrame(
        {
            f"{kind} ({len(rows)})": rows.corrwith(pd.Series(ratings), method="spearman")
            for kind, rows in found.drop(columns="is_grey").groupby(kinds)
        }
    )
    rho.insert(0, "mean", rho.mean(axis=1))
    show("rank correlations with people's ratings", rho.sort_values("mean", ascending=False), 2)

    pairs = found.join(scores(files, [*fit_complexity.FEATURES])[[*fit_complexity.FEATURES]]).corr("spearman")
    TABLES["columns that rank the rated pictures alike, and complexity beside two others"] = [
        f"{a:22}{b:22}{pairs[a][b]:6.2f}"
        for a, b in sorted(itertools.combinations(pairs, 2), key=lambda pair: -abs(pairs.loc[pair]))
        if abs(pairs[a][b]) >= 0.795 or (a == "complexity" and b in ("parts", "clutter"))
    ]
    assert rho["mean"]["parts"] > rho["mean"]["complexity"] > 0


@pytest.mark.parametrize("metric", fit_complexity.FEATURES)
def test_steady_predictions(imagenet, metric):
    images = [reference.prepare(image) for image in imagenet[::2]]
    copies = {"mirrored": [i[:, ::-1] for i in images], "JPEG of quality 85": [as_jpeg(i, 85) for i in images]}
    plain = scores(images, metric)[metric]
    moves = {name: (scores(each, metric)[metric] - plain).abs().median() / plain.std() for name, each in copies.items()}
    show(f"the median change of {metric} over {len(images)} photographs, in SDs", [moves], 2)
    assert max(moves.values()) < 0.1


def test_fixations(data):
    raters = {
        "coder RA": lambda path: eyes.coder(str(path).replace("_MN.", "_RA.")),
        "every fourth sample": functools.partial(clusterfix, step=4),
        "every eighth sample": functools.partial(clusterfix, step=8),
        "pieces of 1 s": functools.partial(clusterfix, seconds=1),
        "pm.fixations": clusterfix,
    }
    found = {name: eyes.agreement(data / "gaze", rater) for name, rater in raters.items()}
    show("agreement with coder MN", pd.DataFrame.from_dict(found, "index", columns=["found", "of", "kappa"]), 2)
    assert all(count >= 0.95 * total for count, total, _ in found.values())


def test_faults(imagenet):
    spoiled = {
        "blur": [Image.fromarray(image).filter(ImageFilter.GaussianBlur(3)) for image in imagenet],
        "blockiness": [as_jpeg(image, 10) for image in imagenet],
        "flat_share": [as_jpeg(np.full((300, 300, 3), level, np.uint8), 75) for level in range(0, 256, 17)],
    }
    clean, rows = scores(imagenet, "quality"), {}
    for name, images in spoiled.items():
        good, bad = clean[name], scores(images, "quality")[name]
        auc = roc_auc_score([0] * len(good) + [1] * len(bad), [*good, *bad])
        rows[name] = good.median(), good.quantile(0.95), good.max(), bad.quantile(0.05), auc
    names = ["clean: median", "95%", "most", "spoiled: 5%", "AUC"]
    show("photographs and spoiled copies", pd.DataFrame.from_dict(rows, "index", columns=names), 3)
    assert all(row[-1] >= 0.99 for row in rows.values())
