"""Figures of the tables that compare, summary and success give."""

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

import pixmetrics as pm
from pixmetrics.pictures.estimates import Estimates
from pixmetrics.results.reading import Result

ODD = "<b>$x$"


@pytest.fixture(scope="module")
def scores():
    random, step = np.random.default_rng(0), np.arange(120) % 4
    kind = np.repeat([ODD, "b", "c"], 40)
    return pa.table({"kind": kind, "step": 10 * step, "x": random.normal(step), "y": random.normal(kind == "c")})


def drawn(table, *names):
    return Estimates.of(Result(table)).only(names).figure()


def dots(axes):
    return np.vstack([line.get_xydata() for line in axes.lines if line.get_linestyle() == "None"])


def bars(axes):
    return np.vstack([each.get_segments() for each in axes.collections])


def test_a_comparison_has_its_own_effects_intervals_and_pairs_p(scores):
    table = pm.compare(scores, by="kind", metrics="x,y")
    (axes,), rows = drawn(table, "y").axes, table.to_pylist()[2:]
    assert dots(axes)[:, 0].tolist() == [row["simple_difference"] for row in rows]
    assert bars(axes)[..., 0].tolist() == [[r["simple_difference_low"], r["simple_difference_high"]] for r in rows]
    assert [text.get_text() for text in axes.texts] == ["adjusted p", *(f"{r['p_pair_adjusted']:.2g}" for r in rows)]
    assert axes.get_xlabel().endswith("against b")


def test_a_summary_runs_along_a_number_and_down_names(scores):
    table = pm.summary(scores, "kind,step")
    (axes,) = drawn(table, "x").axes
    assert dots(axes)[:, 1].tolist() == table["x_median"].to_pylist()
    assert abs(dots(axes)[:, 0] - table["step"].to_numpy()).max() < 4
    first, *_ = drawn(pm.summary(scores, "kind")).axes
    assert [label.get_text() for label in first.get_yticklabels()] == [ODD, "b", "c"]


def test_a_median_with_no_interval_does_not_look_exact(scores):
    figure = drawn(pm.summary(scores[:45], "kind"), "x")
    assert [line.get_markerfacecolor() == "none" for line in figure.axes[0].lines if len(line.get_xdata())] == [0, 1]
    assert "An open mark has none" in figure.get_supxlabel()


def test_only_a_run_that_succeeded_has_a_convergence():
    generation, noise = np.arange(400) // 10 % 20, np.random.default_rng(0).normal(size=400)
    responses = {"run": np.repeat(["flat", "up"], 200), "generation": generation}
    table = pm.success(pa.table(responses | {"score": noise + generation * (np.arange(400) >= 200)}))
    rise, convergence = drawn(table).axes
    assert sorted(dots(rise)[:, 0]) == table["rise"].to_pylist()
    assert [dot.tolist() for dot in dots(convergence) if dot[0] > 0] == [[table["convergence"][1].as_py(), 1]]


def test_a_report_draws_such_a_file(scores, tmp_path):
    pyarrow.csv.write_csv(pm.summary(scores, "kind"), path := tmp_path / "summary.csv")
    page = pm.report(path, tmp_path / "r.html", figure=tmp_path / "f.svg", plot="y").read_text("utf-8")
    assert "Medians" in page
    assert ODD not in page
    assert ">&lt;b&gt;$x$</text>" in (tmp_path / "f.svg").read_text("utf-8")
    with pytest.raises(pm.PixmetricsError, match="score 'z'"):
        pm.report(path, tmp_path / "r.html", figure=tmp_path / "f.svg", plot="z")


def test_other_tables_are_not_taken_for_estimates_and_crowds_are_refused(scores):
    assert Estimates.of(Result(scores)) is None
    with pytest.raises(pm.PixmetricsError, match="--where"):
        drawn(pm.summary({"name": [f"n{k}" for k in range(101)], "x": list(range(101))}, "name"))
