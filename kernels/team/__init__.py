"""Write a kernel once, for a team of lanes. Numba compiles it for the CPU, and CuPy for CUDA."""

from pixmetrics.kernels.team.language import (
    Pointer, across, atomic_add, atomic_min, barrier, bits, down, each, float32, float64, from_bits, int32, int64, lane,
    lanes, log, own, private, routine, shared, skew, sqrt, team_max, team_min, team_sum, transpose_block, uint8,
    wrapping_product,
)  # fmt: skip
from pixmetrics.kernels.team.launch import (
    Array, Kernel, Workspace, empty, fft_for, kernel, namespace, on_gpu, source_digest,
)  # fmt: skip

__all__ = [
    "Array", "Kernel", "Pointer", "Workspace", "across", "atomic_add", "atomic_min", "barrier", "bits",
    "down", "each", "empty", "fft_for", "float32", "float64", "from_bits", "int32", "int64", "kernel", "lane", "lanes",
    "log", "namespace", "on_gpu", "own", "private", "routine", "shared", "skew", "source_digest", "sqrt",
    "team_max", "team_min", "team_sum", "transpose_block", "uint8", "wrapping_product",
]  # fmt: skip
