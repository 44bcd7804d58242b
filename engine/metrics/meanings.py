"""What each column means, for someone who has not read the paper."""

from collections.abc import Iterator

from pixmetrics.core.options import unknown
from pixmetrics.metrics.builtin import KNOWN
from pixmetrics.metrics.clipping import generator_clipped
from pixmetrics.metrics.record import Column, Metric
from pixmetrics.metrics.regions import region

DESCRIBED = (*KNOWN.values(), region, generator_clipped)
OF_ANALYSES = {
    "clipped": "The share of a surrogate's values that fell beyond black or white. Its contrast and spectrum are "
    "its image's all the same.",
    "drift_generations": "How many generations it took a code to drift to the size of the real one.",
    "similarity": "How much the image resembles the targets on average, to a neural network. The most is 1.",
    "ensemble": "How strongly the image drives the chosen units of a network, in SDs from its set's mean.",
}
MEANINGS = {column.name: column.meaning for metric in DESCRIBED for column in metric.columns} | OF_ANALYSES
SURROGATES = {
    "pixels": "its own pixels in random places, which keeps its colours and loses its structure",
    "phase": "noise with its power spectrum, which keeps its contrast at each scale and loses its edges and shapes",
    "phase-histogram": "noise with its histogram and its power spectrum, which loses only its edges and shapes",
    "shuffle": "made from the values of its code in a random order",
    "drift": "made from codes that evolved towards a shuffled copy of its own, until they were as large",
}
KEPT = "A number that came with the images, and was kept beside their scores."
UNKNOWN = "A measure of your own. The images at either end show what it responds to."


def facts(metric: Metric, column: Column) -> dict[str, str]:
    """A column's record in words, by heading. The manual and ``pixmetrics info`` both show these."""
    cutout = "" if metric.in_region else "on a plain ground"
    treatment = {"region": "measured inside", "cutout": cutout, "null": "null"}[metric.mask]
    masked = ("null", column.null_in_region) if column.null_in_region else (treatment, metric.in_region)
    absolute, relative = (f"{column.tolerance:.12f}".rstrip("0").rstrip("."), f"{100 * column.relative:g}%")
    return {
        "Meaning": column.meaning,
        "Range": _range(column),
        "Source": column.source or metric.source,
        "Cost": f"{metric.cost:g}×" if metric.cost else "",
        "With a mask": ": ".join(filter(None, masked)),
        "Null if": column.null_if,
        "Tolerance": ", or ".join(part for part in (absolute, relative) if part not in ("0", "0%")),
    }


def _range(column: Column) -> str:
    if column.dtype == "hex" or column.name in ("model_labels", "labelled_by"):
        return "text"
    low, high = (None if limit is None else f"{limit:g}".replace("-", "−") for limit in column.range)
    words = f"{low} to {high}" if low and high else f"{low} or more" if low else f"{high} or less" if high else "any"
    return f"a list, each {words}".removesuffix(", each any") if column.vector else words


def described(name: str) -> Iterator[tuple[str, dict[str, str]]]:
    """The name and the facts of a column, or of each column of a metric."""
    pairs = [(metric, column) for metric in DESCRIBED for column in metric.columns]
    chosen = [(metric, column) for metric, column in pairs if name in (metric.name, column.name)]
    if not chosen:
        raise unknown("metric or column", name, dict.fromkeys(each.name for pair in pairs for each in pair))
    return ((column.name, {"Metric": metric.name} | facts(metric, column)) for metric, column in chosen)
