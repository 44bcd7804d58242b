"""Surrogates within masks."""

import numpy as np
import pytest
from distributed import Client
from PIL import Image

import pixmetrics as pm
from pixmetrics.corpus import cluster
from pixmetrics.synthetic import dead_leaves
from tests.commands import call
from tests.fields import fields, outline
from tests.networks import TILE_OPTIONS

SIDE = 48
KINDS = ["pixels", "phase", "phase-histogram"]
QUICK = {"metrics": "complexity,luminance,tamura", "size": SIDE}
DISC = outline("disc", SIDE)
IMAGES = np.array([dead_leaves((SIDE, SIDE), 20, seed=k) for k in range(3)])
CODES = np.random.default_rng(0).normal(0, 5, (3, 192)).astype(np.float32)


@pytest.fixture
def folders(tmp_path):
    """Images a-0 to b-2 and their masks. One more has no mask, and another has an empty one."""
    for name in "photos", "masks":
        (tmp_path / name).mkdir()
    for name, image in zip(("a-0", "a-1", "b-2", "b-none", "b-empty"), [*IMAGES, *IMAGES], strict=False):
        Image.fromarray(image).save(tmp_path / f"photos/{name}.png")
        if name != "b-none":
            Image.fromarray(DISC & (name != "b-empty")).save(tmp_path / f"masks/{name}.png")
    return tmp_path / "photos", tmp_path / "masks"


@pytest.mark.parametrize("kind", KINDS)
def test_only_the_region_counts(kind, device):
    def scores(images, n=3, **keywords):
        return pm.null(images, kind, n, device=device, **QUICK, **keywords).surrogates.to_pandas()

    large, disc = IMAGES.repeat(2, 1).repeat(2, 2), outline("disc", 2 * SIDE)  # so that they are resized too
    inside = scores(large, mask=disc)
    assert inside.error.isna().all() and inside.complexity.nunique() == 9
    assert inside.equals(scores(np.where(disc[..., None], large, 255 - large), mask=disc))
    np.testing.assert_allclose(scores(large[1], 2, mask=disc).complexity, inside.complexity[3:5], rtol=0.01)
    plain, mixed = scores(IMAGES), scores(IMAGES, mask=np.array([DISC, DISC | True, DISC]))
    assert mixed.coarseness[3:6].equals(plain.coarseness[3:6]) and mixed.complexity[0] != plain.complexity[0]


@pytest.mark.parametrize("kind", KINDS)
def test_a_full_mask_gives_the_plain_answers(kind):
    plain, full = (pm.null(IMAGES, kind, 3, mask=mask, **QUICK) for mask in (None, DISC | True))
    assert full.summary.to_pylist() == plain.summary.to_pylist()
    assert full.overall.to_pylist() == plain.overall.to_pylist()


@pytest.mark.parametrize("kind", KINDS)
def test_saved_surrogates_keep_what_their_kind_keeps(kind, folders, tmp_path):
    result = pm.null(folders[0], kind, 2, mask=folders[1], output=tmp_path / "out", save=True, **QUICK)
    errors = {row["id"]: row["error"] for row in result.surrogates.to_pylist() if row["error"]}
    assert errors == {row["id"]: row["error"] for row in result.observed.to_pylist() if row["error"]}
    assert set(errors) == {"b-none.png", "b-empty.png"} and result.overall["left_out_a"][0].as_py() == 2
    (path,) = (tmp_path / "out/images").rglob("a-0.png-*-1.png")
    saved = np.asarray(Image.open(path))
    new, old = saved[DISC], IMAGES[0][DISC]
    assert len(np.unique(saved[~DISC])) == 1 and (new != old).mean() > 0.5
    np.testing.assert_allclose([new.mean(axis=0), new.std(axis=0)], [old.mean(axis=0), old.std(axis=0)], atol=0.5)
    assert kind == "phase" or np.array_equal(np.sort(new, axis=0), np.sort(old, axis=0))
    assert pm.score(path, mask=DISC, **QUICK)["complexity"][0] == result.surrogates["complexity"][1]


