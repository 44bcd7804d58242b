"""Each metric in float64 NumPy, written to be read beside docs/metrics.md. One image at a time."""

import functools

import numpy as np
from scipy import fft, ndimage


@functools.lru_cache(64)
def resize_matrix(n, m):
    scale = m / n
    k = min(scale, 1)
    matrix = np.zeros((m, n))
    for i in range(m):
        u = (i + 0.5) / scale - 0.5
        j = np.arange(int(np.floor(u - 2 / k)), int(np.ceil(u + 2 / k)) + 1)
        t = k * np.abs(u - j)
        near, far = 1.5 * t**3 - 2.5 * t**2 + 1, -0.5 * t**3 + 2.5 * t**2 - 4 * t + 2
        running = np.cumsum(np.where(t <= 1, near, np.where(t <= 2, far, 0)))
        weights = np.diff(np.floor(running / running[-1] * 2**15 + 0.5), prepend=0) / 2**15
        j %= 2 * n
        np.add.at(matrix[i], np.minimum(j, 2 * n - 1 - j), weights)
    return matrix


def resize(image, side):
    out = image.astype(float)
    for axis in (1, 0) if image.shape[1] > image.shape[0] else (0, 1):
        out = np.moveaxis(np.tensordot(resize_matrix(out.shape[axis], side), out, (1, axis)), 0, axis)
        if image.dtype == np.uint8:
            out = np.clip(np.floor(out + 0.5), 0, 255)
    return out.astype(np.uint8) if image.dtype == np.uint8 else out


