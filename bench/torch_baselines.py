"""The metrics in batched torch and kornia: the baseline on CUDA. Each takes uint8 (N, 3, 256, 256)."""

import functools
import math
from types import SimpleNamespace

import numpy as np
import torch
from kornia.color import rgb_to_lab
from torch.nn import functional as F

from pixmetrics.kernels import reference
from pixmetrics.kernels import stationarity as walks


def table(function):
    """Made once, and not again in each call of a compiled baseline."""
    return torch.compiler.disable(functools.cache(function))


def lightness(rgb):
    return rgb_to_lab(rgb / 255)[:, 0]


def arange(like, *bounds):
    return torch.arange(*bounds, device=like.device)


@table
def dct_matrix(device):
    k = torch.arange(256, dtype=torch.float64, device=device)
    return (torch.cos(k[:, None] * (k + 0.5) * math.pi / 256) * ((2 - (k == 0) * 1.0)[:, None] / 256).sqrt()).float()


@table
def resize_matrix(side, device, dtype):
    return torch.tensor(reference.resize_matrix(256, side), device=device, dtype=dtype)


def power(rgb):
    plane, matrix = lightness(rgb), dct_matrix(rgb.device)
    return (matrix @ (plane - plane.mean((1, 2), keepdim=True)) @ matrix.T).square().flatten(1)


def luminance(rgb):
    sd, mean = torch.std_mean(lightness(rgb), (1, 2))
    return {"luminance": mean, "luminance_sd": sd}


def color(rgb):
    _, a, b = rgb_to_lab(rgb / 255).flatten(2).unbind(1)
    return {"mean_a": a.mean(1), "mean_b": b.mean(1), "chroma": a.hypot(b).mean(1)}


def complexity(rgb):
    running = power(rgb).sort(descending=True).values.cumsum(1, dtype=torch.float64)
    needed = torch.searchsorted(running, running[:, -1:] * (1 - 2.0 ** arange(rgb, -9, 0))) + 1
    return {"complexity": needed.double().mean(1) / 65536}


def spectrum(rgb):
    k, powers = arange(rgb, 256).double(), power(rgb)
    radius = (k.hypot(k[:, None]) + 0.5).long().flatten()
    means = torch.index_add(powers.new_zeros(len(rgb), 362), 1, radius, powers) / radius.bincount()
    x = k[4:129].log().float()
    x -= x.mean()
    return {"spectral_slope": means[:, 4:129].log() @ x / (x @ x)}


def histogram(bins, weights, count):
    return weights.new_zeros(*bins.shape[:-1], count).scatter_add_(-1, bins, weights)


def entropy(rgb):
    plane = lightness(rgb).flatten(1)
    low, high = plane.aminmax(dim=1, keepdim=True)
    p = histogram(((plane - low) * (256 / (high - low))).long().clamp(max=255), torch.ones_like(plane), 256) / 65536
    return {"entropy": torch.special.entr(p).sum(1), "energy": p.square().sum(1)}


@table
def padded_steps(tabulate, device):
    """pixmetrics' tables of walks, as (walks, steps, longest step) tensors."""
    tables = SimpleNamespace(**{name: table.array for name, table in tabulate()._asdict().items()})
    number = np.arange(np.diff(tables.first_steps).max())
    exists = number < np.diff(tables.first_steps)[:, None]
    step = np.where(exists, tables.first_steps[:-1, None] + number, 0)
    sizes = np.diff(tables.first_samples)[step]
    valid = np.arange(sizes.max()) < sizes[..., None]
    sample = np.where(valid, tables.first_samples[step, None] + np.arange(sizes.max()), 0)
    columns = (*tables.links.T.astype(int)[:, sample], np.where(valid, tables.scales[sample], np.nan))
    return [torch.tensor(c, device=device) for c in (*columns, sizes, tables.origins, exists * tables.weights[:, None])]


@torch.compiler.disable  # it would unroll hundreds of steps
def accumulate(x, inners):
    for step in range(1, x.shape[2]):
        x[:, :, step] += x[:, :, step - 1].gather(2, inners[:, step].expand(len(x), -1, -1))
    return x


