"""Groups and their effect sizes: computed for results, and read from a null run."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pixmetrics.core.errors import PixmetricsError, require
from pixmetrics.core.text import warn
from pixmetrics.pictures.groups import Group, groups_of, results_in
from pixmetrics.pictures.summaries import Score
from pixmetrics.results.reading import Result, is_stored
from pixmetrics.statistics.comparison import adjusted, compare
from pixmetrics.statistics.observations import Observations, has_tiles
from pixmetrics.surrogates.null import Null

_BY_MEDIANS = (
    "This run's p came from each image's distance to its surrogates' median, which finds effects where there are none"
    " if a null is skewed, tied or biased. Run it again in a new folder before you rely on it."
)


@dataclass
class Comparison:
    groups: list[Group]
    """The last is the baseline."""
    unit: str | None
    pair_by: str | None = None
    effects: dict[tuple[Group, str], dict[str, Any]] = field(default_factory=dict)
    """Rows of ``compare``, by group and column."""
    notes: list[str] = field(default_factory=list)
    null: dict[str, Any] | None = None
    """The kind and number of surrogates."""
    null_by_medians: bool = False
    """Whether the run was tested as 0.2.0 did."""
    singly: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By column, how single images stand against their own surrogates."""

    @classmethod
    def of(
        cls, results: Any, by: str | None, unit: str | None, pair_by: str | None, where: str | None, table: Any
    ) -> "Comparison":
        given = results_in(results)
        if any(map(_is_null_run, given)):
            require(len(given) == 1, "a null run is reported alone: to use its images' scores, give its observed/")
            require(not (by or unit or pair_by), "a null run has its own groups: drop --by, --unit and --pair-by")
            require(where is None and table is None, "a null run's tests are of all its rows: drop --where and --table")
            return cls._of_null_run(given[0])

        self = cls(groups_of(results, by, unit, pair_by, where=where, table=table), unit, pair_by)
        *others, baseline = self.groups
        require(others or not (unit or pair_by), "--unit and --pair-by need groups: give more results, or --by")
        for group in others:
            try:
                found = compare(*(Result(g.scored(), g.name) for g in (group, baseline)), unit=unit, pair_by=pair_by)
            except PixmetricsError as error:
                if unit or pair_by:  # the user asked for this very comparison
                    raise
                remarks = [f"There are no effect sizes for {group.name}, as {error}."]
                warn(remarks[0])  # as compare does its own notes
            else:
                remarks = Result(found).settings["comparison"]["notes"]
                self._add(group, found)
            self.notes += [remark for remark in remarks if remark not in self.notes]
        rows = list(self.effects.values())
        for row, p in zip(rows, adjusted([row["p"] for row in rows]), strict=True):  # over the groups as well
            row["p_adjusted"] = p
        return self

    @classmethod
    def _of_null_run(cls, run: Null | str | Path) -> "Comparison":
        require(isinstance(run, Null) or Path(run, "overall.parquet").exists(), f"{run} is unfinished: run it again")
        observed, surrogates, summary, overall = (
            Result(getattr(run, Path(name).stem) if isinstance(run, Null) else Path(run, name), name)
            for name in ("observed", "surrogates", "summary.parquet", "overall.parquet")
        )
        groups = [Group.of("observed", observed), Group.of("surrogates", surrogates)]
        self = cls(groups, overall.settings["unit"], null=surrogates.settings["null"])
        self._add(groups[0], overall.read())
        if not overall.find("margin") and self.effects:
            self.null_by_medians = True
            self.notes.append(_BY_MEDIANS)
        table = summary.read(["metric", "z", "p"])
        for metric in pc.unique(table["metric"]):
            z, p = (c.drop_null().to_numpy() for c in table.filter(pc.equal(table["metric"], metric)).columns[1:])
            self.singly[metric.as_py()] = {
                "z": np.median(z) if len(z) else None,
                "tested": len(p),
                "significant": (p <= 0.05).sum(),
            }
        return self

    @property
    def counts_units(self) -> bool:
        """Whether the tests took several rows as one observation, as they do the tiles of an image."""
        return bool(self.effects) and (bool(self.unit) or any(has_tiles(group.result) for group in self.groups))

    def median(self, group: Group, score: Score) -> float:
        """The one to show beside the tests. If they count units, it is the median of the units' medians."""
        if not self.counts_units:
            return float(score.of_group[group].median)
        for (compared, name), row in self.effects.items():
            if name == score.name and group in (compared, self.groups[-1]):
                return float(row["median_a" if group is compared else "median_b"])
        rows = Result(group.table, group.name)  # of a column that was not tested, such as a kept one
        (medians,), _ = Observations([rows], self.unit and rows.find(self.unit), None).of(score.name)
        return float(np.median(medians))

    @property
    def median_name(self) -> str:
        if not self.counts_units:
            return "median"
        return f"median by {self.unit or 'image'}"

    def _add(self, group: Group, table: pa.Table) -> None:
        self.effects |= {(group, r["metric"]): r for r in table.to_pylist() if r["simple_difference"] is not None}


def _is_null_run(result: Any) -> bool:
    return isinstance(result, Null) or (isinstance(result, str | Path) and is_stored(Path(result, "surrogates")))
