"""The orthonormal 2-D DCT-II, its power and its inverse.

Along an axis of n samples, coefficient k is √(2/n)·Σ x[j]·cos(π·k·(j + ½)/n), and for k = 0 that over √2. The
reference is ``reference.power``.

At the default size a kernel does it, by Makhoul's method: an FFT of the even samples and then the odd ones backwards,
with two real columns as one complex column. Every other size goes to the device's FFT library.
"""

import numpy as np

from pixmetrics.kernels.team import (
    Array, Floats, Table, Workspace, across, barrier, down, empty, fft_for, float32, kernel, lane, namespace, on_gpu,
    routine, shared, skew, transpose_block, unrolled,
)  # fmt: skip

_SIDE = 256
_PAIRS = 16  # complex columns that are transformed side by side
_STRIP = 2 * _PAIRS  # their real columns. A row of the FFT has the real parts, and then the imaginary ones.
_AREA = _SIDE * _SIDE
_HALFWAY = Workspace(np.float32, _AREA)  # the result of the first axis, strip after strip

_K = np.arange(_SIDE)
_SCALES = np.sqrt(np.where(_K, 2, 1) / _SIDE) / 2
_ROOTS, _PHASES, _WEIGHTS = (
    Table(values.astype(np.complex64).view(np.float32))
    for values in (
        np.exp(-2j * np.pi * _K / _SIDE),
        np.exp(-0.5j * np.pi * _K / _SIDE) * _SCALES,
        np.exp(0.5j * np.pi * _K / _SIDE) / (2 * _SIDE * _SCALES),
    )
)

