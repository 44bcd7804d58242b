"""The speed targets, judged from the times of one run. One whose benchmarks did not run is left out."""

from itertools import pairwise

from pixmetrics.metrics.builtin import METRICS

OURS, REFERENCE, LAB = "pixmetrics", "NumPy reference", "OpenCV Lab, SciPy, NumPy"
FILES = "the default set from JPEG files"
RESIZE, SAME_PIXELS = (
    "crop and resize, on one core",
    ("BLAS, with the same pixels", "SciPy sparse, with the same pixels"),
)
CONTENT, PHOTOGRAPHS = "the default set on one core, by content", "photographs"
NATIVE = "the default set on one core, at native size"
SIDES = 256, 810, 2560  # each has ten times the pixels of the last
PIXELS, SHARDS = "the default set on CUDA, from packed pixels", "the default set on CUDA, from JPEG shards"


def on_one_core(metric):
    return f"{metric} on one core"


def on_cuda(metric):
    return f"{metric} on CUDA, from pixels on the card"


def rest(times):
    return [seconds for contender, seconds in times.items() if contender != OURS]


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
    yield (
        "JPEG files, over cv2.imread",
        FILES,
        lambda t: t["pixmetrics, one core"] / t["cv2.imread alone, one core"],
        "≤",
        5,
    )
    yield "the dearest content, over photographs", CONTENT, lambda t: max(t.values()) / t[PHOTOGRAPHS], "≤", 10
    for small, large in pairwise(SIDES):
        yield f"time at {large}², over {small}²", NATIVE, lambda t, a=f"{small}²", b=f"{large}²": t[b] / t[a], "≤", 13

    for metric, rate, least in ("complexity", 400_000, 5), ("parts", 50_000, 20), ("default", 25_000, 5):
        yield f"{metric} on CUDA, images a second (for an H100)", on_cuda(metric), lambda t: 1 / t[OURS], "≥", rate
        yield (
            f"{metric} on CUDA against the fastest baseline",
            on_cuda(metric),
            lambda t: min(rest(t)) / t[OURS],
            "≥",
            least,
        )
    yield "packed pixels, share of the slower of copies and kernels", PIXELS, lambda t: max(rest(t)) / t[OURS], "≥", 0.8
    yield "JPEG shards, share of the decoding rate", SHARDS, lambda t: max(rest(t)) / t[OURS], "≥", 0.9


def lines(times):
    for name, work, measure, relation, bound in targets():
        try:
            value = measure(times[work])
        except (KeyError, ValueError):
            continue
        is_met = value >= bound if relation == "≥" else value <= bound
        yield f"{name:60}{value:12,.2f}   {relation} {bound:<8,}{'met' if is_met else 'MISSED'}"
