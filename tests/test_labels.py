"""Enrichment and contrast of labels."""

import json

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image
from scipy import stats

import pixmetrics as pm
from pixmetrics.viewing.label_files import read_hierarchy
from tests.commands import call

NAMES = [f"{number}.jpg" for number in range(200)]
WORDS = ["cat", "dog", "no", "sky", "sea", *(f"rare {k}" for k in range(25))]
HIERARCHY = {
    "things": {"animal": ["Cat", "dog"], "answer": ["no"]},
    "stuff": {"nature": ["sky", "sea"], "ore": ["tin"]},
}


def made_up():
    random = np.random.default_rng(0)
    chances = np.append([0.15, 0.2, 0.3, 0.5, 0.4], [0.03] * 25)
    return {
        name: [word for word, has in zip(WORDS, random.random(30) < chances, strict=True) if has] + ["cat"] * (row < 25)
        for row, name in enumerate(NAMES)
    } | {NAMES[-1]: []}


LABELS = made_up()


def count(names, *words):
    return sum(any(word in LABELS[name] for word in words) for name in names)


@pytest.mark.parametrize("among", [None, NAMES[:90]])
def test_enrichment_is_scipys(among):
    rows = pm.label_enrichment(LABELS, NAMES[:30], among=among).to_pylist()
    others = (among or NAMES)[30:]
    assert {row["label"] for row in rows} == {word for word in WORDS if count(among or NAMES, word)}
    for row in rows:
        inside, outside = count(NAMES[:30], row["label"]), count(others, row["label"])
        cells = [[inside, 30 - inside], [outside, len(others) - outside]]
        assert row["p"] == pytest.approx(stats.fisher_exact(cells, alternative="greater").pvalue, rel=1e-9, abs=0)
        assert (row["with_chosen"], row["with_all"], row["n_all"]) == (inside, inside + outside, 30 + len(others))
    assert [row["p_adjusted"] for row in rows] == pytest.approx(stats.false_discovery_control([r["p"] for r in rows]))
    assert [row["label"] for row in rows if row["significant"]] == ["cat"]


def test_contrast_is_scipys(caplog):
    rows = pm.category_contrast(LABELS, NAMES[:30], NAMES[30:], hierarchy=HIERARCHY, test="chi2").to_pylist()
    *tested, absent = rows
    assert (absent["category"], absent["p"], absent["significant"]) == ("ore", None, False)
    for row in tested:
        words = {"animal": ["cat", "dog"], "answer": ["no"], "nature": ["sky", "sea"]}[row["category"]]
        a, b = count(NAMES[:30], *words), count(NAMES[30:], *words)
        test = stats.chi2_contingency([[a, 30 - a], [b, 170 - b]], correction=False)
        expected = [test.statistic, test.pvalue, min(4 * test.pvalue, 1), test.expected_freq.min(), a / 30 - b / 170]
        found = [row[name] for name in ("chi2", "p", "p_adjusted", "least_expected", "difference")]
        assert found == pytest.approx(expected, rel=1e-9, abs=0)
    assert [row["category"] for row in rows if row["significant"]] == ["animal"]
    assert "25 of 30 labels are in no category" in caplog.text


def false_alarms(labels, size, runs):
    random, names = np.random.default_rng(0), list(labels)
    tables = (pm.label_enrichment(labels, random.choice(names, size, replace=False)) for _ in range(runs))
    return sum(any(table["significant"].to_pylist()) for table in tables)


def test_random_images_are_seldom_enriched():
    assert false_alarms(LABELS, 50, 300) <= 0.05 * 300


def test_published_labels(data):
    labels = json.loads((data / "labels" / "cloud_vision.json").read_text())
    assert false_alarms(labels, 100, 100) <= 0.05 * 100
    tree = data / "labels" / "cocostuff_hierarchy.yaml"
    categories = read_hierarchy(tree)
    assert (len(categories), sum(map(len, categories.values()))) == (27, 182)
    coco = [name for name in labels if name.startswith("COCO")]
    assert len(pm.category_contrast(labels, coco, set(labels) - set(coco), hierarchy=tree)) == 27


def test_forms_of_labels_agree(tmp_path):
    scored = {name: [*([word, 0.9] for word in words), ["haze", 0.3]] for name, words in LABELS.items()}
    (tmp_path / "pairs.json").write_text(json.dumps(scored), "utf-8-sig")
    lines = [f"{name};{word};{score}".replace(";0.", ";0,") for name, pairs in scored.items() for word, score in pairs]
    (tmp_path / "long.csv").write_text("\r\n".join(["File;Label;Score", *lines]))
    (tmp_path / "wide.csv").write_text("\n".join(["id,labels", *(f"{n},{'; '.join(w)}" for n, w in LABELS.items())]))
    forms = [
        (tmp_path / "pairs.json", {"least_score": 0.5}),
        (tmp_path / "long.csv", {"least_score": 0.5, "columns": {"image": "File"}}),
        ({name: dict(pairs) for name, pairs in scored.items()}, {"least_score": 0.5}),
        ({name: [{"description": w, "score": 1} for w in words] for name, words in LABELS.items()}, {}),
        (tmp_path / "wide.csv", {}),
        (pa.table({"image": NAMES, "label": list(LABELS.values())}), {}),
    ]
    for labels, keywords in forms:
        assert pm.label_enrichment(labels, NAMES[:30], **keywords).equals(pm.label_enrichment(LABELS, NAMES[:30]))


