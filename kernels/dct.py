"""The orthonormal 2-D DCT-II, its power and its inverse.

At the default size a fused kernel does it, by Makhoul's method: an FFT of reordered samples, with two real
columns as one complex column. Every other size goes to the device's FFT library.
"""

import numpy as np

from pixmetrics.kernels.team import (
    Array, Pointer, across, barrier, down, empty, fft_for, float32, kernel, lane, namespace, on_gpu, routine, shared,
    skew, transpose_block,
)  # fmt: skip

_SIDE = 256
_PAIRS = 16  # complex columns in a task
_STRIPS = _SIDE // (2 * _PAIRS)

_K = np.arange(_SIDE)
_ROOTS = np.exp(-2j * np.pi * _K / _SIDE).astype(np.complex64).view(np.float32)
_SCALES = np.sqrt(np.where(_K, 2, 1) / _SIDE) / 2
_PHASES = (_SCALES * np.exp(-0.5j * np.pi * _K / _SIDE)).astype(np.complex64).view(np.float32)
_WEIGHTS = (np.exp(0.5j * np.pi * _K / _SIDE) / (2 * _SIDE * _SCALES)).astype(np.complex64).view(np.float32)


def forward(planes: Array) -> Array:
    """The coefficients of float32 (..., H, W) less its mean."""
    if planes.shape[-2:] == (_SIDE, _SIDE):
        return _fused(planes, squares=False)
    result: Array = fft_for(planes).dctn(planes - planes[..., :1, :1], axes=(-2, -1), norm="ortho", overwrite_x=True)
    result[..., 0, 0] = 0
    return _contiguous(result)


def inverse(coefficients: Array) -> Array:
    """The float32 (..., H, W) planes that have these coefficients."""
    if coefficients.shape[-2:] != (_SIDE, _SIDE):
        return _contiguous(fft_for(coefficients).idctn(coefficients, axes=(-2, -1), norm="ortho"))
    halfway, result = (empty(coefficients, coefficients.shape, np.float32) for _ in range(2))
    tasks = coefficients.size // _SIDE**2 * _STRIPS
    _inverse_columns[tasks](coefficients, _ROOTS, _WEIGHTS, halfway)
    _inverse_columns[tasks](halfway, _ROOTS, _WEIGHTS, result)
    return result


def power(lightness: Array) -> Array:
    """Squared coefficients of float32 (N, H, W) less its mean, as float32 (N, H, W)."""
    # Subtracting any constant changes only coefficient (0, 0). A pixel's own value leaves flat images exactly 0.
    if lightness.shape[1:] == (_SIDE, _SIDE):
        return _fused(lightness, squares=True)
    xp, (count, height, width) = namespace(lightness), lightness.shape
    # Down a column, rows of a multiple of 1 kB would all compete for the same few lines of a CPU's cache.
    padding = 16 * (width % 256 == 0 and not on_gpu(lightness))
    memory = empty(lightness, (count, height, width + padding), np.float32)
    padded = xp.subtract(lightness, lightness[:, :1, :1], out=memory[..., :width])
    if count:
        padded = fft_for(lightness).dctn(padded, axes=(1, 2), norm="ortho", overwrite_x=True)
    result = memory.ravel()[: lightness.size].reshape(lightness.shape)
    # Squaring closes the gaps. NumPy copies what overlaps, so it is given a few rows at a time.
    rows, squares, step = padded.reshape(-1, width), result.reshape(-1, width), 32 if padding else count * height + 1
    for top in range(0, len(rows), step):
        xp.square(rows[top : top + step], out=squares[top : top + step])
    result[:, 0, 0] = 0
    return result


def _contiguous(planes: Array) -> Array:
    return planes.astype(np.float32, "C", copy=False)


def _fused(planes: Array, *, squares: bool) -> Array:
    halfway, result = (empty(planes, planes.shape, np.float32) for _ in range(2))
    tasks = planes.size // _SIDE**2 * _STRIPS
    _columns[tasks](planes, _ROOTS, _PHASES, 0, 0, halfway)
    _columns[tasks](halfway, _ROOTS, _PHASES, 1, int(squares), result)
    return result


@routine
def _reversed(k: int) -> int:
    """Where the radix-4 passes leave frequency ``k``: its four base-4 digits, backwards."""
    return ((k & 3) << 6) | ((k & 12) << 2) | ((k & 48) >> 2) | (k >> 6)


