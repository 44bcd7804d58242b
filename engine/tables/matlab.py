"""MAT files: reading any version, and writing version 7."""

import contextlib
import json
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pixmetrics.core.errors import PixmetricsError, one_line, require
from pixmetrics.core.text import warn
from pixmetrics.tables.cells import is_number, spelled_out

METADATA_KEY = b"pixmetrics"

_RENAMED = "column_names"  # in the settings: pairs of a variable and the name of its column, where they differ


def read_variables(path: Path) -> dict[str, Any]:
    """A file's variables, in the form that ``scipy.io.loadmat`` gives them."""
    import h5py
    import scipy.io

    try:
        if not h5py.is_hdf5(path):
            variables = scipy.io.loadmat(path)
            if isinstance(unnamed := variables.get("None"), scipy.io.matlab.MatlabOpaque):  # such as a string array
                variables[unnamed[0][0].decode()] = variables.pop("None")
            return {name: value for name, value in variables.items() if not name.startswith("__")}
        with h5py.File(path) as file:  # version 7.3
            return {name: _from_hdf5(item) for name, item in file.items() if not name.startswith("#")}
    except Exception as error:
        raise PixmetricsError(f"{path} cannot be read as a MAT file: {one_line(error)}") from error


def _from_hdf5(item: Any) -> Any:
    """A variable of version 7.3, whose axes are in the other order. Objects and sparse matrices give None."""
    kind = np.bytes_(item.attrs.get("MATLAB_class", b""))
    if "MATLAB_object_decode" in item.attrs or "MATLAB_sparse" in item.attrs:
        return None
    if item.attrs.get("MATLAB_empty"):
        return np.empty((0, 0))
    if hasattr(item, "keys"):  # a struct. In an array of them, each field is a cell array without a class.
        fields = {name: _from_hdf5(field) for name, field in item.items()}
        record = np.empty((1, 1), [(name, object) for name in fields])
        for name, value in fields.items():
            record[name][0, 0] = value
        return record
    values = item[()].T
    if kind == b"char":
        return np.array([row.astype("<u2").tobytes().decode("utf-16-le") for row in values])
    if values.dtype == object:
        return np.frompyfunc(lambda reference: _from_hdf5(item.file[reference]), 1, 1)(values)
    return values


def read_mat(path: Path) -> pa.Table:
    """The longest variables, or fields of structs, are the columns. A matrix gives a list in each row."""
    found = dict(pair for variable in read_variables(path).items() for pair in _arrays(*variable))
    settings = _settings(found.get("settings"))
    if settings is not None:
        del found["settings"]
    arrays = {name: array for name, array in found.items() if array is not None}
    require(arrays, f"{path} holds no columns: for a MATLAB table T, save table2struct(T), with its strings as cellstr")
    # Our own files have a row for each image even if there is only one. In others, a single row is a vector.
    rows = max(len(array) if settings is not None or len(array) > 1 else array.size for array in arrays.values())
    columns = {name: as_column(a if len(a) == rows else a.T) for name, a in arrays.items() if rows in a.shape}
    # An object may be a column that matters, such as the runs. As an empty one, it stops whatever needs it.
    if objects := [name for name in found if name not in arrays]:
        warn(f"In {path}, only MATLAB can read {', '.join(objects)}. Save strings and categories as cellstr.")
    columns |= dict.fromkeys(objects, pa.nulls(rows, pa.string()))
    short = [name.rpartition(".")[2] for name in columns]
    renamed = dict((settings or {}).pop(_RENAMED, ()))
    names = [renamed.get(name, s if short.count(s) == 1 else name) for s, name in zip(short, columns, strict=True)]
    metadata = None if settings is None else {METADATA_KEY: json.dumps(settings)}
    return pa.table(list(columns.values()), names, metadata=metadata)


def _settings(variable: Any) -> dict[str, Any] | None:
    """The settings, if this variable is the one in which we keep them."""
    try:
        settings = json.loads(variable.item())
    except (AttributeError, TypeError, ValueError):
        return None
    return settings if isinstance(settings, dict) else None


