"""The speed targets, judged from the times of one run. One whose benchmarks did not run is left out."""

from itertools import pairwise

from llvmlite import binding

from pixmetrics.metrics.builtin import METRICS

OURS, REFERENCE, LAB = "pixmetrics", "NumPy reference", "OpenCV Lab, SciPy, NumPy"
FILES = "the default set from JPEG files"
FILES_ON_AVX2 = f"{FILES}, compiled for AVX2"
FORMS = OURS, f"{OURS}, from float32 with the channels first"
RESIZE, SAME_PIXELS = (
    "crop and resize, on one core",
    ("BLAS, with the same pixels", "SciPy sparse, with the same pixels"),
)
CONTENT, PHOTOGRAPHS = "the default set on one core, by content", "photographs"
NATIVE = "the default set on one core, at native size"
SIDES = 256, 810, 2560  # each has ten times the pixels of the last
PIXELS, SHARDS = "the default set on CUDA, from packed pixels", "the default set on CUDA, from JPEG shards"
STANDARD, DECODING = "the standard measures on one core", "cv2.imread"
ROSENHOLTZ = {"congestion": 100, "subband_entropy": 50}  # how many times as fast as visual-clutter
FAULTS, NETWORK = "quality and hash from JPEG files, on one core", "one pass through ResNet-18"
OVER_DECODING = {"layout": 0.5, "fractal": 0.5, "phog": 1, "edges": 10, "edge_pairs": 250}

EQUALIZING = {"luminance": 1, "histogram": 2, "radial": 3, "spectrum": 4, "spectrum,histogram": 8}  # SHINIER's modes


def has_avx512():
    return bool(binding.get_host_cpu_features().get("avx512f"))


def on_one_core(metric):
    return f"{metric} on one core"


def on_cuda(metric):
    return f"{metric} on CUDA, from pixels on the card"


def equalizing(method, form):
    return f"equalising by {method}, {form}"


def rest(times):
    return [seconds for contender, seconds in times.items() if contender not in FORMS]


def targets():
    """What is wanted, in which work, how it follows from that work's times, and the bound."""
    named = {
        "complexity": (LAB, 5),
        "parts": (REFERENCE, 100),
        "stationarity": (REFERENCE, 30),
        "tamura": (REFERENCE, 60),
    }
    for metric in METRICS:
        if metric in named:
            baseline, least = named[metric]
            yield f"{metric} against {baseline}", on_one_core(metric), lambda t, b=baseline: t[b] / t[OURS], "≥", least
        else:
            yield (
                f"{metric} against the fastest baseline",
                on_one_core(metric),
                lambda t: min(rest(t)) / t[OURS],
                "≥",
                2,
            )
    yield "the resize against the same pixels", RESIZE, lambda t: min(t[b] for b in SAME_PIXELS) / t[OURS], "≥", 2
    for work, most in (FILES, 2 if has_avx512() else 2.5), (FILES_ON_AVX2, 2.5):
        yield (
            f"{work}, over imread",
            work,
            lambda t: t["pixmetrics, one core"] / t["cv2.imread alone, one core"],
            "≤",
            most,
        )
    for metric, most in OVER_DECODING.items():
        yield f"{metric}, over imread", STANDARD, lambda t, m=metric: t[m] / t[DECODING], "≤", most
    for metric, least in ROSENHOLTZ.items():
        yield f"{metric} against visual-clutter", on_one_core(metric), lambda t: min(rest(t)) / t[OURS], "≥", least
    yield "quality and hash against cleanvision", FAULTS, lambda t: t["cleanvision"] / t[OURS], "≥", 4
    for metric, other in ("clutter", "the default set"), ("perceived_complexity", NETWORK):
        yield f"{metric}, over {other}", on_one_core(metric), lambda t, o=other: t[OURS] / t[o], "≤", 1
    yield "the dearest content, over photographs", CONTENT, lambda t: max(t.values()) / t[PHOTOGRAPHS], "≤", 10
    for work in (equalizing(method, form) for method in EQUALIZING for form in ("colour", "grey")):
        yield f"{work}, against SHINIER", work, lambda t: t["SHINIER"] / t[OURS], "≥", 5
    for small, large in pairwise(SIDES):
        yield f"time at {large}², over {small}²", NATIVE, lambda t, a=f"{small}²", b=f"{large}²": t[b] / t[a], "≤", 13

    for metric, rate, least in ("complexity", 600_000, 5), ("parts", 100_000, 20), ("default", 50_000, 5):
        for form, kind in zip(FORMS, ("uint8", "float"), strict=True):
            name, work = f"{metric} on CUDA from {kind}", on_cuda(metric)
            yield f"{name}, images a second (for an H100)", work, lambda t, f=form: 1 / t[f], "≥", rate
            yield f"{name}, against the fastest baseline", work, lambda t, f=form: min(rest(t)) / t[f], "≥", least
    yield "packed pixels, share of the slower of copies and kernels", PIXELS, lambda t: max(rest(t)) / t[OURS], "≥", 0.8
    yield "JPEG shards, share of the decoding rate", SHARDS, lambda t: max(rest(t)) / t[OURS], "≥", 0.9


def lines(times):
    for name, work, measure, relation, bound in targets():
        try:
            value = measure(times[work])
        except (KeyError, ValueError):
            continue
        is_met = value >= bound if relation == "≥" else value <= bound
        yield f"{name:70}{value:12,.2f}   {relation} {bound:<8,}{'met' if is_met else 'MISSED'}"
