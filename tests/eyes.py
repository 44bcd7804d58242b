"""Generated eye traces, and the comparison of fixations with the coders' of the Lund recordings."""

import numpy as np
import pyarrow as pa
import scipy.io
from PIL import Image
from scipy import ndimage
from sklearn.metrics import cohen_kappa_score


def scanpath(points, *, rate=500, dwell=0.3, noise=0.02, seed=0):
    """Times (N,) and positions (N, 2) of an eye that rests at each point, with saccades of 40 ms between."""
    time = np.arange(round(len(points) * dwell * rate)) / rate
    progress = sum((1 - np.cos(np.pi * ((time - k * dwell) / 0.04).clip(0, 1))) / 2 for k in range(1, len(points)))
    trace = np.column_stack([np.interp(progress + 0 * time, range(len(points)), a) for a in np.transpose(points)])
    return time, trace + np.random.default_rng(seed).normal(0, noise, trace.shape)


def lund(path):
    """A recording's rate, its positions in degrees, and which samples its coder called fixation."""
    record = scipy.io.loadmat(path, simplify_cells=True)["ETdata"]
    time, pixels, label = record["pos"][:, 0], record["pos"][:, 3:5], record["pos"][:, 5]
    degrees = np.where(pixels.any(1, keepdims=True), (pixels - (512, 384)) * 0.031, np.nan)
    return 1e6 / np.median(np.diff(time)), degrees, label == 1


def covered(rows, time):
    """Which of these times lie in a fixation, whose row begins with its start and end."""
    return ((rows[:, 0] <= time[:, None]) & (time[:, None] <= rows[:, 1])).any(1)


def agreement(folder, rater):
    """MN's fixations of 100 ms or more that ``rater`` finds, their number, and κ over all samples.

    ``rater`` takes a path, and returns which samples are fixation and each fixation's (start, end, x, y).
    A fixation is found if one that overlaps it in time lies within 0.5°.
    """
    found, theirs, ours = [], [], []
    for path in sorted(folder.glob("*_MN.mat")):
        (mask, wanted), (rated, rows) = coder(path), rater(path)
        for start, end, *position in wanted[wanted[:, 1] - wanted[:, 0] >= 0.1]:
            is_near = np.hypot(*(rows[:, 2:] - position).T) <= 0.5
            found.append((is_near & (rows[:, 0] <= end) & (rows[:, 1] >= start)).any())
        theirs.append(mask)
        ours.append(rated)
    return sum(found), len(found), cohen_kappa_score(np.concatenate(theirs), np.concatenate(ours))


def coder(path):
    rate, degrees, mask = lund(path)
    runs = [run for (run,) in ndimage.find_objects(ndimage.label(mask)[0])]
    return mask, np.array([(run.start / rate, run.stop / rate, *np.nanmean(degrees[run], 0)) for run in runs])


def experiment(folder, count=8, *, y="up", per_degree=1, centre=(0, 0), per_second=1, shape=(300, 400), rate=500):
    """Trials in which the first saccade lands on a red disc of radius 1°. Returns the samples and the trials.

    Each photograph is 16° wide, and its green level is ten times its number. No two of eight discs are within 3°.
    """
    samples, trials, flip = [], [], np.array([1, 1 if y == "down" else -1])
    rows, columns = np.indices(shape) + 0.5
    places = [(x, down) for x in (-5.5, -2, 1.5, 5) for down in (-3.5, 2.5)]
    for number in range(count):
        place, name = np.array(places[number % 8]), f"{number % 8}.png"
        if number < 8:
            across, down = (columns - shape[1] / 2) * 16 / shape[1], (rows - shape[0] / 2) * 16 / shape[1]
            pixels = np.full((*shape, 3), (0, 10 * number, 90), np.uint8)
            pixels[np.hypot(across - place[0], down - place[1]) < 1, 0] = 255
            Image.fromarray(pixels).save(folder / name)
        offset = 2 * np.array([np.cos(number + 1), np.sin(number + 1)])
        time, trace = scanpath([(0, 0), place + offset, offset - place], rate=rate, seed=number)
        positions = (trace * flip * per_degree + centre).T
        clock, (offset_x, offset_y) = (100 + 2 * number + time) * per_second, offset * flip
        samples.append(pa.table([[number + 1] * len(time), clock, *positions], ["trial", "time", "x", "y"]))
        trials.append(
            {"trial": number + 1, "image": name, "onset": clock[len(time) // 9], "size": 16}
            | {"offset_x": offset_x, "offset_y": offset_y, "session": f"0{number % 3}"}
        )
    return pa.concat_tables(samples), pa.Table.from_pylist(trials)
