"""Vectors in the files of NumPy and MATLAB, which do not say which of their arrays belong together."""

import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from pixmetrics.core.errors import PixmetricsError, one_line, require
from pixmetrics.kernels.team import Array
from pixmetrics.tables.headers import KEYS
from pixmetrics.tables.matlab import as_column, read_mat, read_variables
from pixmetrics.tables.reading import find


def matrix_of(array: Array, name: str) -> Array:
    """A pooling layer leaves axes of length 1 behind the vectors."""
    is_usable = _is_matrix(array) and array.shape[1] > 0
    require(is_usable, f"{name} must be an (N, D) array of embeddings, not {array.dtype} of shape {array.shape}")
    return array.reshape(array.shape[:2])


def read_vectors(path: Path, embedding: str | None) -> Any:
    """The array of a .npy file, or the table of a .npz or .mat file. Any other path is returned."""
    suffix = path.suffix.lower()
    try:
        if suffix == ".npy":
            return matrix_of(np.asarray(np.lib.format.open_memmap(path, "r")), str(path))
        if suffix == ".npz":
            with zipfile.ZipFile(path), np.load(path) as archive:
                arrays = dict(archive)
    except (OSError, ValueError, zipfile.BadZipFile) as error:
        raise PixmetricsError(f"{path} cannot be read as an array: {one_line(error)}") from error
    if suffix == ".npz":
        matrices = {name: matrix_of(array, name) for name, array in arrays.items() if _is_matrix(array)}
        require(matrices, f"{path} holds no (N, D) array of embeddings")
    elif suffix == ".mat" and path.is_file() and not read_mat(path).schema.metadata:  # which our own have
        arrays = dict(_fields(read_variables(path)))
        matrices = {name: array for name, array in arrays.items() if _is_matrix(array) and min(array.shape[:2]) > 1}
    else:
        return path
    vectors = {n: a.ravel() for n, a in arrays.items() if n not in matrices and a.size in a.shape and not a.dtype.names}
    return _table(matrices, vectors, path, embedding) if matrices else path


def _is_matrix(array: Array) -> bool:
    return bool(array.ndim >= 2 and all(side == 1 for side in array.shape[2:]) and array.dtype.kind in "buif")


def _fields(variables: dict[str, Any]) -> Iterator[tuple[str, Array]]:
    """The arrays among MATLAB's variables, and in its single structs."""
    for name, value in variables.items():
        if type(value) is np.ndarray and value.dtype.names and value.size == 1:
            for inner, array in _fields({field: value[field].item() for field in value.dtype.names}):
                yield f"{name}.{inner}" if len(variables) > 1 and not find(KEYS, inner) else inner, array
        elif type(value) is np.ndarray:
            yield name, np.char.rstrip(value) if value.dtype.kind == "U" else value


def _table(matrices: dict[str, Array], vectors: dict[str, Array], path: Path, embedding: str | None) -> pa.Table:
    """A row for each name, if the file has names. Otherwise, one for each row of the matrix."""
    if chosen := embedding and find(matrices, embedding):
        matrices = {chosen: matrices[chosen]}
    if key := next(filter(None, (find(vectors, usual) for usual in KEYS)), None):
        count = len(vectors[key])
        shapes = ", ".join(f"{name} is {len(array)}×{array.shape[1]}" for name, array in matrices.items())
        matrices = {n: a if len(a) == count else a.T for n, a in matrices.items() if count in a.shape}
        require(matrices, f"in {path}, {key} names {count:,} images, but {shapes}: give each vector one name")
    count, *others = {*map(len, matrices.values())}
    require(not others, f"{path} has several embeddings: choose one of {', '.join(matrices)} with --embedding")
    columns = {name: array[:, None] for name, array in vectors.items() if len(array) == count}
    columns = {n: np.char.decode(a, errors="replace") if a.dtype.kind == "S" else a for n, a in columns.items()}
    columns |= {name: array if array.dtype.kind == "f" else array.astype("f4") for name, array in matrices.items()}
    return pa.table({name: as_column(array) for name, array in columns.items()})