def follow(plane, tabulate):
    pixels, inners, scales, sizes, origins, weights = padded_steps(tabulate, plane.device)
    base = (plane[:, origins] * (origins >= 0))[..., None]
    x = accumulate(plane[:, pixels] - base[..., None], inners) * scales

    def ranked(values, *ranks):
        return values.sort().values.gather(3, torch.stack(ranks, 2).expand(len(x), -1, -1, -1)).unbind(3)

    middles = (sizes - 1) // 2, sizes // 2
    lower, upper, least, most = ranked(x, *middles, sizes * 0, sizes - 1)
    sigma = sum(ranked((x - (lower + upper)[..., None] / 2).abs(), *middles)) / (2 * 0.6745)
    sigma = torch.where(sigma > 1e-9, sigma, most - least)
    h = torch.where(sigma > 1e-9, (sigma * (4 / (3 * sizes)) ** 0.2).clamp(min=0.01), 1)
    at = (plane.mean(1)[:, None, None] - base) * arange(x, 1, x.shape[2] + 1)
    density = (-0.5 * ((x - at[..., None]) / h[..., None]).float().square()).exp().nanmean(3) / h / math.sqrt(math.tau)
    return ((density + 2.0**-52).log() * weights).sum((1, 2))


def stationarity(rgb):
    matrix = resize_matrix(65, rgb.device, torch.float64)
    return {"stationarity": follow((matrix @ lightness(rgb).double() @ matrix.T).flatten(1), walks._from_nine_origins)}


def stationarity_five_way(rgb):
    plane = lightness(rgb).double().flatten(1)
    return {"stationarity_five_way": follow(plane, walks._along_axes) + follow(plane, walks._outwards)}


def window_sizes(plane):
    edge = torch.cat([arange(plane, 48).flip(0), arange(plane, 256), arange(plane, 208, 256).flip(0)])
    means, differences = plane[:, edge][:, :, edge], []
    for s in (1, 2, 4, 8, 16, 32):
        first = 48 - (s - 1) // 2
        mean, *others = (
            means[:, first + y : first + y + 256, first + x : first + x + 256]
            for y, x in [(0, 0), (-s, 0), (s, 0), (0, -s), (0, s)]
        )
        differences.append((torch.stack(others) - mean).abs().amax(0))
        means = (means[:, s:] + means[:, :-s]) / 4
        means = means[..., s:] + means[..., :-s]
    differences = torch.stack(differences, 3)
    return ((differences >= differences.amax(3, keepdim=True) - 1e-4) * 2.0 ** arange(plane, 6)).amax(3)


def tamura(rgb):
    plane, b = lightness(rgb), arange(rgb, 16)
    columns, rows = plane.unfold(1, 3, 1).sum(3), plane.unfold(2, 3, 1).sum(3)
    gx, gy = (F.pad(columns[..., 2:] - columns[..., :-2], (1,) * 4), F.pad(rows[:, 2:] - rows[:, :-2], (1,) * 4))
    edge = (gx.abs() + gy.abs() >= 2400 / 255).flatten(1)
    bins = (gy.atan2(gx) * (16 / math.pi) + 24.5).long().flatten(1) % 16
    padded = F.pad(torch.where(edge, bins, -1).view_as(plane), (4,) * 4, value=-1).flatten(1)
    places = arange(rgb, 264 * 264).view(264, 264)[4:-4, 4:-4].flatten()
    steps = (264 * (4 * (b * math.pi / 16).sin()).round() + (4 * (b * math.pi / 16).cos()).round()).long()[bins]
    others = torch.stack([padded.gather(1, places + sign * steps) for sign in (1, -1)])
    pairs = edge & (others >= 0)
    maps = (
        plane,
        window_sizes(plane),
        bins,
        edge.float(),
        pairs.sum(0),
        (((bins - others) * math.pi / 8).cos() * pairs).sum(0),
    )
    squared = ((b - b[:, None] + 8) % 16 - 8).square().float()
    spreads = torch.cat([squared / 21.5, torch.minimum(squared, squared[:, None]).flatten(0, 1) / 5.5])

    def features(values, sizes, bins, edge, pairs, cosines):
        squares = (values - values.mean(-1, keepdim=True)).square()
        contrast = values.std(-1) / (squares.square().mean(-1) / squares.mean(-1).square()) ** 0.25
        direction = 1 - (histogram(bins, edge, 16) @ spreads.T).amin(-1) / edge.sum(-1)
        return torch.stack([sizes.mean(-1), contrast, direction, cosines.sum(-1) / pairs.sum(-1)]).nan_to_num()

    tiles = features(*(m.reshape(-1, 4, 64, 4, 64).transpose(2, 3).reshape(-1, 16, 4096) for m in maps))
    values = *features(*(m.flatten(1) for m in maps)), 1 - tiles.std(2).sum(0) / 3000
    return dict(zip(["coarseness", "contrast", "directionality", "line_likeness", "regularity"], values, strict=True))


