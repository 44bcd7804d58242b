"""Our own columns, in a table that has been through other programs."""

from collections.abc import Iterable

import pyarrow as pa

from pixmetrics.metrics.builtin import KNOWN
from pixmetrics.tables.cells import holds_numbers, typed, without_missing
from pixmetrics.tables.matlab import METADATA_KEY
from pixmetrics.tables.reading import alike

_SCORES = {column.name for metric in KNOWN.values() for column in metric.columns if not column.vector}
_COUNTS = ("width", "height", "surrogate")


def with_usual_names(table: pa.Table) -> pa.Table:
    """The table with ``ID`` as ``id``, ``Luminance`` as ``luminance`` and so on, and no ``error`` where R wrote NA."""
    metadata, names = table.schema.metadata, table.column_names
    if METADATA_KEY in (metadata or {}):
        return table
    ours = ["source", "id", "surrogate", *_SCORES]
    if alike(names, "width") and alike(names, "height"):  # either alone is someone's own measure, as is a numeric error
        ours += ["width", "height"]
    if any(not holds_numbers(table[name]) for name in alike(names, "error")):
        ours.append("error")
    usual = {found[0]: name for name in ours if len(found := alike(names, name)) == 1}
    table = table.rename_columns([usual.get(name, name) for name in names])
    for place, field in enumerate(table.schema):
        if field.type == pa.string() and field.name in ("error", *_COUNTS):
            cells = without_missing(table[place]) if field.name == "error" else typed(table.select([place]))[0]
            table = table.set_column(place, field.with_type(cells.type), cells)
    return table.replace_schema_metadata(metadata)


def of_numbers(table: pa.Table, names: Iterable[str]) -> list[str]:
    """Those of the columns that hold numbers. One that is named as a score must, whatever its cells look like."""
    return [
        n for n in names if holds_numbers(table[n]) or (n in _SCORES and table[n].type == pa.string() and len(table))
    ]
