"""What a report says, before it is laid out as a page or as a figure."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import TypeAlias

from pixmetrics.core.threads import cores, in_order
from pixmetrics.pictures import summaries
from pixmetrics.pictures.comparisons import Comparison
from pixmetrics.pictures.galleries import galleries
from pixmetrics.pictures.groups import Row
from pixmetrics.pictures.recognition import Thumbnail, Wanted
from pixmetrics.pictures.sample import Sample
from pixmetrics.pictures.spectra import Spectra
from pixmetrics.pictures.summaries import Score
from pixmetrics.pictures.thumbnails import Finder, ImageLocations
from pixmetrics.results.reading import Result

Pictures: TypeAlias = Mapping[Row, Thumbnail]

_WEIGHT = 2  # a thumbnail on the page gets as much room as this many behind the plot's points
_LEGIBLE = 1500  # more examples than this would be too small to make out
_AMPLE = 1 << 20


class Contents:
    def __init__(self, comparison: Comparison, where: str | None, thumbnails: int | None, points: int) -> None:
        self.comparison, self.groups, self.where = comparison, comparison.groups, where
        self.noun = "tile" if all("tile_row" in group.table.column_names for group in self.groups) else "image"
        labels = (comparison.unit, comparison.pair_by)
        names = dict.fromkeys(name for group in self.groups for name in group.numbers if name not in labels)
        fitting = min(max(_LEGIBLE // max(len(names) * len(self.groups), 1), 2), 8)
        self.thumbnails = fitting if thumbnails is None else thumbnails
        self.scores = list(in_order(lambda name: Score.of(name, self.groups, self.thumbnails), names, cores()))
        self.outliers = {group: summaries.outliers(group, self.scores) for group in self.groups}
        own = {group: [name for name in names if name in group.numbers] for group in self.groups}
        self.correlations = {g: (own[g], summaries.correlations(g.numbers, own[g])) for g in self.groups}
        self.galleries = galleries(self.groups)
        self.spectra = Spectra.of(self.groups)

        furthest = [(group, row) for group, (_, rows) in self.outliers.items() for _, row in rows]
        self.sample = Sample(self.groups, self.scores, furthest, points)
        self.shown = [(g, example.row) for s in self.scores for g, d in s.of_group.items() for example in d.examples]
        """The rows whose images are on the page, as often as they are."""
        if self.thumbnails:
            self.shown += furthest
            self.shown += [(e.group, e.row) for f in self.galleries for some in f.exhibits.values() for e in some]

    @property
    def pictured(self) -> list[Row]:
        return list(dict.fromkeys([*self.shown, *self.sample.numbers])) if self.thumbnails else []

    def pictures(self, given: ImageLocations, room: int) -> Pictures:
        """The more there are, the smaller they are, so that all of them fit in ``room`` bytes."""
        shown = set(self.shown)
        share = max(room, 0) // max(_WEIGHT * len(self.shown) + len(self.pictured) - len(shown), 1)
        return self._find(given, {row: share * _WEIGHT if row in shown else share for row in self.pictured})

    def best_pictures(self, given: ImageLocations, rows: Iterable[Row]) -> Pictures:
        """For a figure, whose images need not shrink with the page's."""
        return self._find(given, dict.fromkeys(rows, _AMPLE))

    def _find(self, given: ImageLocations, rooms: Mapping[Row, int]) -> Pictures:
        wanted: dict[Result, dict[tuple[str, int], Wanted]] = defaultdict(dict)
        keys = {}
        for (group, index), room in rooms.items():
            row = group.row(index)
            key = keys[group, index] = row["source"], int(group.places[index])
            wanted[group.result][key] = Wanted(row, room, int(group.stored[index]))
        found = {result: Finder(result, given).find(rows) for result, rows in wanted.items()}
        return {(group, index): found[group.result][key] for (group, index), key in keys.items()}
