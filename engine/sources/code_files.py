"""Reading codes from NumPy, MATLAB, Arrow and Parquet files."""

import functools
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pixmetrics.core.errors import PixmetricsError, one_line, require
from pixmetrics.images.arrays import to_host, unwrap
from pixmetrics.kernels.team import Array
from pixmetrics.nets.codes import LENGTH, CodeOptions
from pixmetrics.sources.storage import stamp
from pixmetrics.tables.matlab import read_variables
from pixmetrics.tables.reading import find, read_table

CODE_SUFFIXES = (".npy", ".npz", ".mat")


@functools.lru_cache(2)
def read_codes(path: Path, version: object, options: CodeOptions) -> tuple[Array, Any]:
    """The codes, a row each, and the other columns if the file is a table. ``version`` keys the cache."""
    try:
        arrays, table = _arrays(path)
    except PixmetricsError:
        raise
    except Exception as error:
        raise PixmetricsError(f"{path.name} cannot be read: {one_line(error)}") from error
    if (variable := options.variable) is None:
        flat = [name for name, array in arrays.items() if options.length in array.shape]
        fitting = flat or [name for name, array in arrays.items() if _rows(array, options) is not None] or list(arrays)
        require(fitting, f"{path.name} holds no matrix of codes: save one as .npy or .mat, or as lists in Parquet")
        require(len(fitting) == 1, f"{path.name} holds {', '.join(fitting)}: name one as codes.variable")
        variable = fitting[0]
    variable = find(arrays, variable) or variable
    require(variable in arrays, f"{path.name} has no numeric variable {variable!r}, only {', '.join(arrays)}")
    return as_codes(arrays[variable], options, path.name), table and table.drop_columns(variable)


def load_codes(given: Any, options: CodeOptions) -> Array:
    """A few codes from a file or an array, as finite float32, a row each."""
    if isinstance(given, str | Path):
        require(Path(given).is_file(), f"no such file of codes: {str(given)!r}")
        given = read_codes(Path(given), stamp(str(given)), replace(options, variable=None))[0]
    codes = np.array(as_codes(given, options, "the array of codes"), np.float32, order="C")
    require(len(codes) and np.isfinite(codes).all(), "the start codes are empty, or have NaN or infinite values")
    return codes


def as_codes(given: Any, options: CodeOptions, name: str) -> Array:
    array = to_host(unwrap(given))
    if array.dtype.kind not in "fiu" or (codes := _rows(array, options)) is None:
        wanted = f"{options.shape or options.length} numbers (codes.shape)"
        raise PixmetricsError(f"{name} has shape {array.shape} and type {array.dtype}, but a code is {wanted}")
    return codes


def shaped_as(codes: Array, options: CodeOptions) -> CodeOptions:
    """The options, with the shape that these codes have."""
    return replace(options, shape=str(codes.shape[1:])) if codes.ndim > 2 else options


def _rows(array: Array, options: CodeOptions) -> Array | None:
    """The codes along the first axis, or None if they do not fit. MATLAB has them along the last, which does too.

    Unless the options say otherwise, real numbers with more than two axes have the shape that they come in.
    """
    dense = array.squeeze()
    for sides in tuple(side for side in options.sides if side > 1), (options.length,):
        if sides in (dense.shape, dense.shape[1:]):
            return dense.reshape(-1, *options.sides)
        if dense.shape[:-1] == sides:
            return np.moveaxis(dense, -1, 0).reshape(-1, *options.sides)
    is_free = not options.shape and options.length in (LENGTH, math.prod(array.shape[1:]))
    return array if is_free and dense.ndim > 2 and array.dtype.kind == "f" else None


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
            sides = getattr(column.type, "shape", None) or np.shape(lists[0].as_py())
            found[name] = pc.list_flatten(lists, recursive=True).to_numpy().reshape(len(lists), *sides)
    return found, table