def test_forms_of_sets_agree(tmp_path, caplog):
    (folder := tmp_path / "chosen" / "deeper").mkdir(parents=True)
    for name in NAMES[:4]:
        Image.new("RGB", (8, 8)).save(folder / name)
    (tmp_path / "names.txt").write_text("\r\n".join(["", *(f"C:\\photos\\{name}" for name in NAMES[:4]), "other.jpg"]))
    pm.score_corpus(folder, tmp_path / "scores", ["luminance"], device="cpu", workers=1)
    expected = pm.label_enrichment(LABELS, NAMES[:4] * 2)
    frame = pa.table({"image": NAMES[:4]}).to_pandas()
    for chosen in (folder.parent, tmp_path / "names.txt", tmp_path / "scores", frame, frame["image"]):
        assert pm.label_enrichment(LABELS, chosen).equals(expected)
    assert "not in the labels: 1 image (other.jpg)" in caplog.text
    nearest = pa.table({"id": ["a", "b", "c"], "nearest_id": [NAMES[:3], None, NAMES[2:4]]})
    assert pm.label_enrichment(LABELS, nearest, among=pa.table({"id": NAMES}), id_column="nearest_id").equals(expected)


def test_accents_as_macos_stores_them():
    assert pm.label_enrichment({"\xe9.jpg": ["cat"], "b.jpg": []}, ["e\u0301.jpg"])["with_chosen"].to_pylist() == [1]


def test_forms_of_hierarchies_agree(tmp_path):
    (tmp_path / "h.yaml").write_text("top:\n  animal: [cat, dog]\nanswer:\n  - no\n")
    (tmp_path / "h.json").write_text('{"top": [{"animal": ["cat", "dog"]}], "answer": "no"}')
    (tmp_path / "h.csv").write_text("Label,Category\ncat,animal\ndog,animal\nno,answer\n")
    for ending in ("yaml", "json", "csv"):
        assert read_hierarchy(tmp_path / f"h.{ending}") == {"animal": {"cat", "dog"}, "answer": {"no"}}


def test_mistakes_are_named(tmp_path):
    (tmp_path / "cut.json").write_text('{"a": [')
    mistakes = {
        "cut.json cannot be read": lambda: pm.label_enrichment(tmp_path / "cut.json", NAMES),
        "a has the label": lambda: pm.label_enrichment({"a": [[1, 2, 3]]}, ["a"]),
        "has no score": lambda: pm.label_enrichment(LABELS, NAMES, least_score=0.5),
        "it has 'x.png', and they have '0.jpg'": lambda: pm.label_enrichment(LABELS, ["x.png"]),
        "a/1.jpg and b/1.jpg are both 1.jpg": lambda: pm.label_enrichment(LABELS, ["a/1.jpg", "b/1.jpg"]),
        "x could be a/x or b/x": lambda: pm.label_enrichment({"a/x": ["cat"], "b/x": []}, ["x"]),
        "must also be in": lambda: pm.label_enrichment(LABELS, NAMES[:5], among=NAMES[1:]),
        "with the column 'file'": lambda: pm.label_enrichment(LABELS, pa.table({"id": NAMES}), id_column="file"),
        r"both sets hold 1 image \(4.jpg\)": lambda: pm.category_contrast(LABELS, NAMES[:5], NAMES[4:]),
        "has none of these labels": lambda: pm.label_enrichment(LABELS, NAMES, hierarchy={"ore": ["tin"]}),
    }
    for message, attempt in mistakes.items():
        with pytest.raises(pm.PixmetricsError, match=message):
            attempt()


def test_the_command(tmp_path):
    files = {"l.json": json.dumps(LABELS), "h.json": json.dumps(HIERARCHY)}
    for name, text in (files | {"a.txt": "\n".join(NAMES[:30]), "b.csv": "\n".join(["id", *NAMES[30:]])}).items():
        (tmp_path / name).write_text(text)
    done = call("labels", "l.json", "a.txt", cwd=tmp_path)
    assert done.stdout.splitlines()[1].startswith(f'"cat",{count(NAMES[:30], "cat")},30,')
    assert done.stderr == "Enriched: 1 of 30 labels, at 0.05.\n"
    done = call("labels", "l.json", "a.txt", "--versus", "b.csv", "--hierarchy", "h.json", "-o", "c.csv", cwd=tmp_path)
    assert done.stderr.endswith("Different: 1 of 4 categories, at 0.05.\n")
    assert (tmp_path / "c.csv").read_text().splitlines()[1].startswith('"animal",')


def test_several_labels_in_a_cell():
    def enrichment(cells):
        return pm.label_enrichment(pa.table({"image": ["a", "b", "c"], "label": cells}), ["a"])

    expected = enrichment(["sky; café", "sky; tree", "cafe\N{COMBINING ACUTE ACCENT}"])
    assert len(expected) == 3 and enrichment(["['sky', 'café']", '["sky", "tree"]', "['café']"]).equals(expected)
    assert len(enrichment(["tench, Tinca tinca", "tench, Tinca tinca", "goldfish, Carassius"])) == 2
    with pytest.raises(pm.PixmetricsError, match="not commas"):
        enrichment(["sky, café", "sky, tree", "tree, café"])
