"""From two tables to viewed and control patches."""

import io
import subprocess
import sys
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
import scipy.io
from PIL import Image

import pixmetrics as pm
from pixmetrics.tables.reading import read_table
from pixmetrics.viewing import gaze as gaze_module
from pixmetrics.viewing import patches
from tests import eyes
from tests.commands import call

DISC = np.pi / 9  # the share of a patch that a whole disc fills


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A folder of photographs, the samples, the trials, and the fixations as a tracker would list them."""
    folder = tmp_path_factory.mktemp("study")
    samples, trials = eyes.experiment(folder)
    found = pm.gaze(samples, trials, y="up", images=folder, draw=[]).fixations.to_pandas()
    found[["start", "end"]] += trials["onset"].to_numpy()[found["trial"].astype(int) - 1, None]
    return folder, samples.to_pandas(), trials.to_pandas(), found


def gaze(eye, trials, folder, **keywords):
    return pm.gaze(eye, trials, **{"y": "up", "images": folder, "draw": []} | keywords)


def pixels(shard):
    return [np.asarray(Image.open(io.BytesIO(file))) for file in shard["patch"].to_pylist()]


def red(shard):
    return [np.mean(patch[..., 0] > 127) for patch in pixels(shard)]


def reasons(viewing):
    return {row["trial"]: row["reason"] for row in viewing.trials.to_pylist() if row["reason"]}


def assert_planted(viewing, count=8):
    assert red(viewing.viewed) == pytest.approx([DISC] * count, abs=0.01)
    assert red(viewing.control) == [0] * count


@pytest.mark.parametrize("y", ["up", "down"])
@pytest.mark.parametrize(
    ("time_unit", "per_second", "per_degree", "centre"),
    [("s", 1, 1, (0, 0)), ("ms", 1e3, 32.3, (512, 384)), ("us", 1e6, (0.025, 0.04), (0.5, 0.5))],
)
def test_the_viewed_patch_holds_the_object(y, time_unit, per_second, per_degree, centre, tmp_path):
    tables = eyes.experiment(tmp_path, y=y, per_degree=per_degree, centre=centre, per_second=per_second)
    viewing = gaze(*tables, tmp_path, y=y, time_unit=time_unit, per_degree=per_degree, centre=centre)
    assert_planted(viewing)
    for patch in pixels(viewing.viewed):
        assert patch.shape == (75, 75, 3)
        assert np.argwhere(patch[..., 0]).mean(0) == pytest.approx([37, 37], abs=1)
    assert viewing.trials["start"].to_pylist() == pytest.approx([0.24] * 8, abs=0.02)


def test_the_wrong_direction_misses_it(study):
    folder, _, trials, found = study
    assert max(red(gaze(found, trials, folder, y="down").viewed)) < DISC / 2


def test_controls_are_a_seeded_permutation_of_other_photographs(study):
    folder, _, trials, found = study
    trials = trials.assign(image=["0.png"] * 4 + ["1.png", "1.png", "./2.png", "2.png"])
    first, again, other = (gaze(found, trials, folder, seed=seed) for seed in (0, 0, 1))
    assert first.control.equals(again.control)
    assert first.trials["control_trial"] != other.trials["control_trial"]
    assert first.viewed.drop_columns(["patch", "cut_from"]).equals(first.control.drop_columns(["patch", "cut_from"]))
    viewed, control = (np.array([patch[0, 0, 1] for patch in pixels(s)]) for s in (first.viewed, first.control))
    assert (viewed != control).all()
    assert sorted(viewed) == sorted(control)
    assert [f"{green // 10}.png" for green in control] == [
        n.lstrip("./") for n in first.control["cut_from"].to_pylist()
    ]


def test_the_control_is_the_same_square_of_the_photograph(study, tmp_path):
    _, _, trials, found = study
    for name in trials["image"]:
        Image.fromarray(np.random.default_rng(0).integers(0, 256, (300, 400, 3), np.uint8)).save(tmp_path / name)
    viewing = gaze(found, trials, tmp_path)
    assert len(viewing.viewed) == 8
    assert viewing.viewed["patch"] == viewing.control["patch"]


def test_controls_when_photographs_are_few_or_small(study):
    folder, _, trials, found = study
    assert len(gaze(found, trials.assign(image=["0.png"] * 7 + ["1.png"]), folder).control) == 8
    assert Counter(r[:10] for r in reasons(gaze(found, trials.assign(image="0.png"), folder)).values()) == {
        "no control": 8
    }
    viewing = gaze(found, trials.assign(size=[16, 16, 16, 11, 16, 11, 16, 16]), folder)
    assert len(viewing.control) == 8
    assert {viewing.trials["control_trial"][row].as_py() for row in (0, 1, 6, 7)}.isdisjoint({"4", "6"})


def test_sizes_by_either_side_and_photographs_that_are_turned_or_stretched(study, tmp_path):
    folder, _, trials, found = study
    for sides in ({"width": 16}, {"height": 12}, {"width": 16, "height": 12}):
        assert_planted(gaze(found, trials.drop(columns="size").assign(**sides), folder))
    exif = Image.Exif()
    exif[274] = 6
    for name in trials["image"]:
        Image.open(folder / name).resize((200, 600)).rotate(90, expand=True).save(tmp_path / name, exif=exif)
    assert_planted(gaze(found, trials, tmp_path, trial_columns={"width": 16, "height": 12}))


def test_each_photograph_is_decoded_once(study, monkeypatch):
    folder, _, trials, found = study
    decoded, decode = [], patches.decode
    monkeypatch.setattr(patches, "decode", lambda path, options: decoded.append(path.name) or decode(path, options))
    assert len(gaze(found, trials.assign(image=["0.png", "1.png"] * 4), folder, draw=[2]).viewed) == 8
    assert sorted(decoded) == ["0.png", "1.png"]


@pytest.mark.parametrize(
    ("fixations", "expected"),
    [
        ([(-0.5, -0.2, 3), (-0.15, 0.2, 0), (0.24, 0.5, 2)], 0.24),  # a saccade before the onset
        ([(-0.5, -0.01, 3), (0.03, 0.2, 0), (0.24, 0.5, 2)], 0.24),  # one in flight at the onset
        ([(0.01, 0.2, 0), (0.24, 0.5, 2)], 0.24),  # the recording starts at the onset
        ([(-0.2, 0.1, 0), (0.4, 0.5, 0.2), (0.54, 0.9, 2)], 0.54),  # a blink in place
        ([(-0.2, 0.1, 0), (0.6, 0.9, 2)], "first saccade not seen"),
        ([(0.3, 0.5, 1), (0.54, 0.9, 2)], "first saccade not seen"),  # lost at the onset
        ([(-0.3, -0.1, 0), (0.3, 0.5, 1), (0.54, 0.9, 2)], "first saccade not seen"),
        ([(-0.2, 0.1, None), (0.14, 0.5, 1), (0.54, 0.9, 2)], "missing value"),
        ([(-0.2, 0.9, 0)], "no saccade"),
        ([(-0.2, 1.1, 0), (1.14, 1.5, 2)], "no saccade"),  # after the image had gone
        ([(0.15, 0.4, 2), (0.44, 0.7, 4)], "first saccade not seen"),
        ([(-0.2, 0.2, 0), (0.24, 0.5, 6.6)], "patch outside the photograph"),
    ],
)
def test_which_fixation_is_viewed(fixations, expected, study):
    rows = [{"trial": t, "start": a, "duration": b - a, "x": x, "y": 0} for t in (1, 2) for a, b, x in fixations]
    constants = {"onset": 0, "offset_x": 0, "offset_y": 0, "duration": 1}
    row = gaze(pa.Table.from_pylist(rows), study[2][:2], study[0], trial_columns=constants).trials.to_pylist()[0]
    assert (row["reason"].partition(":")[0] if row["reason"] else row["start"]) == expected


def test_each_fault_names_its_trial_and_the_rest_are_finished(tmp_path):
    samples, trials = (table.to_pandas() for table in eyes.experiment(tmp_path, 16))
    (tmp_path / "cut.png").write_bytes((tmp_path / "0.png").read_bytes()[:200])
    (tmp_path / "text.png").write_text("no image")
    trials.loc[:2, "image"] = ["absent.png", "cut.png", "text.png"]
    trials.loc[3, "offset_x"], trials.loc[4, "onset"], trials.loc[5, "size"] = None, 0, 800
    samples.loc[450 * 6 + 9, "time"] -= 1
    samples.loc[samples["trial"] == 8, "x"] = -32768
    samples["y"] = samples["y"].astype(str).mask(samples.index == 450 * 8, "12 px").mask(samples.index == 7000, ".")
    samples["trial"] = samples["trial"].replace(10, 99)
    trials.loc[11, "trial"] = 11
    viewing = gaze(samples, trials, tmp_path, draw=[1, 2, 4, 8, 99])
    expected = {
        "1": "missing image", "2": "unreadable image", "3": "not an image", "4": "gives it no offset_x",
        "5": "onset not recorded", "6": "800, is not a size", "7": "time runs backwards: in row 2710",
        "8": "no usable sample", "9": "y is '12 px' in row 3601", "10": "no usable sample", "11": "listed twice",
        "99": "not listed", "12": "not listed",
    }  # fmt: skip
    assert reasons(viewing).keys() == expected.keys()
    for trial, reason in reasons(viewing).items():
        assert expected[trial] in reason
    assert viewing.viewed["id"].to_pylist() == ["13", "14", "15", "16"]
    assert_planted(viewing, 4)


def test_uneven_clocks_dropped_rows_and_codes_for_a_loss(tmp_path):
    samples, trials = eyes.experiment(tmp_path, 2, rate=2000, per_second=1000, per_degree=30, centre=(500, 400))
    samples = samples.to_pandas().drop(range(900, 1000))
    samples["time"] = samples["time"].astype(int)  # each timestamp comes twice
    samples.loc[0, "time"] = -1e12
    samples.loc[2800:2850, ["x", "y"]] = 0
    viewing = gaze(samples, trials, tmp_path, time_unit="ms", per_degree=30, centre=(500, 400))
    assert_planted(viewing, 2)
    assert len(viewing.fixations) == 8  # each loss divides a fixation in two


def test_workers_change_nothing(study, monkeypatch):
    folder, samples, trials, _ = study
    monkeypatch.setattr(gaze_module, "_SECONDS_FOR_A_PROCESS", 1)
    one, two = (gaze(samples, trials, folder, workers=workers) for workers in (1, 2))
    assert one.fixations.equals(two.fixations)
    assert one.control.equals(two.control)


def test_names_of_columns_and_trials_named_by_two(study):
    folder, _, trials, found = study
    found = found.rename(columns={"x": "Gaze X [°]", "y": "Y", "trial": "n"}).assign(subject="M")
    trials = trials.rename(columns={"image": "file", "offset_x": "Offset X"}).assign(subject="M", id=5)
    names = {"eye_columns": {"x": "Gaze X [°]", "trial": "subject+n"}}
    viewing = gaze(found, trials, folder, **names, trial_columns={"image": "file", "trial": "subject+trial"})
    assert_planted(viewing)
    row = viewing.viewed.select(["id", "trial", "image", "file", "input_id"]).to_pylist()[0]
    assert row == {"id": "M/1", "trial": 1, "image": "0.png", "file": "0.png", "input_id": 5}


def test_every_format_gives_the_same(study, tmp_path):
    folder, _, trials, found = study
    for name, table in {"eye": found, "trials": trials}.items():
        table.to_parquet(tmp_path / f"{name}.parquet")
        text = table.to_csv(index=False, sep=";", decimal=",", lineterminator=";;\r\n")
        (tmp_path / f"{name}.csv").write_text(f"\ufeffMonkey M, day 2;;\r\n\r\n{text};;;\r\n", "utf-8", newline="")
        columns = {column: table[column].to_numpy() for column in table} | {
            "trial": table["trial"].astype(float).values
        }
        scipy.io.savemat(tmp_path / f"{name}.mat", {"data": columns})
    clean = gaze(found, trials, folder)
    for ending in ("csv", "parquet", "mat"):
        viewing = gaze(tmp_path / f"eye.{ending}", tmp_path / f"trials.{ending}", folder)
        assert viewing.trials.equals(clean.trials)
        assert viewing.control.to_pydict() == clean.control.to_pydict()


def test_a_lund_file_is_read_by_naming_its_columns(data, study):
    path = data / "gaze" / "UH47_img_Europe_labelled_MN.mat"
    keywords = {"eye_columns": {"trial": 1, "time": "pos.1", "x": "pos.4", "y": "pos.5"}, "centre": (512, 384)}
    keywords |= {"trial_columns": {"onset": "first"}, "time_unit": "us", "per_degree": 1 / 0.031, "y": "down"}
    found = np.column_stack(gaze(path, study[2][:1], study[0], **keywords).fixations.select(["start", "end"]).columns)
    rate, degrees, _ = eyes.lund(path)
    evenly = np.column_stack(pm.fixations(*degrees.T, rate).columns)
    assert np.mean(eyes.covered(found, time := np.arange(0, 10, 0.01)) == eyes.covered(evenly, time)) > 0.95


def test_mistakes_are_named(study):
    folder, samples, trials, found = study
    mistakes = {
        "has no column 'Gaze', only trial, time, x, y: use --eye-columns x=NAME": {"eye_columns": {"x": "Gaze"}},
        "did you mean offset_x": {"trial_columns": {"offsetx": "a"}},
        "no trial in common: the first has 77, and the second 1, 2, 3": {"eye_columns": {"trial": 77}},
        "must be a local folder": {"output": folder / "patches.csv"},
        "y must be up or down": {"y": "left"},
        "centre must be 2 numbers": {"centre": "512"},
        "per_degree must be above 0": {"per_degree": 0},
        "unknown trial '9'": {"draw": [9]},
    }
    for message, keywords in mistakes.items():
        with pytest.raises(pm.PixmetricsError, match=message):
            gaze(samples, trials, folder, **keywords)
    with pytest.raises(pm.PixmetricsError, match="no column 'offset_y'"):
        gaze(samples, trials.drop(columns="offset_y"), folder)
    with pytest.raises(pm.PixmetricsError, match="has width and size: name the one in degrees"):
        gaze(samples, trials.assign(width=128), folder)
    for eye in (samples, found):
        assert "check --time-unit" in reasons(gaze(eye, trials, folder, time_unit="ms"))["1"]


@pytest.mark.parametrize("y", ["up", "down"])
def test_the_picture_shows_the_patch_on_the_object(y, tmp_path):
    samples, trials = eyes.experiment(tmp_path, 2, y=y)
    (tmp_path / "0.png").rename(tmp_path / "$^$.png")
    trials = trials.set_column(1, "image", [["$^$.png", "1.png"]])
    figure = gaze(samples, trials, tmp_path, y=y, draw="1").pictures["1"]
    figure.savefig(file := io.BytesIO(), dpi=figure.dpi)
    screen, shown = figure.axes[0], np.asarray(Image.open(file))[::-1]
    column, row = screen.transData.transform(np.add(screen.patches[0].get_center(), (-0.6, 0))).astype(int)
    assert shown[row, column, :3].tolist() == [255, 0, 90]
    assert screen.yaxis_inverted() == (y == "down")


@pytest.mark.parametrize(("kind", "start"), [("pdf", b"%PDF"), ("svg", b"<?xml")])
def test_pictures_can_be_saved_for_a_journal(study, tmp_path, kind, start):
    folder, _, trials, found = study
    gaze(found, trials, folder, output=tmp_path, draw=[3], figure_format=kind)
    assert (tmp_path / f"trial-3.{kind}").read_bytes().startswith(start)
    with pytest.raises(pm.PixmetricsError, match="figure format"):
        gaze(found, trials, folder, figure_format="gif")


def test_a_notebook_shows_the_pictures(study):
    folder, _, trials, found = study
    assert '<img alt="Trial 3"' in gaze(found, trials, folder, draw=[3])._repr_html_()


def test_nothing_but_an_earlier_run_is_replaced(study, tmp_path):
    folder, _, trials, found = study
    gaze(found, trials, folder, output=tmp_path, draw=[3])
    (tmp_path / "notes.txt").write_text("mine")
    gaze(found, trials, folder, output=tmp_path)
    names = ["_gaze.json", "control.arrow", "fixations.csv", "notes.txt", "trials.csv", "viewed.arrow"]
    assert sorted(path.name for path in tmp_path.iterdir()) == names
    with pytest.raises(pm.PixmetricsError, match="would replace an input"):
        gaze(tmp_path / "fixations.csv", trials, folder, output=tmp_path)
    with pytest.raises(pm.PixmetricsError, match="already holds files"):
        gaze(found, trials, folder, output=folder)


def test_the_command_makes_shards_that_score_takes(study, tmp_path):
    folder, samples, trials, _ = study
    pq.write_table(pa.table(samples.rename(columns={"x": "x, left"})), tmp_path / "eye.parquet")
    pyarrow.csv.write_csv(pa.table(trials.replace("7.png", "gone.png")), tmp_path / "trials.csv")
    flags = ["--y", "up", "--images", folder, "--eye-columns", "x=x, left,y=y", "--draw", 2, "--strict"]
    done = call("gaze", "eye.parquet", "trials.csv", "-o", "out", *flags, status=1, cwd=tmp_path)
    assert "1 trial left out, missing image\n  trial 8: " in done.stderr
    assert "Found 24 fixations, and cut patches from 7 of 8 trials." in done.stderr
    assert (tmp_path / "out" / "trial-2.png").exists()
    assert len(read_table(tmp_path / "out" / "fixations.csv")) == 24
    viewed, control = (
        pm.score(tmp_path / "out" / f"{name}.arrow", ["luminance"], keep="trial,image,session", device="cpu")
        for name in ("viewed", "control")
    )
    assert viewed["id"] == control["id"]
    assert viewed["session"].to_pylist() == trials["session"][:7].tolist()
    assert min(viewed["luminance_sd"].to_pylist()) > 5 > max(control["luminance_sd"].to_pylist())


def test_scoring_and_the_command_line_do_not_import_it():
    code = (
        "import sys, pixmetrics.cli; pixmetrics.score; assert not {'pixmetrics.viewing', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_saccade_at_the_start_of_the_record_is_not_passed_over(tmp_path):
    samples, trials = (table.to_pandas() for table in eyes.experiment(tmp_path, 3))
    trials.loc[0, "onset"] = 100.29  # 10 ms before its first saccade
    viewing = gaze(samples[samples["time"] >= 100.29], trials, tmp_path)
    assert list(reasons(viewing)) == ["1"] and reasons(viewing)["1"].startswith("first saccade not seen")


def test_a_run_with_no_patch_does_not_replace_one_that_has_some(tmp_path):
    tables, keywords = eyes.experiment(tmp_path, 2), {"images": tmp_path, "y": "up", "draw": []}
    pm.gaze(*tables, tmp_path / "out", **keywords)
    before = {path: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    with pytest.raises(pm.PixmetricsError, match=r"left as it was\. The first: unlikely times"):
        pm.gaze(*tables, tmp_path / "out", time_unit="ms", **keywords)
    assert before == {path: path.read_bytes() for path in (tmp_path / "out").iterdir()}


@pytest.mark.parametrize("shift", [-0.005, -0.002, -0.001, 0, 0.003])
def test_messages_among_the_samples_change_nothing(shift, tmp_path):
    samples, trials = (table.to_pandas() for table in eyes.experiment(tmp_path, 2))
    samples.loc[400:410, ["x", "y"]] = np.nan
    messages = samples[20::55].assign(time=lambda rows: rows["time"] + shift, x=np.nan, y=np.nan)
    logged = pd.concat([messages, samples]).sort_index(kind="stable")
    found, clean = (gaze(table, trials, tmp_path) for table in (logged, samples))
    assert not reasons(found)
    assert found.fixations == clean.fixations
