"""Complexity and parts of Gabors, photographs and their surrogates, after Figure 3 of Rose et al. 2021.

    python examples/figure3.py [FOLDER]

Without a folder of photographs, piles of discs stand in for them. The paper's prototypes would be one more group.
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import pixmetrics as pm
from pixmetrics.synthetic import dead_leaves, gabor

metrics = ["complexity", "parts"]
photographs = sys.argv[1] if len(sys.argv) > 1 else [dead_leaves((256, 256), 40 * k, seed=k) for k in range(1, 25)]
gabors = [gabor((256, 256), period, degrees) for period in (16, 32, 64) for degrees in range(0, 180, 20)]

phase, pixels = (pm.null(photographs, kind, n=1, metrics=metrics) for kind in ("phase", "pixels"))  # one of each
groups = {
    "Gabors": pm.score(gabors, metrics),
    "photographs": phase.observed,
    "random\nphases": phase.surrogates,
    "shuffled\npixels": pixels.surrogates,
}

figure, random = Figure((9, 4), layout="constrained"), np.random.default_rng(0)
for axes, metric in zip(figure.subplots(1, 2), metrics, strict=True):
    values = [table[metric].drop_null().to_numpy() for table in groups.values()]
    axes.boxplot(values, tick_labels=list(groups), showfliers=False, medianprops={"color": "black"})
    for place, scores in enumerate(values, 1):
        axes.plot(random.normal(place, 0.05, len(scores)), scores, ".", alpha=0.5)
    axes.set_ylabel(metric)
figure.savefig("figure3.png", dpi=150)

for row in pm.compare(groups["Gabors"], groups["photographs"], metrics=metrics).to_pylist():
    print("{metric}: median {median_a:.3g} for Gabors, {median_b:.3g} for photographs, p = {p:.2g}".format(**row))
print("Wrote figure3.png")
