"""Write a kernel once, for a team of lanes. Numba compiles it for the CPU, and CuPy for CUDA."""

from pixmetrics.kernels.team.arguments import Strided, Table, Workspace
from pixmetrics.kernels.team.arrays import Array, empty, fft_for, namespace, on_gpu
from pixmetrics.kernels.team.expressions import KernelError
from pixmetrics.kernels.team.language import (
    Bytes, Doubles, Floats, Ints, Longs, Pointer, across, atan2, atomic_add, atomic_min, barrier, bits, cos, down, each,
    exp, float32, float64, floor, from_bits, int32, int64, lane, lanes, log, own, pair, pair_difference, pair_dot, pow,
    private, routine, row_barrier, shared, sin, skew, sqrt, team_max, team_min, team_sum, transpose_block, uint8,
    unrolled, wrapping_product,
)  # fmt: skip
from pixmetrics.kernels.team.launch import Kernel, kernel, source_digest

__all__ = [
    "Array", "Bytes", "Doubles", "Floats", "Ints", "Kernel", "KernelError", "Longs", "Pointer", "Strided", "Table",
    "Workspace", "across", "atan2", "atomic_add", "atomic_min", "barrier", "bits", "cos", "down", "each", "empty",
    "exp", "fft_for", "float32", "float64", "floor", "from_bits", "int32", "int64", "kernel", "lane", "lanes", "log",
    "namespace", "on_gpu", "own", "pair", "pair_difference", "pair_dot", "pow", "private", "routine", "row_barrier",
    "shared", "sin", "skew", "source_digest", "sqrt", "team_max", "team_min", "team_sum", "transpose_block", "uint8",
    "unrolled", "wrapping_product",
]  # fmt: skip
