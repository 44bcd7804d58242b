"""What ``match`` returns, and how it shows itself."""

import html
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from pixmetrics.core.figures import figure_html
from pixmetrics.core.text import listed, printable
from pixmetrics.kernels.team import Array
from pixmetrics.results.provenance import Provenance
from pixmetrics.stimuli.matching_balance import MATCHED, UNMATCHED, VARIED
from pixmetrics.tables.notebook import fields_html

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DRAWN = 500  # values of a group, which are enough for its curve


@dataclass(frozen=True, repr=False, eq=False)
class Match:
    """Sets that ``match`` chose. In a notebook it shows its balance table and figure."""

    rows: pa.Table
    """The chosen rows with all their columns, group by group."""
    balance: pa.Table
    """A row for each column, as docs/matching.md lists."""
    _curves: dict[str, list[tuple[Array, Array]]]

    @classmethod
    def of(
        cls, rows: pa.Table, balance: pa.Table, drawn: dict[str, Array], pools: list[Array], chosen: Array
    ) -> "Match":
        """``drawn`` are whole columns, and ``pools`` and ``chosen`` each group's rows of them."""
        groups = list(zip(pools, chosen, strict=True))
        return cls(rows, balance, {c: [(_thinned(v[a]), _thinned(v[b])) for a, b in groups] for c, v in drawn.items()})

    @property
    def settings(self) -> dict[str, Any]:
        """What was asked for, with ``n`` and the names of the ``groups``."""
        return dict(Provenance.of(self.balance.schema)["match"])

    def figure(self) -> "Figure":
        """Each column's difference before and after, and the distributions of the matched ones."""
        from pixmetrics.stimuli.matching_figure import draw

        return draw(self.balance.to_pylist(), self._curves, self.settings)

    def summary(self) -> list[str]:
        """A few sentences: what was chosen, how well it matches, and what else differs."""
        settings, rows = self.settings, self.balance.to_pylist()
        how = ", partnered one to one" if settings["pairs"] else ""
        worst = max(row["after"] for row in rows if row["role"] == MATCHED)
        lines = [
            f"Chose {settings['n']:,} rows each of {listed(settings['groups'], 8)}{how}.",
            f"In {listed(settings['on'], 8)}, their means differ by at most {math.ceil(worst * 1000) / 1000:g} SD.",
        ]
        lines += [f"In {r['metric']}, they differ by {r['after']:.1f} SD." for r in rows if r["role"] == VARIED]
        if others := [row["metric"] for row in rows if row["role"] == UNMATCHED and row["differs"]]:
            lines.append(f"They still differ in what was not matched: {listed(others, 8)}.")
        return list(map(printable, lines))

    def __repr__(self) -> str:
        return "\n".join(self.summary())

    def _repr_html_(self) -> str:
        summary = f'<p class="tex2jax_ignore mathjax_ignore">{html.escape(" ".join(self.summary()))}</p>'
        figure = figure_html(self.figure(), "The balance before and after matching")
        return summary + figure + fields_html(self, "balance", "rows")


def _thinned(values: Array) -> Array:
    count = min(len(values), _DRAWN)
    return np.sort(values)[(2 * np.arange(count) + 1) * len(values) // (2 * count)]
