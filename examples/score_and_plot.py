"""Score a corpus, plot two of its scores, and write a report.

    python examples/score_and_plot.py [FOLDER]

Without a folder it makes its own images. Run it again, and the scoring resumes where it stopped.
"""

import sys
from pathlib import Path

import pyarrow.parquet as pq
from matplotlib.figure import Figure

import pixmetrics as pm
from pixmetrics.synthetic import dead_leaves

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "discs")
if len(sys.argv) == 1 and not folder.exists():
    pm.save_images((dead_leaves((256, 256), round(1.15**k), seed=k) for k in range(8, 56)), folder)

output = f"{folder.resolve().name}-scores"
pm.score_corpus(folder, output, progress=True)
scores = pq.read_table(output, columns=["complexity", "parts"]).drop_null()

figure = Figure(layout="constrained")
axes = figure.add_subplot(xlabel="complexity", ylabel="parts", title=f"{len(scores):,} images")
axes.plot(scores["complexity"], scores["parts"], ".", alpha=0.6)
figure.savefig("complexity_and_parts.png")

pm.report(output, "report.html")
print(f"Wrote {output}/, complexity_and_parts.png and report.html")
