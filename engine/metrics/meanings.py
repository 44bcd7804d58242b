"""What each column means, for someone who has not read the paper."""

from pixmetrics.metrics.builtin import KNOWN
from pixmetrics.metrics.regions import region

MEANINGS = {
    **{
        column.name: column.meaning
        for metric in (*KNOWN.values(), region)
        for column in metric.columns
        if column.meaning
    },
    "clipped": "The share of a surrogate's values that fell beyond black or white. Its contrast and spectrum are "
    "its image's all the same.",
    "drift_generations": "How many generations it took a code to drift to the size of the real one.",
    "similarity": "How much the image resembles the targets on average, to a neural network. The most is 1.",
    "ensemble": "How strongly the image drives the chosen units of a network, in SDs from its set's mean.",
}
SURROGATES = {
    "pixels": "its own pixels in random places, which keeps its colours and loses its structure",
    "phase": "noise with its power spectrum, which keeps its contrast at each scale and loses its edges and shapes",
    "phase-histogram": "noise with its histogram and its power spectrum, which loses only its edges and shapes",
    "shuffle": "made from the values of its code in a random order",
    "drift": "made from codes that evolved towards a shuffled copy of its own, until they were as large",
}
KEPT = "A number that came with the images, and was kept beside their scores."
UNKNOWN = "A measure of your own. The images at either end show what it responds to."