def prepare(rgb, size=256):
    if size == "native":
        return rgb
    side = min(rgb.shape[:2])
    top, left = (-((side - n) // 2) for n in rgb.shape[:2])
    return resize(rgb[top : top + side, left : left + side], size)


def _tristimulus(rgb, weights):
    c = np.arange(256) / 255
    linear = np.where(c <= 0.04045, c / 12.92, ((c + 0.055) / 1.055) ** 2.4)[rgb]
    t = weights[0] * linear[..., 0] + weights[1] * linear[..., 1] + weights[2] * linear[..., 2]
    return np.where(t > 216 / 24389, 116 * np.cbrt(t) - 16, t * 24389 / 27)


def lightness(rgb):
    return _tristimulus(rgb, (0.212673, 0.715152, 0.072175))


def color(rgb):
    x = _tristimulus(rgb, np.array([0.412456, 0.357576, 0.180438]) / 0.95047)
    z = _tristimulus(rgb, np.array([0.019334, 0.119192, 0.950304]) / 1.08883)
    a, b = 500 * (x - lightness(rgb)) / 116, 200 * (lightness(rgb) - z) / 116
    return {"mean_a": a.mean(), "mean_b": b.mean(), "chroma": np.hypot(a, b).mean()}


def luminance(rgb):
    plane = lightness(rgb)
    return {"luminance": plane.mean(), "luminance_sd": plane.std(ddof=1) if plane.size > 1 else np.nan}


def power(rgb):
    plane = lightness(rgb)
    return fft.dctn(plane - plane.mean(), norm="ortho") ** 2 if np.ptp(plane) else np.zeros_like(plane)


def complexity(rgb):
    running = np.cumsum(np.sort(power(rgb), axis=None)[::-1])
    fractions = 1 - 2.0 ** np.arange(-9, 0)
    levels = (np.searchsorted(running, fractions * running[-1]) + 1) / running.size * (running[-1] > 0)
    return {"complexity": levels.mean(), "complexity_levels": levels}


def spectrum(rgb):
    squares = power(rgb)
    (height, width), n = squares.shape, min(squares.shape)
    v, u = np.indices(squares.shape)
    radius = np.floor(np.hypot(v * n / height, u * n / width) + 0.5).astype(int).ravel()
    means = np.bincount(radius, squares.ravel())[1:n] / np.bincount(radius)[1:n]
    fitted, slope = means[3 : n // 2], np.nan
    if n >= 10 and (fitted > 1e-6 * squares.mean()).all():
        slope = np.polyfit(np.log(np.arange(4, n // 2 + 1)), np.log(fitted), 1)[0]
    return {"spectrum": means, "spectral_slope": slope}


def entropy(rgb, bins=256, limits=None):
    plane = lightness(rgb)
    low, high = limits or (plane.min(), plane.max())
    counts = np.histogram(np.clip(plane, low, high), bins, (low, high))[0]
    p = counts[counts > 0] / plane.size
    return {"entropy": -(p * np.log(p)).sum(), "energy": (p**2).sum()}


def _log_density(x, at):
    sigma = np.median(np.abs(x - np.median(x))) / 0.6745
    if sigma <= 1e-9:
        sigma = np.ptp(x)
    h = max(sigma * (4 / (3 * x.size)) ** 0.2, 0.01) if sigma > 1e-9 else 1
    return np.log(np.exp(-0.5 * ((x - at) / h) ** 2).mean() / (h * np.sqrt(2 * np.pi)) + 2.0**-52)


def stationarity(rgb):
    image, total = resize(lightness(rgb), 65), 0
    y, x = np.indices(image.shape)
    for oy, ox in np.ndindex(3, 3):
        dy, dx = y - 32 * oy, x - 32 * ox
        distance = np.maximum(abs(dy), abs(dx))
        relative = image - image[32 * oy, 32 * ox]
        sums, mean, last = np.zeros_like(image), relative.mean(), distance.max()
        for d in range(1, last + 1):
            ring = distance == d
            ry, rx = dy[ring], dx[ring]
            inner = sums[32 * oy + ry.clip(1 - d, d - 1), 32 * ox + rx.clip(1 - d, d - 1)]
            sums[ring] = ring_sums = relative[ring] + inner
            total -= _log_density(ring_sums * d / np.hypot(ry, rx), mean * d) / last
    return {"stationarity": total}


def stationarity_five_way(rgb):
    image = resize(lightness(rgb), 256)
    mean, total = image.mean(), 0
    for turned in (image, image[::-1], image.T, image.T[::-1]):
        total += sum(_log_density(row, mean * (t + 1)) for t, row in enumerate(turned.cumsum(axis=0)))
    y, x = np.indices(image.shape)
    step = np.maximum(abs(2 * y - 255), abs(2 * x - 255)) // 2
    sums = np.zeros_like(image)
    for t in range(128):
        ring = step == t
        inner = sums[y[ring].clip(128 - t, 127 + t), x[ring].clip(128 - t, 127 + t)] if t else 0
        sums[ring] = image[ring] + inner
        total += _log_density(sums[ring], mean * (t + 1))
    return {"stationarity_five_way": total}


def _sizes(plane, border="mirror"):
    if border == "mirror":
        return _sizes(np.pad(plane, 48, "symmetric"), "black")[48:-48, 48:-48]
    height, width = plane.shape
    table = np.pad(plane, 33).cumsum(0).cumsum(1)
    differences = []
    for s in 2 ** np.arange(6):
        corner = table[32 - (s - 1) // 2 :, 32 - (s - 1) // 2 :]
        mean = (corner[s:, s:] - corner[:-s, s:] - corner[s:, :-s] + corner[:-s, :-s])[:height, :width] / s**2
        padded = np.pad(mean, s)
        starts = [(0, s), (2 * s, s), (s, 0), (s, 2 * s)]
        differences.append(np.max([abs(mean - padded[y : y + height, x : x + width]) for y, x in starts], 0))
    differences = np.array(differences)
    return 32 >> np.argmax((differences >= differences.max(0) - 1e-4)[::-1], 0)


def _edges(plane):
    """Each pixel's direction bin, or -1."""
    columns, rows = plane[:-2] + plane[1:-1] + plane[2:], plane[:, :-2] + plane[:, 1:-1] + plane[:, 2:]
    gx, gy = columns[:, 2:] - columns[:, :-2], rows[2:] - rows[:-2]
    direction = np.floor((np.arctan2(gy, gx) + np.pi / 2) * 16 / np.pi + 0.5).astype(int) % 16
    bins = np.full(plane.shape, -1)
    bins[1:-1, 1:-1] = np.where((abs(gx) + abs(gy)) / 2 >= 12 * 100 / 255, direction, -1)
    return bins


def _contrast(values):
    if not np.ptp(values):
        return 0
    squares = (values - values.mean()) ** 2
    return values.std(ddof=1) / ((squares**2).mean() / squares.mean() ** 2) ** 0.25


def _directionality(bins):
    if not bins.size:
        return 0
    h = np.bincount(bins, minlength=16) / bins.size
    gap = abs(np.arange(16) - np.arange(16)[:, None])
    squared = np.minimum(gap, 16 - gap) ** 2
    return 1 - min((squared @ h).min() / 21.5, (np.minimum(squared, squared[:, None]) @ h).min() / 5.5)


def tamura(rgb, border="mirror", regularity_scale=3000):
    plane = lightness(rgb)
    height, width = plane.shape
    sizes, bins = _sizes(plane, border), _edges(plane)
    y, x = np.nonzero(bins >= 0)
    own, padded = bins[y, x], np.pad(bins, 4, constant_values=-1)
    dy, dx = (np.rint(4 * f(own * np.pi / 16)).astype(int) for f in (np.sin, np.cos))
    pairs, cosines = np.zeros((2, height, width))
    for sign in (1, -1):
        other = padded[y + 4 + sign * dy, x + 4 + sign * dx]
        pairs[y, x] += other >= 0
        cosines[y, x] += (other >= 0) * np.cos((own - other) * np.pi / 8)

    def features(part):
        likeness = cosines[part].sum() / max(pairs[part].sum(), 1)
        return (sizes[part].mean(), _contrast(plane[part]), _directionality(bins[part][bins[part] >= 0]), likeness)

    regularity = np.nan
    if min(height, width) >= 4:
        tiles = [
            features(np.s_[i * height // 4 : (i + 1) * height // 4, j * width // 4 : (j + 1) * width // 4])
            for i, j in np.ndindex(4, 4)
        ]
        regularity = 1 - np.std(tiles, axis=0, ddof=1).sum() / regularity_scale
    names = "coarseness", "contrast", "directionality", "line_likeness", "regularity"
    return dict(zip(names, (*features(np.s_[:, :]), regularity), strict=True))


def orientation_dominance(rgb):
    padded = np.pad(lightness(rgb), 1, mode="edge")
    rows, columns = rgb.shape[0] // 9, rgb.shape[1] // 9
    gx = (padded[1:-1, 2:] - padded[1:-1, :-2])[: 9 * rows, : 9 * columns]
    gy = (padded[2:, 1:-1] - padded[:-2, 1:-1])[: 9 * rows, : 9 * columns]
    lower, share = np.divmod(np.arctan2(gy, gx) % np.pi * 9 / np.pi, 1)
    y, x = np.indices(gx.shape)
    first, magnitude = 9 * (y // 9 * columns + x // 9), np.hypot(gx, gy)
    cells = sum(
        np.bincount((first + (lower.astype(int) + k) % 9).ravel(), (weight * magnitude).ravel(), 9 * rows * columns)
        for k, weight in enumerate((1 - share, share))
    ).reshape(-1, 9)
    cells = cells[cells.any(axis=1)]
    if not len(cells):
        return {"orientation_dominance": 0}

    def index(h):
        return np.ptp(h, axis=-1) / (h.max(-1) + h.min(-1))

    kept = cells[index(cells) >= np.sort(index(cells))[3 * len(cells) // 4] - 1e-5]
    return {"orientation_dominance": index((kept / np.linalg.norm(kept, axis=1, keepdims=True)).mean(0))}


def points(rgb):
    """The mean shift's points, (5, 10000)."""
    colours = 80 * resize(rgb, 100).reshape(-1, 3).T.astype(np.int32)
    return np.vstack([colours, 204 * (np.indices((100, 100), np.int32).reshape(2, -1) + 1)])


def segment(rgb, seed=0):
    """The label image, and the number of modes."""
    cloud, modes, tallies = np.ascontiguousarray(points(rgb)), [], []
    voted = np.zeros(10000, bool)
    for start in np.random.RandomState(seed).permutation(10000):
        if voted[start]:
            continue
        position, votes = cloud[:, start], np.zeros(10000, int)
        for _ in range(1000):
            offsets = cloud - position[:, None]
            near = np.flatnonzero(np.einsum("ij,ij->j", offsets, offsets) < 4080**2)
            if not near.size:
                break
            votes[near] += 1
            mean = ((2 * cloud[:, near].sum(1) + near.size) // (2 * near.size)).astype(np.int32)
            move, position = mean - position, mean
            if move @ move <= 16:
                break
        voted |= votes > 0
        close = np.flatnonzero(((np.reshape(modes, (-1, 5)) - position) ** 2).sum(1) < 2040**2)
        if close.size:
            modes[close[0]] = (modes[close[0]] + position + 1) // 2
            tallies[close[0]] += votes
        else:
            modes.append(position)
            tallies.append(votes)
    return np.argmax(tallies, axis=0).reshape(100, 100), len(modes)


def parts(rgb, seed=0):
    labels, modes = segment(rgb, seed)
    large = np.flatnonzero(np.bincount(labels.ravel()) > 10)
    pieces = (ndimage.label(labels == mode, np.ones((3, 3)))[0] for mode in large)
    count = sum((np.bincount(piece.ravel())[1:] > 10).sum() for piece in pieces)
    return {"parts": count, "clusters": len(large), "modes": modes}


def evolution_step(mean, path, sigma, steps, scores):
    """One generation of the CMA-ES with no covariance, from the standard normal steps that were scored."""
    n, parents = len(mean), len(steps) // 2
    weights = np.log(parents + 0.5) - np.log(np.arange(1, parents + 1))
    weights = (weights / weights.sum()).astype(steps.dtype)
    effective = 1 / (weights**2).sum()
    c = effective**0.5 / (effective**0.5 + n**0.5)
    step = weights @ steps[np.argsort(-scores)[:parents]]
    path = (1 - c) * path + (c * (2 - c) * effective) ** 0.5 * step
    chi = n**0.5 * (1 - 1 / (4 * n) + 1 / (21 * n**2))
    return mean + sigma * step, path, sigma * np.exp(c / (1 + c) * (np.linalg.norm(path) / chi - 1))
