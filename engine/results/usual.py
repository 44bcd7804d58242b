"""Our own columns, in a table that has been through other programs."""

import pyarrow as pa

from pixmetrics.metrics.builtin import KNOWN
from pixmetrics.tables.cells import holds_numbers, without_missing
from pixmetrics.tables.matlab import METADATA_KEY
from pixmetrics.tables.reading import alike


def with_usual_names(table: pa.Table) -> pa.Table:
    """The table with ``ID`` as ``id``, ``Luminance`` as ``luminance`` and so on, and no ``error`` where R wrote NA."""
    metadata, names = table.schema.metadata, table.column_names
    if METADATA_KEY in (metadata or {}):
        return table
    ours = ["source", "id", "surrogate", *(column.name for metric in KNOWN.values() for column in metric.columns)]
    if alike(names, "width") and alike(names, "height"):  # either alone is someone's own measure, as is a numeric error
        ours += ["width", "height"]
    if any(not holds_numbers(table[name]) for name in alike(names, "error")):
        ours.append("error")
    usual = {found[0]: name for name in ours if len(found := alike(names, name)) == 1}
    table = table.rename_columns(names := [usual.get(name, name) for name in names])
    if "error" in names and table["error"].type == pa.string():
        table = table.set_column(names.index("error"), table.field("error"), without_missing(table["error"]))
    return table.replace_schema_metadata(metadata)
