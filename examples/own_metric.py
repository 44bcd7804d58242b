"""A metric of your own, scored beside the built-in ones from the same decoding and the same L*.

python examples/own_metric.py [FOLDER]
"""

import sys

import pixmetrics as pm
from pixmetrics.synthetic import examples


@pm.metric()
def asymmetry(planes):
    """Mean difference in L* between an image and its mirror image."""
    lightness = planes.lightness  # float32 (N, H, W): NumPy on the CPU, and CuPy on a GPU
    return abs(lightness - lightness[:, :, ::-1]).mean(axis=(1, 2))


table = pm.score(sys.argv[1] if len(sys.argv) > 1 else examples().values(), ["complexity", asymmetry])
for row in table.select(["id", "complexity", "asymmetry"]).drop_null()[:10].to_pylist():
    print("complexity {complexity:.3f}  asymmetry {asymmetry:5.2f}  {id}".format(**row))