@routine
def _fft(re: Pointer, im: Pointer, roots: Pointer) -> None:
    """Transform a strip of complex columns in place."""
    for stage in range(4):
        span = (_SIDE // 4) >> (2 * stage)
        gap = span * _PAIRS
        for butterfly in down(_SIDE // 4):
            offset = butterfly & (span - 1)
            turn = (2 * offset) << (2 * stage)
            first = (4 * butterfly - 3 * offset) * _PAIRS
            c1 = roots[turn]
            s1 = roots[turn + 1]
            c2 = roots[2 * turn]
            s2 = roots[2 * turn + 1]
            c3 = roots[3 * turn]
            s3 = roots[3 * turn + 1]
            for a in across(first, first + _PAIRS):
                b = a + gap
                c = b + gap
                d = c + gap
                even_re = re[a] + re[c]
                even_im = im[a] + im[c]
                odd_re = re[b] + re[d]
                odd_im = im[b] + im[d]
                p_re = re[a] - re[c]
                p_im = im[a] - im[c]
                q_re = im[b] - im[d]
                q_im = re[d] - re[b]
                re[a] = even_re + odd_re
                im[a] = even_im + odd_im
                re[b] = (p_re + q_re) * c1 - (p_im + q_im) * s1
                im[b] = (p_re + q_re) * s1 + (p_im + q_im) * c1
                re[c] = (even_re - odd_re) * c2 - (even_im - odd_im) * s2
                im[c] = (even_re - odd_re) * s2 + (even_im - odd_im) * c2
                re[d] = (p_re - q_re) * c3 - (p_im - q_im) * s3
                im[d] = (p_re - q_re) * s3 + (p_im - q_im) * c3
        barrier()


@routine
def _write_as_rows(tile: Pointer, pitch: int, target: Pointer) -> None:
    barrier()
    transpose_block(tile, pitch, target, _SIDE)
    transpose_block(tile + _PAIRS, pitch, target + _PAIRS * _SIDE, _SIDE)
    barrier()


@kernel(rows=16, columns=_PAIRS)
def _columns(
    task: int, source: Pointer, roots: Pointer, phases: Pointer, second: int, squares: int, target: Pointer
) -> None:
    """Transform a strip of columns, and write it as rows."""
    image = source + task // _STRIPS * _SIDE * _SIDE
    strip = image + task % _STRIPS * 2 * _PAIRS
    pivot = 0.0 if second else image[0]
    re = shared(float32, _SIDE * _PAIRS)
    im = shared(float32, _SIDE * _PAIRS)
    for n in down(_SIDE):
        row = strip + min(2 * n, 2 * (_SIDE - n) - 1) * _SIDE
        for x in across(_PAIRS):
            re[n * _PAIRS + x] = row[x] - pivot
            im[n * _PAIRS + x] = row[x + _PAIRS] - pivot
    barrier()
    _fft(re, im, roots)

    tile = shared(float32, 16 * (2 * _PAIRS + 1))
    pitch = 2 * _PAIRS + skew()
    rows = target + task * 2 * _PAIRS * _SIDE
    for top in range(0, _SIDE, 16):
        for k in down(top, top + 16):
            here = _reversed(k) * _PAIRS
            mirror = _reversed((_SIDE - k) & (_SIDE - 1)) * _PAIRS
            cosine = phases[2 * k]
            sine = phases[2 * k + 1]
            for x in across(_PAIRS):
                u = cosine * (re[here + x] + re[mirror + x]) - sine * (im[here + x] - im[mirror + x])
                v = cosine * (im[here + x] + im[mirror + x]) + sine * (re[here + x] - re[mirror + x])
                tile[(k - top) * pitch + x] = u * u if squares else u
                tile[(k - top) * pitch + x + _PAIRS] = v * v if squares else v
        _write_as_rows(tile, pitch, rows + top)
    if second and task % _STRIPS == 0 and lane() == 0:
        rows[0] = 0.0


@kernel(rows=16, columns=_PAIRS)
def _inverse_columns(task: int, source: Pointer, roots: Pointer, weights: Pointer, target: Pointer) -> None:
    """Undo the transform of a strip of columns, and write it as rows."""
    strip = source + (task // _STRIPS * _SIDE * _SIDE + task % _STRIPS * 2 * _PAIRS)
    re = shared(float32, _SIDE * _PAIRS)
    im = shared(float32, _SIDE * _PAIRS)
    for k in down(_SIDE):
        row = strip + k * _SIDE
        mirror = strip + ((_SIDE - k) & (_SIDE - 1)) * _SIDE
        counts = float32(k > 0)  # frequency 0 has no mirror
        cosine = weights[2 * k]
        sine = weights[2 * k + 1]
        for x in across(_PAIRS):
            u = row[x] + counts * mirror[x + _PAIRS]
            v = row[x + _PAIRS] - counts * mirror[x]
            re[k * _PAIRS + x] = cosine * u - sine * v
            im[k * _PAIRS + x] = cosine * v + sine * u
    barrier()
    _fft(im, re, roots)  # with the parts swapped, it runs backwards

    tile = shared(float32, 16 * (2 * _PAIRS + 1))
    pitch = 2 * _PAIRS + skew()
    for top in range(0, _SIDE, 16):
        for n in down(top, top + 16):
            here = _reversed(_SIDE - 1 - (n >> 1) if n & 1 else n >> 1) * _PAIRS
            for x in across(_PAIRS):
                tile[(n - top) * pitch + x] = re[here + x]
                tile[(n - top) * pitch + x + _PAIRS] = im[here + x]
        _write_as_rows(tile, pitch, target + (task * 2 * _PAIRS * _SIDE + top))
