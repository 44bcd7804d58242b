"""Metrics in batched CuPy, whose DCT is an FFT. Each takes uint8 (N, 256, 256, 3), and runs on NumPy's arrays too."""

from bench.cpu_baselines import LINEAR, TO_XYZ
from pixmetrics.kernels.team import fft_for, namespace


def lightness(rgb):
    xp = namespace(rgb)
    y = sum(xp.asarray(weight * LINEAR)[rgb[..., channel]] for channel, weight in enumerate(TO_XYZ[1]))
    return xp.where(y > 216 / 24389, 116 * xp.cbrt(y) - 16, y * (24389 / 27))


def luminance(rgb):
    plane = lightness(rgb).reshape(len(rgb), -1)
    return {"luminance": plane.mean(axis=1), "luminance_sd": plane.std(axis=1, ddof=1)}


def complexity(rgb):
    xp, plane = namespace(rgb), lightness(rgb)
    power = fft_for(rgb).dctn(plane - plane.mean(axis=(1, 2), keepdims=True), axes=(1, 2), norm="ortho") ** 2
    running = xp.sort(power.reshape(len(rgb), -1))[:, ::-1].cumsum(axis=1, dtype=float)
    needed = sum((running < (1 - 2.0**-k) * running[:, -1:]).sum(axis=1) + 1 for k in range(1, 10))
    return {"complexity": needed / (9 * 65536)}
