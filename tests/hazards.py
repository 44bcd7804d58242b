"""Metrics that let the tests watch, slow and kill the processes that run them."""

import ctypes
import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import pixmetrics as pm


@pm.metric()
def brightness(planes):
    return planes.pixels.mean(axis=(1, 2, 3))


@pm.metric()
def process(planes):
    time.sleep(0.05)
    return np.full(len(planes.pixels), os.getpid())


@pm.metric()
def pause(planes):
    time.sleep(float(os.environ.get("PAUSE", 0)))
    return np.zeros(len(planes.pixels))


@dataclass(frozen=True)
class Marker:
    marker: str = ""


@pm.metric(options=Marker)
def die_once(planes, options):
    try:
        with Path(options.marker).open("x") as file:
            file.write(str(os.getpid()))
    except FileExistsError:
        return np.zeros(len(planes.pixels))
    os.kill(os.getpid(), signal.SIGKILL)


@pm.metric()
def die_always(planes):
    os.kill(os.getpid(), signal.SIGKILL)


CRASHING, HANGING, FREEZING = 1, 2, 3  # the levels of flat images


@pm.metric()
def fragile(planes):
    for level in planes.pixels.max(axis=(1, 2, 3)):
        if level == CRASHING:
            os.kill(os.getpid(), signal.SIGKILL)
        elif level == HANGING:
            time.sleep(600)
        elif level == FREEZING:
            ctypes.PyDLL(None).sleep(600)  # with the GIL held
    return planes.pixels.mean(axis=(1, 2, 3))
