"""The groups' mean spectra, on shared logarithmic axes."""

import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pixmetrics.kernels.team import Array
from pixmetrics.pictures.groups import Group
from pixmetrics.results.reading import Result

_MOST_DECADES = 12


@dataclass(frozen=True)
class Spectra:
    means: dict[Group, Array]
    """The mean power at each radius from 1, over the images that reach it."""
    decades: range
    """The powers of ten that the vertical axis spans."""

    @classmethod
    def of(cls, groups: list[Group]) -> "Spectra | None":
        means: dict[Group, Array] = {}
        for result in dict.fromkeys(group.result for group in groups):
            if "spectrum" in result.schema.names and result.schema.field("spectrum").type == pa.list_(pa.float64()):
                means |= _means(result, [group for group in groups if group.result is result])
        means = {group: mean for group, mean in means.items() if np.count_nonzero(mean > 0) > 1}
        if not means:
            return None
        powers = np.concatenate(list(means.values()))
        low, high = math.floor(np.log10(powers[powers > 0].min())), math.floor(np.log10(powers.max())) + 1
        return cls(means, range(max(low, high - _MOST_DECADES), high + 1))

    @property
    def radii(self) -> int:
        return max(map(len, self.means.values()))

    def across(self, radius: float) -> float:
        """From 0 at the left to 100."""
        return round(100 * math.log(radius) / math.log(self.radii), 2)

    def down(self, decade: float) -> float:
        """From 0 at the top to 100."""
        return round(float(np.interp(decade, (self.decades[0], self.decades[-1]), (100, 0))), 2)

    def ticks(self) -> list[int]:
        return [2**k for k in range(0, self.radii.bit_length(), 1 + self.radii.bit_length() // 10)]

    def points(self, group: Group) -> str:
        decades = np.log10(self.means[group].clip(10.0 ** self.decades[0]))
        return " ".join(f"{self.across(radius)},{self.down(decade)}" for radius, decade in enumerate(decades, 1))


def _means(result: Result, groups: list[Group]) -> dict[Group, Array]:
    members = np.empty(sum(len(group.rows) for group in groups), int)
    for number, group in enumerate(groups):
        members[group.rows] = number
    totals, start = np.zeros((2, len(groups), 0)), 0  # sums and counts
    for batch in result.batches(["spectrum"], 4096):
        lengths = np.asarray(pc.list_value_length(batch["spectrum"]).fill_null(0))
        totals = np.pad(totals, [(0, 0), (0, 0), (0, max(lengths.max(initial=0) - totals.shape[2], 0))])
        for length in np.unique(lengths[lengths > 0]):
            rows = np.flatnonzero(lengths == length)
            powers = batch["spectrum"].take(rows).flatten().to_numpy(zero_copy_only=False).reshape(-1, length)
            weights = members[start + rows] == np.arange(len(groups))[:, None]
            totals[0, :, :length] += weights @ powers
            totals[1, :, :length] += weights.sum(axis=1, keepdims=True)
        start += len(batch)
    return {group: sums[n > 0] / n[n > 0] for group, sums, n in zip(groups, *totals, strict=True)}