def orientation_dominance(rgb):
    padded = F.pad(lightness(rgb), (1,) * 4, "replicate")
    gradients = (padded[:, 1:253, 2:254] - padded[:, 1:253, :252], padded[:, 2:254, 1:253] - padded[:, :252, 1:253])
    gx, gy = (g.reshape(-1, 28, 9, 28, 9).transpose(2, 3).reshape(-1, 784, 81) for g in gradients)
    angle, strength = gy.atan2(gx) * (9 / math.pi) + 18, gx.hypot(gy)
    cells = histogram(angle.long() % 9, strength * (1 - angle.frac()), 9)
    cells += histogram((angle.long() + 1) % 9, strength * angle.frac(), 9)

    def index(h):
        low, high = h.aminmax(dim=-1)
        return (high - low) / (high + low)

    indices = index(cells)
    quartile = indices.sort().values.gather(1, 3 * indices.isfinite().sum(1, keepdim=True) // 4)
    return {
        "orientation_dominance": index((F.normalize(cells, dim=2) * (indices >= quartile - 1e-5)[..., None]).sum(1))
    }


@table
def order_of_starts(device):
    return torch.tensor(np.random.RandomState(0).permutation(10000), device=device)


def shift(points, norms, position, voted, modes, counts, active):
    """One step of every image's climb. It returns the next positions, and updates the rest."""
    rows = arange(points, len(points))
    near = norms - 2 * (points @ position[..., None])[..., 0] < 4080**2 - position.square().sum(1, keepdim=True)
    voted |= near
    mean = ((near[:, None].double() @ points)[:, 0] / near.sum(1, keepdim=True) + 0.5).floor()
    ended = active & ((mean - position).square().sum(1) <= 16)
    merges, first = ((modes - mean[:, None]).square().sum(2) < 2040**2).byte().max(1)
    slot = torch.where(merges.bool(), first, counts)
    joined = torch.where(merges.bool()[:, None], (modes[rows, slot] + mean + 1) // 2, mean)
    modes[rows, slot] = torch.where(ended[:, None], joined, modes[rows, slot])
    counts += ended & ~merges.bool()
    done, start = voted.byte().min(1)
    active &= ~(ended & done.bool())
    return torch.where(ended[:, None], points[rows, start], mean)


def parts(rgb, shift=shift):
    """All images climb in step. Only the modes are counted: torch has no connected components."""
    matrix, small = resize_matrix(100, rgb.device, torch.float32), rgb.float()
    for _ in range(2):
        small = (matrix @ small + 0.5).floor().clamp(0, 255).mT
    place = 204 * (torch.cartesian_prod(arange(rgb, 100), arange(rgb, 100)) + 1)
    points = torch.cat([80 * small.flatten(2).mT, place.expand(len(rgb), -1, -1)], 2)
    points = points[:, order_of_starts(rgb.device)].double()
    norms, counts = points.square().sum(2), torch.zeros_like(arange(rgb, len(rgb)))
    voted, active = torch.zeros_like(norms, dtype=torch.bool), torch.ones_like(counts).bool()
    modes, position = points.new_full((len(rgb), 256, 5), 1e9), points[:, 0].clone()
    while active.any():
        position = shift(points, norms, position, voted, modes, counts, active)
    return {"modes": counts}


def compiled(function):
    """The loop of parts depends on the data, so there only the step is compiled."""
    return functools.partial(parts, shift=torch.compile(shift)) if function is parts else torch.compile(function)
