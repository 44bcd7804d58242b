"""MAT files, of any version."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from pixmetrics.core.errors import PixmetricsError, one_line, require

METADATA_KEY = b"pixmetrics"


def read_variables(path: Path) -> dict[str, Any]:
    """A file's variables, in the form that ``scipy.io.loadmat`` gives them."""
    import h5py
    import scipy.io

    try:
        if not h5py.is_hdf5(path):
            return {name: value for name, value in scipy.io.loadmat(path).items() if not name.startswith("__")}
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
    variables = read_variables(path)
    arrays = [(name, array) for item in variables.items() for name, array in _arrays(*item)]
    settings = [str(a.item()) for name, a in arrays if name == "settings" and a.size == 1 and a.dtype.kind == "U"]
    settings = [text for text in settings if text.startswith("{")]
    arrays = [(name, array) for name, array in arrays if not (settings and name == "settings")]
    require(arrays, f"{path} holds no columns: for a MATLAB table T, save table2struct(T), with its strings as cellstr")
    # Our own files have a row for each image even if there is only one. In others, a single row is a vector.
    rows = max(len(array) if settings or len(array) > 1 else array.size for _, array in arrays)
    fitting = [(name, a if len(a) == rows else a.T) for name, a in arrays if rows in a.shape]
    short = [name.rpartition(".")[2] for name, _ in fitting]
    names = [brief if short.count(brief) == 1 else name for brief, (name, _) in zip(short, fitting, strict=True)]
    columns = [as_column(array) for _, array in fitting]
    return pa.table(columns, names, metadata={METADATA_KEY: settings[0]} if settings else None)


def _arrays(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The matrices of numbers, text and cells in a variable, by their dotted names."""
    if type(value) is not np.ndarray:  # an object, a function or a sparse matrix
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
