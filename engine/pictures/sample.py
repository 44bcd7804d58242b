"""The rows that the page can plot. However many there are in all, these fit in it with their images."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from pixmetrics.core.text import printable
from pixmetrics.pictures.groups import Group, Row, path_of
from pixmetrics.pictures.recognition import Thumbnail
from pixmetrics.pictures.summaries import Axis, Score
from pixmetrics.results.reading import text_of

_LONGEST_PATH = 200


class Sample:
    """Up to ``points`` rows at random, which the groups share evenly, and then the extremes and the ``outliers``."""

    def __init__(self, groups: list[Group], scores: list[Score], outliers: list[Row], points: int) -> None:
        self.groups, self.axes = groups, [(score, score.axis) for score in scores if score.axis]
        points, random = points if len(self.axes) > 1 else 0, np.random.default_rng(0)
        scored = {group: np.flatnonzero(text_of(group.table, "error").is_null()) for group in groups}
        self.counts = dict.fromkeys(groups, 0)
        for done, group in enumerate(sorted(groups, key=lambda group: len(scored[group]))):
            self.counts[group] = min(len(scored[group]), (points - sum(self.counts.values())) // (len(groups) - done))
        self.is_whole = all(self.counts[group] == len(scored[group]) for group in groups)

        drawn = [(g, int(row)) for g in groups for row in random.choice(scored[g], self.counts[g], replace=False)]
        drawn = [drawn[k] for k in random.permutation(len(drawn))]  # so that no group is painted over the others
        extremes = [(g, row) for score in scores for g, d in score.of_group.items() for row in d.extremes]
        self.numbers = {row: k for k, row in enumerate(dict.fromkeys(drawn + extremes + outliers if drawn else []))}

    def data(self, pictures: Mapping[Row, Thumbnail], on_page: Iterable[Row]) -> dict[str, Any]:
        """For plot.js, which takes the images of the rows ``on_page`` from there."""
        points, on_page = [], set(on_page)
        for group, index in self.numbers:
            picture = pictures.get((group, index), Thumbnail())
            url, path = "" if (group, index) in on_page else picture.url, path_of(group.row(index))
            path = path if len(path) <= _LONGEST_PATH else f"…{path[-_LONGEST_PATH:]}"
            points.append(
                {"group": self.groups.index(group), "path": path, "url": url, "absent": bool(picture.obstacle)}
            )
        columns = [self._column(score, axis) for score, axis in self.axes]
        return {"columns": columns, "points": points, "sampled": sum(self.counts.values())}

    def _column(self, score: Score, axis: Axis) -> dict[str, Any]:
        values = [g.numbers[score.name][index] if score.name in g.numbers else np.nan for g, index in self.numbers]
        # In hundredths of the axis, and no further beyond it than shows that they are.
        places = np.clip(100 * (np.array(values) - axis.edges[0]) / np.ptp(axis.edges), -1, 101).round(2)
        return {
            "name": printable(score.name),
            "ticks": score.ticks(),
            "places": [None if np.isnan(place) else place for place in places.tolist()],
            "texts": [score.text(value) for value in values],
        }
