"""The figure for one image shows what was scored."""

import zipfile

import numpy as np
import pytest
from matplotlib.text import Text
from PIL import Image
from skimage.measure import label

import pixmetrics as pm
from pixmetrics.core.text import number
from pixmetrics.kernels import reference
from pixmetrics.kernels.parts import NO_PART, count_parts, part_map
from pixmetrics.kernels.tamura import NO_EDGE
from pixmetrics.pictures.maps import MAPS
from pixmetrics.synthetic import dead_leaves, grating, noise
from tests.commands import call

LEAVES = dead_leaves((256, 256), 300)


def panels(figure):
    return {axes.get_title("left"): axes for axes in figure.axes}


def picture(figure, title):
    (axes,) = (axes for name, axes in panels(figure).items() if name.startswith(title))
    return axes.images[0].get_array()


def test_the_panels_are_those_of_the_scores():
    figure, (scores,) = pm.explain(LEAVES, seed=3), pm.score(LEAVES, "default,spectrum", seed=3).to_pylist()
    assert len(figure.axes) == 15 + len(MAPS)
    for title in ("Parts", "Coarseness", "Directionality", "Spectral slope"):
        assert f"{title}: {number(scores[title.lower().replace(' ', '_')])}" in panels(figure)
    assert np.array_equal(picture(figure, "As scored"), LEAVES)
    assert picture(figure, "Coarseness").mean() == pytest.approx(scores["coarseness"])
    assert picture(figure, "Power spectrum").max() == pm.power_spectrum(LEAVES).max()
    curve = figure.axes[5].child_axes[0].lines[0]
    assert curve.get_ydata().tolist() == scores["spectrum"]


def test_the_text_can_be_read_at_a_journals_width():
    figure = pm.explain(LEAVES)
    figure.draw_without_rendering()
    texts = [text for text in figure.findobj(Text) if text.get_text()]
    assert figure.get_figwidth() == 7.2 and min(text.get_size() for text in texts) >= 7
    for axes in figure.axes:
        assert axes.xaxis.label.get_window_extent().x1 <= axes.get_window_extent().x1 + 5


def test_the_maps_of_the_standard_measures():
    image = np.zeros((256, 256), np.uint8)
    image[41:121, 21:101] = 255
    figure, (scores,) = pm.explain(image), pm.score(image, "layout").to_pylist()
    assert picture(figure, "Symmetry").mean() == pytest.approx(100 * 2 * 80**2 / 256**2)
    assert panels(figure)[f"Balance: {number(scores['balance'])}"].lines[0].get_xydata().tolist() == [[60.5, 80.5]]
    assert picture(figure, "Fractal").sum() == 4 * 40
    for title, scale in ("Self-similarity", 1), ("Edge entropy", 346 / 256):  # red where it grows lighter to the right
        colours = picture(figure, title)[int(80 * scale)]
        assert colours[int(21 * scale)].tolist() == [pytest.approx(1, abs=0.01), 0, 0]
        assert not colours[int(60 * scale)].any()


def test_each_reconstruction_holds_its_share_of_the_power():
    lightness = reference.lightness(LEAVES)
    rebuilt = [axes for title, axes in panels(pm.explain(LEAVES)).items() if title.endswith("of the power")]
    counts = np.array(pm.measure(LEAVES, "complexity")["complexity_levels"][0][::-1]) * lightness.size
    assert len(rebuilt) == 9
    for k, (axes, count) in enumerate(zip(rebuilt, counts, strict=True), 1):
        lost = np.mean((axes.images[0].get_array() - lightness) ** 2) / lightness.var()
        assert 0.98 * 2.0**-k < lost < 1.001 * 2.0**-k
        assert axes.get_xlabel().startswith(f"{count:,.0f} coefficients")


@pytest.mark.parametrize(("degrees", "colour"), [(0, (1, 0, 0)), (90, (0, 1, 1))])
def test_level_edges_are_red_and_upright_ones_cyan(degrees, colour):
    (image,) = pm.explain(grating((256, 256), 16, degrees)).axes[3].images
    (direction,) = np.unique(image.get_array().compressed())
    assert direction != NO_EDGE
    assert image.to_rgba(direction)[:3] == pytest.approx(colour, abs=0.05)


def test_the_map_of_parts_has_the_pieces_that_are_counted():
    labels = pm.segment([LEAVES, noise((100, 100)), np.zeros((9, 9, 3), np.uint8)])
    for modes, parts, count in zip(labels, part_map(labels), count_parts(labels)[0], strict=True):
        pieces = label(modes, background=-1, connectivity=2).ravel()
        _, firsts, sizes = np.unique(pieces, return_index=True, return_counts=True)
        assert np.array_equal(parts.ravel(), np.where(sizes > 10, firsts, NO_PART)[pieces - 1])
        assert len(set(parts.ravel()) - {NO_PART}) == count


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("image", [np.zeros((1, 1, 3), np.uint8), np.full((20, 20, 3), 9, np.uint8), noise((2, 90))])
def test_degenerate_images_are_drawn(image, tmp_path):
    pm.explain(image, tmp_path / "figure.png", size="native", dpi=30)
    with Image.open(tmp_path / "figure.png") as written:
        assert written.width == 216