@pytest.mark.parametrize("kind", ["shuffle", "drift"])
def test_codes_are_generated_whole_and_scored_in_their_masks(kind, tmp_path):
    keywords = {"metrics": "luminance", "size": "native", "options": TILE_OPTIONS}
    np.save(codes := tmp_path / "codes.npy", CODES)
    plain = pm.null(codes, kind, 2, output=tmp_path / "out", save=True, **keywords)
    disc = outline("disc", plain.observed["width"][0].as_py())
    masked = pm.null(codes, kind, 2, mask=np.array([disc & False, disc, disc | True]), **keywords).surrogates
    assert [bool(error) for error in masked["error"].to_pylist()] == [True] * 2 + [False] * 4
    assert masked["luminance"][4:].to_pylist() == plain.surrogates["luminance"][4:].to_pylist()
    (path,) = (tmp_path / "out/images").rglob("codes.npy_1-*-0.png")
    assert pm.score(path, mask=disc, **keywords)["luminance"][0] == masked["luminance"][2]


def test_resumption_and_dask_change_nothing(folders, tmp_path):
    def job(**keywords):
        return pm.null(folders[0], "phase", 3, mask=folders[1], table="{set}-*", unit="set", **QUICK, **keywords)

    expected = job()
    assert expected.overall["n_a"][0].as_py() == 2
    job(output=tmp_path / "resumed")
    min((tmp_path / "resumed/surrogates").glob("part-*")).unlink()
    with cluster.local_cluster(1, []) as workers, Client(workers, set_as_default=False) as client:
        results = job(output=tmp_path / "resumed"), job(output=tmp_path / "dask", client=client)
    for result in results:
        for name in "observed", "surrogates", "summary", "overall":
            assert getattr(result, name).to_pylist() == getattr(expected, name).to_pylist(), name
    with pytest.raises(pm.PixmetricsError, match="mask"):
        pm.null(folders[0], "phase", 3, output=tmp_path / "dask", **QUICK)


def test_what_cannot_be_tested_in_a_region_has_no_p(caplog):
    images, metrics = IMAGES.repeat(3, axis=0), "complexity,stationarity,tamura"
    result = pm.null(images, "phase", 3, metrics, mask=DISC, size=SIDE)
    rows = {row["metric"]: row for row in result.overall.to_pylist()}
    assert [name for name, row in rows.items() if row["p"] is None] == ["complexity", "stationarity"]
    assert rows["complexity"]["simple_difference"] is None and rows["complexity"]["median_b"] > 0
    assert "no z or p for complexity, since" in caplog.text and result.summary["z"][0].as_py() is None
    assert pm.null(images, "pixels", 3, "complexity", mask=DISC, size=SIDE).overall["p"][0].as_py() < 0.05


@pytest.mark.parametrize("kind", KINDS[1:])
def test_a_small_or_thin_region_is_refused(kind):
    masks = np.array([outline("spot", SIDE), np.indices(DISC.shape).sum(axis=0) % 2 == 0, DISC])
    errors = pm.null(IMAGES, kind, 1, mask=masks, **QUICK).surrogates["error"].to_pylist()
    assert errors[2] is None and all("too small or too thin" in error for error in errors[:2])


@pytest.mark.parametrize(("kind", "tone"), [("phase", "middle"), ("phase-histogram", "skewed")])
def test_noise_is_no_finding_but_edges_are(kind, tone):
    keywords = {"metrics": "tamura,luminance", "mask": outline("starfish", 96), "size": 96}
    assert pm.null(fields(60, 1.5, tone=tone, side=96), kind, 3, **keywords).overall.to_pandas().p.min() > 0.05
    leaves = [dead_leaves((96, 96), 20, seed=k) for k in range(12)]
    assert pm.null(leaves, kind, 3, **keywords).overall.to_pandas().p_adjusted.min() < 0.05


def test_the_command(folders):
    arguments = "null", folders[0], "--kind", "phase", "-n", 2, "-m", "tamura", "--size", SIDE, "--mask", folders[1]
    assert "needs 6 units" in call(*arguments, "--table", "{set}-*", "--unit", "set").stderr
    assert "no column 'kind'" in call(*arguments, "--table", "{set}-*", "--unit", "kind", status=2).stderr
