"""Run a kernel's generated CUDA C++ on this CPU, under g++ with its undefined-behaviour sanitiser."""

import ctypes
import functools
import re
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from pixmetrics.kernels.team import cuda

FLAGS = [
    "-std=c++20", "-O1", "-march=native", "-ffp-contract=fast", "-fexpensive-optimizations", "-fno-strict-aliasing",
    "-fsanitize=undefined,float-cast-overflow", "-shared", "-fPIC", "-fno-gnu-unique",
]  # fmt: skip
BARRIERS = Counter()  # by kernel


@functools.cache
def compile_kernel(kernel, signature):
    source = cuda.translate(kernel, signature)
    declared = re.search(rf"{kernel.name}\((.*)\) {{\n", source)[1]
    passed = ", ".join(parameter.split()[-1] for parameter in declared.split(","))
    source += f"""extern "C" bool simulate(int teams, {declared}) {{
        return launch(teams, LANES, [&] {{ {kernel.name}({passed}); }});
    }}"""
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/{kernel.name}.so"
        command = ["g++", *FLAGS, "-include", Path(__file__).with_name("shim.h"), "-xc++", "-", "-o", library]
        subprocess.run(command, input=source, text=True, check=True)
        loaded = ctypes.CDLL(library)
    simulate, barriers = loaded.simulate, ctypes.c_longlong.in_dll(loaded, "barriers")
    simulate.restype = ctypes.c_bool

    def run(tasks, args):
        teams, values = cuda.arguments(np, signature, tasks, args)
        converted = [v.ctypes if v.ndim else np.ctypeslib.as_ctypes_type(v.dtype)(v.item()) for v in values]
        assert simulate(teams, *converted), f"the lanes of {kernel.name} did not all reach a barrier"
        BARRIERS[kernel.name] += barriers.value
        barriers.value = 0

    return run
