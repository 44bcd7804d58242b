"""What each column means, for someone who has not read the paper."""

MEANINGS = {
    "luminance": "How light the image is on average, from 0 for black to 100 for white.",
    "luminance_sd": "How far lightness varies across the image, also called RMS contrast: 0 if it is uniform, and 50 "
    "if it is half black and half white.",
    "complexity": "How hard the image is to compress: the share of its cosine waves that it takes to rebuild it. A "
    "grating needs about 0.001, a typical photograph 0.15, and white noise 0.56.",
    "spectral_slope": "How quickly contrast fades from coarse structure to fine detail. It is 0 for white noise, "
    "near −2 or −3 for photographs, and lower for blur.",
    "entropy": "How evenly the image uses its shades from darkest to lightest, wherever they lie. It is 0 for a "
    "single shade.",
    "energy": "The chance that two pixels picked at random have the same shade. It nears 1 when one shade fills the "
    "image.",
    "stationarity": "How unlike each other the regions of the image are. Despite the name, an even texture is low, "
    "and an object on a plain ground is high. It cannot pass 324.4.",
    "stationarity_five_way": "How closely every region keeps to the image's mean lightness, as the paper's Methods "
    "define it. Here an even texture is high.",
    "coarseness": "The typical size of the image's grain, from 1 pixel to 32. Fine texture is low and broad shapes "
    "are high. Lighter images also score higher.",
    "contrast": "How strongly the image divides into dark and light. Unlike the plain SD, it is hardly raised by a "
    "few extreme pixels.",
    "directionality": "How well the edges keep to one or two directions: 1 for stripes or a grid, and 0 if they run "
    "every way or there are none.",
    "line_likeness": "How often an edge carries straight on: 1 for long lines, and near 0 for blobs and speckle.",
    "regularity": "How alike the texture is in sixteen tiles of the image. It is 1 if they match, and never far "
    "below, so small differences count.",
    "orientation_dominance": "How much one orientation outweighs the others, in the patches that are most clearly "
    "oriented. It runs from 0 for no preference to 1 for a grating.",
    "parts": "How many connected regions of like colour the image breaks into. Large areas are split too, so a blank "
    "image has about 14.",
    "clusters": "How many sizeable groups the pixels form by colour and position, whether or not a group is in one "
    "piece.",
    "modes": "How many groups the pixels form by colour and position, counting even the smallest.",
    "mean_a": "The average tint, from green (negative) to red (positive). Grey is 0.",
    "mean_b": "The average tint, from blue (negative) to yellow (positive). Grey is 0.",
    "chroma": "How vivid the colours are on average. Grey is 0, and pure primary colours pass 100.",
    "clipped": "The share of a surrogate's values that fell beyond black or white. The more there are, the less "
    "faithfully it keeps its image's spectrum.",
    "drift_generations": "How many generations it took a code to drift to the size of the real one.",
    "similarity": "How much the image resembles the targets on average, to a neural network. The most is 1.",
    "ensemble": "How strongly the image drives the chosen units of a network, in SDs from its set's mean.",
}
SURROGATES = {
    "pixels": "its own pixels in random places, which keeps its colours and loses its structure",
    "phase": "noise with its power spectrum, which keeps its contrast at each scale and loses its edges and shapes",
    "shuffle": "made from the values of its code in a random order",
    "drift": "made from codes that evolved towards a shuffled copy of its own, until they were as large",
}
KEPT = "A number that came with the images, and was kept beside their scores."
UNKNOWN = "A measure of your own. The images at either end show what it responds to."
