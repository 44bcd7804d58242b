"""Reading a matrix of codes from NumPy, MATLAB, Arrow and Parquet files."""

import functools
from pathlib import Path
from typing import Any

import numpy as np

from pixmetrics.core.errors import PixmetricsError, one_line, require
from pixmetrics.kernels.team import Array
from pixmetrics.sources.storage import stamp
from pixmetrics.tables.matlab import read_variables
from pixmetrics.tables.reading import find, read_table

CODE_SUFFIXES = (".npy", ".npz", ".mat")


@functools.lru_cache(2)
def read_codes(path: Path, version: object, variable: str | None, length: int) -> tuple[Array, Any]:
    """The codes, (N, length), and the other columns if the file is a table. ``version`` keys the cache."""
    try:
        arrays, table = _arrays(path)
    except PixmetricsError:
        raise
    except Exception as error:
        raise PixmetricsError(f"{path.name} cannot be read: {one_line(error)}") from error
    if variable is None:
        fitting = [name for name, array in arrays.items() if length in array.shape] or list(arrays)
        require(fitting, f"{path.name} holds no matrix of codes: save one as .npy or .mat, or as lists in Parquet")
        require(len(fitting) == 1, f"{path.name} holds {', '.join(fitting)}: name one as codes.variable")
        variable = fitting[0]
    variable = find(arrays, variable) or variable
    require(variable in arrays, f"{path.name} has no numeric variable {variable!r}, only {', '.join(arrays)}")
    return as_codes(arrays[variable], length, path.name), table and table.drop_columns(variable)


def load_codes(given: Any, length: int) -> Array:
    """A few codes from a file or an array, as finite float32 (N, length)."""
    if isinstance(given, str | Path):
        require(Path(given).is_file(), f"no such file of codes: {str(given)!r}")
        given = read_codes(Path(given), stamp(str(given)), None, length)[0]
    codes = np.array(as_codes(np.asarray(given), length, "the array of codes"), np.float32, order="C")
    require(len(codes) and np.isfinite(codes).all(), "the start codes are empty, or have NaN or infinite values")
    return codes


def as_codes(array: Array, length: int, name: str) -> Array:
    codes = np.atleast_2d(array.squeeze())
    codes = codes.T if codes.ndim == 2 and codes.shape[1] != length and codes.shape[0] == length else codes
    is_right = codes.shape[1:] == (length,) and codes.dtype.kind in "fiu"
    require(is_right, f"{name} has shape {array.shape}, but a code is {length} numbers (codes.length)")
    return codes


def _arrays(path: Path) -> tuple[dict[str, Array], Any]:
    suffix, table = path.suffix.lower(), None
    if suffix == ".npy":
        found = {path.stem: np.load(path, mmap_mode="r")}
    elif suffix == ".npz":
        with np.load(path) as archive:
            found = dict(archive)
    elif suffix == ".mat":
        found = read_variables(path)
    else:
        found, table = _columns(path)
    return {name: a for name, a in found.items() if isinstance(a, np.ndarray) and a.dtype.kind in "fiu"}, table


def _columns(path: Path) -> tuple[dict[str, Array], Any]:
    import pyarrow as pa
    import pyarrow.compute as pc

    table, found = read_table(path), {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        lists = column.cast(getattr(column.type, "storage_type", column.type))
        is_list = hasattr(lists.type, "value_field") and not pa.types.is_map(lists.type)
        if is_list and not lists.null_count and len(pc.list_value_length(lists).unique()) == 1:
            found[name] = pc.list_flatten(lists, recursive=True).to_numpy().reshape(len(lists), -1)
    return found, table
