"""Find a network's units that prefer curved Gabors to straight ones, and score images with them.

    python examples/ensemble.py [FOLDER]

It needs the nets extra, and downloads ResNet-18 (47 MB) once.
"""

import sys

import pixmetrics as pm
from pixmetrics.synthetic import dead_leaves, gabor, grating

network = {"fc6": {"model": "timm/resnet18.a1_in1k", "layer": "layer3"}}
curved, straight = (
    pm.score([gabor((256, 256), 24, degrees, bend=bend) for degrees in range(0, 360, 15)], "fc6", options=network)
    for bend in (1 / 50, 0)
)
ensemble = pm.Ensemble.choose(curved, straight)
ensemble.save("curvature.json")
print(f"{len(ensemble.units)} units prefer curves. They are saved in curvature.json.")

made = {"discs": dead_leaves((256, 256), 12), "stripes": grating((256, 256), 24), "slant": grating((256, 256), 40, 30)}
scores = ensemble.score(sys.argv[1] if len(sys.argv) > 1 else made.values())
if len(sys.argv) == 1:
    scores = scores.set_column(1, "id", [list(made)])
for row in scores.select(["id", "ensemble"]).drop_null().sort_by([("ensemble", "descending")])[:10].to_pylist():
    print("{ensemble:+.2f}  {id}".format(**row))