Complex = tuple[float, float]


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
    result = empty(coefficients, coefficients.shape, np.float32)
    _inverse[coefficients.size // _AREA](coefficients, _ROOTS, _WEIGHTS, _HALFWAY, result)
    return result


def power(lightness: Array) -> Array:
    """Squared coefficients of float32 (N, H, W) less its mean, as float32 (N, H, W)."""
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
    result = empty(planes, planes.shape, np.float32)
    _forward[planes.size // _AREA](planes, _ROOTS, _PHASES, int(squares), _HALFWAY, result)
    return result


@routine
def _get(place: Floats) -> Complex:
    return place[0], place[_PAIRS]


@routine
def _entry(table: Floats, k: int) -> Complex:
    return table[2 * k], table[2 * k + 1]


@routine
def _times(a: Complex, b: Complex) -> Complex:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


@routine
def _sum_and_difference(a: Complex, b: Complex) -> tuple[Complex, Complex]:
    return (a[0] + b[0], a[1] + b[1]), (a[0] - b[0], a[1] - b[1])


@routine
def _butterfly(inputs: tuple[Complex, ...], roots: Floats, turn: int, turns: bool, target: Floats, gap: int) -> None:
    """The Fourier transform of four values, each then turned by its multiple of ``turn``."""
    even, p = _sum_and_difference(inputs[0], inputs[2])
    odd, q = _sum_and_difference(inputs[1], inputs[3])
    first, third = _sum_and_difference(even, odd)
    second, fourth = _sum_and_difference(p, (q[1], -q[0]))
    outputs = first, second, third, fourth
    for k in unrolled(4):
        target[k * gap], target[k * gap + _PAIRS] = (
            _times(outputs[k], _entry(roots, k * turn)) if k and turns else outputs[k]
        )


@routine
def _pass(rows: Floats, roots: Floats, stage: int) -> None:
    """One of the four radix-4 passes, in place."""
    span = (_SIDE // 4) >> (2 * stage)
    gap = span * _STRIP
    for butterfly in down(_SIDE // 4):
        offset = butterfly % span
        for x in across(_PAIRS, at_once=_PAIRS):
            a = rows + ((4 * butterfly - 3 * offset) * _STRIP + x)
            inputs = _get(a), _get(a + gap), _get(a + 2 * gap), _get(a + 3 * gap)
            _butterfly(inputs, roots, offset << (2 * stage), span > 1, a, gap)
    barrier()


@routine
def _reversed(k: int) -> int:
    """Where the passes leave frequency ``k``: its four base-4 digits, backwards."""
    return ((k & 3) << 6) | ((k & 12) << 2) | ((k & 48) >> 2) | (k >> 6)


@routine
def _strip_of(axis: int, strip: int, source: Floats, halfway: Floats) -> tuple[Floats, int]:
    """Where a strip of columns starts, and how far apart its rows are."""
    return halfway + strip * _SIDE * _STRIP if axis else source + strip * _STRIP, _STRIP if axis else _SIDE


@routine
def _write_as_rows(tile: Floats, axis: int, strip: int, top: int, halfway: Floats, result: Floats) -> None:
    """Transpose 16 rows of a strip, from row ``top``."""
    pitch = _SIDE if axis else _STRIP
    target = (
        result + top if axis else halfway + (top // _STRIP * _SIDE * _STRIP + top % _STRIP)
    ) + strip * _STRIP * pitch
    barrier()
    for half in unrolled(0, _STRIP, _PAIRS):
        transpose_block(tile + half, _STRIP + skew(), target + half * pitch, pitch)


@routine
def _sample(column: Floats, pitch: int, n: int, pivot: float) -> Complex:
    place = column + min(2 * n, 2 * (_SIDE - n) - 1) * pitch
    return place[0] - pivot, place[_PAIRS] - pivot


@kernel(rows=16, columns=_PAIRS)
def _forward(
    image: int, planes: Floats, roots: Floats, phases: Floats, squares: int, halfway: Floats, results: Floats
) -> None:
    source, result = planes + image * _AREA, results + image * _AREA
    rows, tiles = shared(float32, _SIDE * _STRIP), shared(float32, 2 * 16 * (_STRIP + 1))
    for axis in range(2):
        # Subtracting any constant changes only coefficient (0, 0). A pixel's own value leaves flat images exactly 0.
        pivot = 0.0 if axis else source[0]
        for strip in range(_SIDE // _STRIP):
            columns, pitch = _strip_of(axis, strip, source, halfway)
            for n in down(_SIDE // 4):  # the first pass reads the samples where they are
                for x in across(_PAIRS, at_once=_PAIRS):
                    inputs = (
                        _sample(columns + x, pitch, n, pivot), _sample(columns + x, pitch, n + 64, pivot),
                        _sample(columns + x, pitch, n + 128, pivot), _sample(columns + x, pitch, n + 192, pivot),
                    )  # fmt: skip
                    _butterfly(inputs, roots, n, True, rows + (n * _STRIP + x), 64 * _STRIP)
            barrier()
            for stage in unrolled(1, 4):
                _pass(rows, roots, stage)
            for top in range(0, _SIDE, 16):
                tile = tiles + (top & 16) * (_STRIP + skew())  # by turns, so that none is written while it is read
                for k in down(top, top + 16):
                    for x in across(_PAIRS, at_once=_PAIRS):
                        a, b = (
                            _get(rows + (_reversed(k) * _STRIP + x)),
                            _get(rows + (_reversed(-k % _SIDE) * _STRIP + x)),
                        )
                        u = _times(_entry(phases, k), (a[0] + b[0], a[1] - b[1]))[0]
                        v = _times(_entry(phases, k), (a[1] + b[1], b[0] - a[0]))[0]
                        place = tile + ((k - top) * (_STRIP + skew()) + x)
                        if axis and squares:
                            u, v = u * u, v * v
                        place[0], place[_PAIRS] = u, v
                _write_as_rows(tile, axis, strip, top, halfway, result)
            barrier()
    if lane() == 0:
        result[0] = 0


@kernel(rows=16, columns=_PAIRS)
def _inverse(image: int, planes: Floats, roots: Floats, weights: Floats, halfway: Floats, results: Floats) -> None:
    rows, tiles = shared(float32, _SIDE * _STRIP), shared(float32, 2 * 16 * (_STRIP + 1))
    for axis in range(2):
        for strip in range(_SIDE // _STRIP):
            columns, pitch = _strip_of(axis, strip, planes + image * _AREA, halfway)
            for k in down(_SIDE):
                counts = float32(k > 0)  # frequency 0 has no mirror
                for x in across(_PAIRS, at_once=_PAIRS):
                    a, b = _get(columns + (k * pitch + x)), _get(columns + (-k % _SIDE * pitch + x))
                    place = rows + (k * _STRIP + x)  # with the parts swapped, the FFT runs backwards
                    place[_PAIRS], place[0] = _times(_entry(weights, k), (a[0] + counts * b[1], a[1] - counts * b[0]))
            barrier()
            for stage in unrolled(4):
                _pass(rows, roots, stage)
            for top in range(0, _SIDE, 16):
                tile = tiles + (top & 16) * (_STRIP + skew())
                for n in down(top, top + 16):
                    sample = rows + _reversed(_SIDE - 1 - n // 2 if n % 2 else n // 2) * _STRIP
                    for x in across(_PAIRS, at_once=_PAIRS):
                        place = tile + ((n - top) * (_STRIP + skew()) + x)
                        place[_PAIRS], place[0] = _get(sample + x)
                _write_as_rows(tile, axis, strip, top, halfway, results + image * _AREA)
            barrier()
