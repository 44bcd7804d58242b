"""Do these images have fewer parts than their spectra alone would give them?

python examples/null_distribution.py [FOLDER]
"""

import sys

from matplotlib.figure import Figure

import pixmetrics as pm
from pixmetrics.synthetic import dead_leaves

images = sys.argv[1] if len(sys.argv) > 1 else [dead_leaves((256, 256), 30, seed=k) for k in range(8)]
result = pm.null(images, "phase", n=49, metrics=["parts"], progress=True)

overall = result.overall.to_pylist()[0]
print("Parts, less the surrogates' median: {median_difference:+g} over {n_a} images, p = {p:.2g}".format(**overall))

first = result.summary.to_pylist()[0]
figure = Figure(layout="constrained")
axes = figure.add_subplot(xlabel="parts", ylabel="surrogates", title="The first image against its surrogates")
axes.hist(result.surrogates["parts"][:49].drop_null(), color="grey", label="random phases")
axes.axvline(first["observed"], color="red", label="the image")
axes.legend()
figure.savefig("null_distribution.png")
print("Wrote null_distribution.png")