def _arrays(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The matrices of numbers, text and cells in a variable, by their dotted names. Objects give None."""
    if type(value) is not np.ndarray:
        yield name, None
        return
    for field in value.dtype.names or ():
        yield from _arrays(f"{name}.{field}", value[field].item() if value.size == 1 else value[field])
    if value.dtype.kind == "U":  # the rows of a char matrix are padded with spaces
        yield name, np.char.rstrip(value).reshape(-1, 1)
    elif value.dtype.kind in "fiubO" and value.ndim == 2:
        yield name, value


def as_column(array: Any) -> Any:
    """A matrix as one column, with a list in each row if it is wider than that."""
    if array.dtype.kind == "O":
        cells = [_cell(row[0] if len(row) == 1 else row) for row in array]
        try:
            return pa.array(cells, None if any(cell is not None for cell in cells) else pa.string(), from_pandas=True)
        except (pa.ArrowException, TypeError):  # of mixed kinds
            return pa.array([cell if cell is None else str(cell) for cell in cells])
    values = pa.array(array.astype(array.dtype.newbyteorder("=")).ravel(), from_pandas=True)
    if array.shape[1] == 1:
        return values
    return pa.ListArray.from_arrays(np.arange(len(array) + 1, dtype=np.int32) * array.shape[1], values)


def _cell(cell: Any) -> Any:
    """None, a number, text, or a list of those."""
    items = np.ravel(cell).tolist()
    if getattr(cell, "dtype", None) == np.dtype(object):
        return [_cell(item) for item in items]
    return items[0] if len(items) == 1 else items or None


def write_mat(table: pa.Table, file: IO[bytes]) -> None:
    """A variable for each column: a vector, an array padded with NaN, or a cell array of text."""
    import scipy.io

    names = _variable_names(table.column_names)
    settings = json.loads((table.schema.metadata or {}).get(METADATA_KEY, b"{}"))
    if renamed := [pair for pair in zip(names, table.column_names, strict=True) if pair[0] != pair[1]]:
        settings[_RENAMED] = renamed
    variables = {"settings": json.dumps(settings)} | dict(zip(names, map(_variable, table.columns), strict=True))
    try:
        scipy.io.savemat(file, variables, oned_as="column", long_field_names=True)
    except scipy.io.matlab.MatWriteError as error:
        raise PixmetricsError(f"a MAT file cannot hold this table ({one_line(error)}): write Parquet") from error


def _variable_names(columns: list[str]) -> list[str]:
    """Distinct names that MATLAB takes. A column whose own name will do keeps it."""
    taken, names = {"settings"}, {}
    for column in sorted(columns, key=lambda column: _identifier(column) != column):
        name, number = _identifier(column), 1
        while name in taken:
            name = f"{_identifier(column)[:57]}_{(number := number + 1)}"
        taken.add(name)
        names[column] = name
    return [names[column] for column in columns]


def _identifier(name: str) -> str:
    """Letters lose their accents, and those of other scripts are spelled as their code points."""
    bare = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name))
    spelled = re.sub(r"[^\0-\x7f]", lambda letter: f"u{ord(letter[0]):04X}", re.sub(r"\W", "_", bare))
    return (spelled if spelled[:1].isalpha() else f"x{spelled}")[:63]


def _variable(column: Any) -> Any:
    items, is_held = column, np.ones(len(column), bool)
    while pa.types.is_list(items.type):  # each level of lists is an axis
        lengths = np.zeros(is_held.shape, np.int64)
        lengths[is_held] = pc.list_value_length(items).fill_null(0).to_numpy()
        items, is_held = pc.list_flatten(items), np.arange(lengths.max(initial=0)) < lengths[..., None]
    if is_held.ndim > 1 and is_number(items.type, or_flag=True):
        values = np.full(is_held.shape, np.nan)
        values[is_held] = items.to_numpy()
        return values
    if is_number(column.type, or_flag=True):
        with contextlib.suppress(pa.ArrowInvalid):  # a whole number that a double would round
            return column.cast(pa.float64()).to_numpy()
        if not column.null_count:
            return column.to_numpy()
    return spelled_out(column).fill_null("").to_numpy(zero_copy_only=False)