@pytest.mark.filterwarnings("error")
def test_an_image_is_chosen_by_its_id_and_names_stay_text(tmp_path):
    name = r"$broken^^{$ 猫.png"
    with zipfile.ZipFile(tmp_path / "in.zip", "w") as archive:
        for member, pixels in {"a.png": noise((8, 8)), name: LEAVES}.items():
            with archive.open(member, "w") as file:
                Image.fromarray(pixels).save(file, "PNG")
    figure = pm.explain(tmp_path / "in.zip", tmp_path / "figure.pdf", id=name)
    assert figure.get_suptitle() == r"$broken^^{$ \u732b.png"
    assert np.array_equal(picture(figure, "As scored"), LEAVES)
    assert (tmp_path / "figure.pdf").read_bytes().startswith(b"%PDF")
    for keywords, message in (({}, "there are 2 images"), ({"id": "b.png"}, "no image has the id")):
        with pytest.raises(pm.PixmetricsError, match=message):
            pm.explain(tmp_path / "in.zip", **keywords)


def test_mistakes_lose_nothing(tmp_path):
    Image.fromarray(LEAVES).save(path := tmp_path / "in.png")
    (tmp_path / "bad.png").write_text("not an image")
    before = path.read_bytes()
    for image, output, keywords, message in (
        (path, path, {}, "would replace an input"),
        (tmp_path, path, {"id": "in.png"}, "would replace an input"),
        (path, tmp_path / "out.txt", {}, "must end in"),
        (path, tmp_path / "out.png", {"dpi": 0}, "dpi must be"),
        (tmp_path / "bad.png", tmp_path / "out.png", {}, "not an image"),
    ):
        with pytest.raises(pm.PixmetricsError, match=message):
            pm.explain(image, output, **keywords)
    assert path.read_bytes() == before
    assert sorted(file.name for file in tmp_path.iterdir()) == ["bad.png", "in.png"]


def test_the_command(tmp_path):
    Image.fromarray(LEAVES).save(tmp_path / "in.png")
    done = call("explain", "in.png", "--dpi", 50, "--size", 64, cwd=tmp_path)
    assert (done.stdout, done.stderr.splitlines()[-1]) == ("", "Wrote explain.png.")
    assert Image.open(tmp_path / "explain.png").width == 360


def test_a_map_has_the_scores_of_the_tiles():
    figure = pm.explain(LEAVES, map="congestion,luminance_sd", tiles=(2, 4))
    scores = pm.measure(LEAVES, "congestion,luminance", tiles=(2, 4))
    assert list(panels(figure)) == ["As scored, 256×256", "feature_congestion", "luminance_sd"]
    for column in ("feature_congestion", "luminance_sd"):
        picture, colours = panels(figure)[column].images
        assert np.array_equal(colours.get_array(), scores[column][0])
        assert list(colours.get_extent()) == list(picture.get_extent())


def test_a_sliver_of_a_mask_does_not_set_the_scale():
    mask = np.tile(np.arange(256) < 130, (256, 1))
    drawn = panels(pm.explain(LEAVES, map="complexity", tiles=(1, 4), mask=mask))["complexity"].images[1].get_array()
    assert drawn.mask.tolist() == [[False, False, True, True]]


@pytest.mark.parametrize("mask", ["masks", "masks/in.png"])
def test_a_figure_does_not_replace_a_mask(mask, tmp_path):
    (tmp_path / "masks").mkdir()
    Image.fromarray(LEAVES).save(tmp_path / "in.png")
    Image.new("L", (256, 256), 255).save(tmp_path / "masks/in.png")
    with pytest.raises(pm.PixmetricsError, match="replace an input"):
        pm.explain(tmp_path / "in.png", tmp_path / "masks/in.png", mask=tmp_path / mask)


def test_a_map_of_ones_own_metric_has_eight_tiles_a_side():
    @pm.metric()
    def redness(planes):
        return planes.pixels[..., 0].mean(axis=(1, 2))

    drawn = panels(pm.explain(LEAVES, map=redness))["redness"].images[1].get_array()
    assert np.array_equal(drawn, LEAVES[..., 0].reshape(8, 32, 8, 32).mean(axis=(1, 3)))


@pytest.mark.parametrize("columns", [(), "complexity"])
def test_nothing_outside_a_mask_is_drawn(columns, tmp_path):
    disc = np.hypot(*np.ogrid[-128:128, -128:128]) < 90
    for name, image in {"a": LEAVES, "b": np.where(disc[..., None], LEAVES, 255 - LEAVES)}.items():
        figure = pm.explain(image, tmp_path / f"{name}.png", mask=disc, map=columns, dpi=40)
    assert (tmp_path / "a.png").read_bytes() == (tmp_path / "b.png").read_bytes()
    assert np.array_equal(picture(figure, "As scored")[disc], LEAVES[disc])
    if not columns:
        assert f"Parts: {number(pm.measure(LEAVES, 'parts', mask=disc)['parts'][0])}" in panels(figure)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"map": "congestoin"}, "did you mean congestion"),
        ({"map": "hash"}, "not one number for each tile"),
        ({"tiles": 4}, "name its column"),
        ({"map": "fractal", "tiles": 64}, "no value in any tile of 4×4 pixels: it has none where"),
    ],
)
def test_a_map_that_cannot_be_drawn(keywords, message):
    with pytest.raises(pm.PixmetricsError, match=message):
        pm.explain(LEAVES, **keywords)
