"""Launch every kernel on small inputs, for compute-sanitizer to watch: DEVICE."""

import sys

from pixmetrics.pipeline import devices
from tests.workloads import every_kernel

if __name__ == "__main__":
    if (device := sys.argv[1]) == "cuda":
        devices.cupy().cuda.set_allocator(None)  # a pool would hide what strays beyond an array
    every_kernel(device)
