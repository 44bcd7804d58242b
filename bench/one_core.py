"""Print the median seconds an image of reading and of scoring some JPEG files, on one core: ROUNDS FILE..."""

import json
import statistics
import sys
import timeit

import cv2

import pixmetrics as pm
from pixmetrics.kernels import resize

OTHERS = "luminance complexity entropy stationarity tamura orientation_dominance"

if __name__ == "__main__":
    cv2.setNumThreads(1)
    rounds, files = int(sys.argv[1]), list(dict.fromkeys(sys.argv[2:]))
    prepared = [resize.prepare(cv2.imread(file, cv2.IMREAD_COLOR_RGB)[None], 256)[0] for file in files]
    works = {
        "cv2.imread alone, one core": lambda: [cv2.imread(file).shape for file in files],
        "pixmetrics, one core": lambda: pm.score(files, device="cpu", workers=1),
        "parts, from pixels": lambda: pm.measure(prepared, "parts", device="cpu", workers=1),
        "the other default metrics, from pixels": lambda: pm.measure(prepared, OTHERS, device="cpu", workers=1),
    }
    # By turns, so that all meet the same weather. The first round compiles.
    times = [[timeit.timeit(work, number=1) / len(files) for work in works.values()] for _ in range(rounds + 1)]
    print(json.dumps(dict(zip(works, map(statistics.median, zip(*times[1:], strict=True)), strict=True))))
