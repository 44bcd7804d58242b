"""Giving planes a mean and SD, a histogram, or a spectrum.

Planes are float32 (N, C, H, W), with one channel or three, on the scale of 8-bit levels. Moments are imposed as
clip(gain·x + offset), a histogram by rank, and a spectrum by scaling each band by √(wanted power / present power).
A band is a pair of octaves, a ring or a single wave. Nulls and equalising both alternate these steps.
"""

import functools

import numpy as np

from pixmetrics.kernels.spectrum import radii_of, ring_means
from pixmetrics.kernels.team import (
    Array, Bytes, Doubles, Floats, Ints, Longs, Pointer, atomic_add, barrier, each, empty, fft_for, float32, float64,
    int32, int64, kernel, lane, namespace, shared, sqrt, team_max, team_min, team_sum, uint8,
)  # fmt: skip

_MOST_GAIN = 4.0  # with which even pure black and white come within a tenth of their SD
_MOST_STEPS, _SETTLED = 16, 0.03  # a step that small leaves an error of about its square
_CHUNK = 1024  # values that are summed in float32, or binned at a time
_BINS, _GROUP = 4096, 64
_COLUMNS = 256  # of a band, in a task
_FAINT = np.float32(1e-6)  # an amplitude with which an empty band stays empty


def impose_moments(planes: Array, moments: Array) -> tuple[Array, Array]:
    """Stretch and shift each plane so that, once clipped, it has its channel's (C, 2) mean and variance.

    Returns the rounded uint8 planes, and the share of each image's values that were clipped.
    """
    count, channels, height, width = planes.shape
    levels, clipped = empty(planes, planes.shape, np.uint8), empty(planes, (count, channels), np.int32)
    _round[count * channels](planes, height * width, fit_moments(planes, moments), levels, clipped)
    return levels, clipped.sum(axis=1) / (channels * height * width)


def fit_moments(planes: Array, moments: Array) -> Array:
    """The gain and offset that :func:`impose_moments` gives each plane, whose own mean is 0, as (N, C, 2)."""
    count, channels, height, width = planes.shape
    fits = empty(planes, (count, channels, 2), np.float32)
    _fit[count * channels](planes, channels, height * width, moments, fits)
    return fits


def impose_histogram(planes: Array, ordered: Array) -> Array:
    """Give each plane exactly its channel's sorted uint8 (C, H·W) levels, in the order of its own values."""
    xp, size = namespace(planes), ordered.shape[1]
    keys = (planes.reshape(-1, size) * np.float32(2**16)).astype(np.int64)
    keys <<= 32
    keys |= xp.arange(size)  # ties go by position, as they would in a stable sort, which is far slower
    keys.sort(axis=1)
    keys &= 2**32 - 1
    levels = empty(planes, planes.shape, np.uint8)
    _scatter[len(keys)](keys, ordered, len(ordered), size, levels)
    return levels


def approach_histogram(planes: Array, ordered: Array) -> Array:
    """Nearly :func:`impose_histogram`, as float32 and with no sort: values that are very close share one level."""
    result = empty(planes, planes.shape, np.float32)
    _remap[len(planes) * len(ordered)](planes, ordered, len(ordered), ordered.shape[1], result)
    return result


def band_power(coefficients: Array, axes: Array) -> Array:
    """The power of (N, C, H, W) DCT coefficients along each of (3, 3) colour axes: (N, C, bands down, bands across)."""
    count, channels, height, width = coefficients.shape
    rows = _edges(height)
    sums = empty(coefficients, (count, channels, len(rows) - 1, width), np.float32)
    tasks = sums.size // width * -(-width // _COLUMNS)
    _band_sums[tasks](coefficients, channels, height, width, rows, len(rows) - 1, axes, sums)
    power: Array = sums @ namespace(sums).asarray(_members(width).T)
    return power


def impose_spectrum(coefficients: Array, axes: Array, power: Array) -> Array:
    """Scale each band of each colour axis so that the coefficients have that :func:`band_power`."""
    count, channels, height, width = coefficients.shape
    xp, rows = namespace(coefficients), _edges(height)
    gains = xp.sqrt(power / (band_power(coefficients, axes) + np.float32(1e-3)))  # an empty band stays empty
    gains = gains @ xp.asarray(_members(width))
    result = empty(coefficients, coefficients.shape, np.float32)
    tasks = count * (len(rows) - 1) * -(-width // _COLUMNS)
    _amplify[tasks](coefficients, channels, height, width, rows, len(rows) - 1, axes, gains, result)
    return result


def ring_amplitudes(coefficients: Array) -> Array:
    """The root mean square of (H, W) DCT coefficients at each radius, out to the corner."""
    return ring_means(coefficients * coefficients) ** 0.5


def impose_rings(coefficients: Array, amplitudes: Array) -> Array:
    """Scale each ring so that the coefficients have those :func:`ring_amplitudes`."""
    xp = namespace(coefficients)
    gains = xp.asarray(amplitudes) / (ring_amplitudes(coefficients) + _FAINT)
    scaled: Array = coefficients * gains.take(xp.asarray(_radii(*coefficients.shape)))
    return scaled


def waves(plane: Array) -> Array:
    """The orthonormal Fourier transform of an (H, W) plane, without the half that mirrors the rest."""
    transform: Array = fft_for(plane).rfft2(plane, norm="ortho")
    return transform


def impose_amplitudes(plane: Array, amplitudes: Array) -> Array:
    """The plane whose :func:`waves` have these amplitudes, and the phases that they had."""
    transform = waves(plane)
    transform *= namespace(plane).asarray(amplitudes) / (abs(transform) + _FAINT)
    result: Array = fft_for(plane).irfft2(transform, plane.shape, norm="ortho", overwrite_x=True)
    return result


@functools.lru_cache(2)
def _radii(height: int, width: int) -> Array:
    return radii_of(height, width).astype(np.intp)


@functools.cache
def _edges(length: int) -> Array:
    """Octaves of frequency along one axis. The highest is cut in two."""
    octaves = [2**k for k in range(2, length.bit_length()) if 2**k <= length // 2]
    return np.unique(np.array([0, *octaves, length * 3 // 4, length], np.int32))


@functools.cache
def _members(length: int) -> Array:
    """(bands, length), which is 1 where a band holds a frequency."""
    sizes = np.diff(_edges(length))
    return np.eye(len(sizes), dtype=np.float32).repeat(sizes, axis=1)


@kernel()
def _fit(task: int, planes: Floats, channels: int, size: int, moments: Doubles, fits: Floats) -> None:
    """Each step solves for the values that are within range now. Few change sides, so two or three steps settle it."""
    plane = planes + task * size
    mean, variance = moments[task % channels * 2], moments[task % channels * 2 + 1]
    gain, offset = float32(1), float32(mean)
    for _step in range(_MOST_STEPS):
        inside, white, total, squares = 0, 0, float64(0), float64(0)
        for first in range(0, size, 8 * _CHUNK):
            part, part_squares = 0.0, 0.0
            for i in each(first, min(first + 8 * _CHUNK, size), at_once=16):
                value = plane[i]
                level = gain * value + offset
                is_inside = (level > 0) & (level < 255)
                value = value if is_inside else 0.0
                inside += int32(is_inside)
                white += int32(level >= 255)
                part += value
                part_squares += value * value
            total += part
            squares += part_squares
        inside, white = team_sum(inside, white)
        if inside == 0:
            break
        total = team_sum(total) / inside
        spread = team_sum(squares) / inside - total * total
        centre = (size * mean - float64(white) * 255) / inside
        wanted = (size * (variance + mean * mean) - float64(white) * 255 * 255) / inside - centre * centre
        former, shift = gain, offset
        gain = float32(min(sqrt(max(wanted, 0) / max(spread, 1e-6)), _MOST_GAIN))
        gain = max(gain, former / 2)
        offset = float32(min(max(centre, 0), 255) - gain * total)
        if abs(gain - former) < _SETTLED * gain and abs(offset - shift) < 64 * _SETTLED:
            break
    if lane() == 0:
        fits[2 * task], fits[2 * task + 1] = gain, offset


@kernel()
def _round(task: int, planes: Floats, size: int, fits: Floats, levels: Bytes, clipped: Ints) -> None:
    plane = planes + task * size
    gain, offset, count = fits[2 * task], fits[2 * task + 1], 0
    for i in each(size, at_once=16):
        level = gain * plane[i] + offset + 0.5
        count += int32(level < 0) + int32(level >= 256)
        levels[task * size + i] = uint8(int32(min(max(level, 0.0), 255.0)))
    count = team_sum(count)
    if lane() == 0:
        clipped[task] = count


@kernel()
def _scatter(task: int, places: Longs, ordered: Bytes, channels: int, size: int, levels: Bytes) -> None:
    for i in each(size):
        levels[task * size + places[task * size + i]] = ordered[task % channels * size + i]


@kernel()
def _remap(task: int, planes: Floats, ordered: Pointer, channels: int, size: int, result: Floats) -> None:
    plane = planes + task * size
    low, high = plane[0], plane[0]
    for i in each(size, at_once=16):
        low = min(low, plane[i])
        high = max(high, plane[i])
    low = team_min(low)
    scale = (_BINS - 1) / max(team_max(high) - low, 1e-3)
    counts = shared(int32, _BINS)
    totals = shared(int32, _BINS // _GROUP)
    table = shared(float32, _BINS)
    found = shared(int32, _CHUNK)
    for b in each(_BINS):
        counts[b] = 0
    barrier()
    for first in range(0, size, _CHUNK):
        for i in each(min(_CHUNK, size - first), at_once=16):
            found[i] = int32((plane[first + i] - low) * scale)
        for i in each(min(_CHUNK, size - first)):
            atomic_add(counts, found[i], 1)
    barrier()
    for group in each(_BINS // _GROUP):
        total = 0
        for b in range(group * _GROUP, (group + 1) * _GROUP):
            total += counts[b]
        totals[group] = total
    barrier()
    for group in each(_BINS // _GROUP):
        rank = 0
        for earlier in range(group):
            rank += totals[earlier]
        for b in range(group * _GROUP, (group + 1) * _GROUP):
            table[b] = float32(ordered[task % channels * size + min(rank + counts[b] // 2, size - 1)])
            rank += counts[b]
    barrier()
    for i in each(size, at_once=16):
        result[task * size + i] = table[int32((plane[i] - low) * scale)]


@kernel()
def _band_sums(
    task: int, coefficients: Floats, channels: int, height: int, width: int, edges: Ints, bands: int,
    axes: Floats, sums: Floats,
) -> None:  # fmt: skip
    chunks = (width + _COLUMNS - 1) // _COLUMNS
    left = int32(task % chunks) * _COLUMNS
    size = min(_COLUMNS, width - left)
    band = task // chunks % bands
    plane = task // chunks // bands
    axis = axes + plane % channels * 3
    step = int64(height) * width * (channels // 3)  # one channel stands for all three
    target = sums + (task // chunks * width + left)
    for x in each(size):
        target[x] = 0.0
    for y in range(edges[band], edges[band + 1]):
        row = coefficients + ((plane // channels * channels * height + y) * width + left)
        for x in each(size, at_once=16):
            along = axis[0] * row[x] + axis[1] * row[step + x] + axis[2] * row[2 * step + x]
            target[x] += along * along


@kernel()
def _amplify(
    task: int, coefficients: Floats, channels: int, height: int, width: int, edges: Ints, bands: int,
    axes: Floats, gains: Floats, result: Floats,
) -> None:  # fmt: skip
    chunks = (width + _COLUMNS - 1) // _COLUMNS
    left = int32(task % chunks) * _COLUMNS
    band = task // chunks % bands
    first = task // chunks // bands * channels
    step = int64(height) * width * (channels // 3)
    gain = gains + ((first * bands + band) * width + left)
    gain_step = bands * width * (channels // 3)
    for y in range(edges[band], edges[band + 1]):
        row = coefficients + ((first * height + y) * width + left)
        for c in range(channels):
            target = result + (((first + c) * height + y) * width + left)
            for x in each(min(_COLUMNS, width - left), at_once=16):
                red, green, blue = row[x], row[step + x], row[2 * step + x]
                target[x] = (
                    axes[c] * gain[x] * (axes[0] * red + axes[1] * green + axes[2] * blue)
                    + axes[3 + c] * gain[gain_step + x] * (axes[3] * red + axes[4] * green + axes[5] * blue)
                    + axes[6 + c] * gain[2 * gain_step + x] * (axes[6] * red + axes[7] * green + axes[8] * blue)
                )
