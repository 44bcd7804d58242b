"""Run a kernel's Python source on threads, one for each lane, with real barriers and checked pointers."""

import functools
import math
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.lib.array_utils import byte_bounds

from pixmetrics.kernels.team import Workspace, language

ROWS, COLUMNS = 2, 3
LANES = ROWS * COLUMNS
me = threading.local()


class Pointer:
    def __init__(self, memory, offset=0):
        self.memory, self.offset = memory, offset

    @classmethod
    def to(cls, array):
        low, high = byte_bounds(array)
        ahead = array[tuple(slice(None, None, -1 if stride < 0 else 1) for stride in array.strides)]
        flat = np.lib.stride_tricks.as_strided(ahead, [(high - low) // array.itemsize], [array.itemsize])
        return cls(memoryview(flat), (array.ctypes.data - low) // array.itemsize)

    @classmethod
    def to_garbage(cls, dtype, size):
        dtype = DTYPES.get(dtype, dtype)
        return cls.to(np.full(size, np.nan if np.dtype(dtype).kind == "f" else 111, dtype))

    def __add__(self, step):
        return Pointer(self.memory, self.offset + step)

    def __getitem__(self, index):
        assert index + self.offset >= 0
        return self.memory[index + self.offset]

    def __setitem__(self, index, value):
        assert index + self.offset >= 0
        self.memory[index + self.offset] = value


class Team:
    def __init__(self):
        self.barrier, self.lock = threading.Barrier(LANES, timeout=120), threading.Lock()
        self.values, self.memory = [None] * LANES, {}


def spread(first, step):
    return lambda *bounds: range((0, *bounds)[-2] + first(), bounds[-1], step)


def reduction(combine):
    def reduce(value):
        me.team.values[me.lane] = value
        me.team.barrier.wait()
        result = combine(me.team.values)
        me.team.barrier.wait()
        return result

    return reduce


def atomic(combine):
    def update(array, index, value):
        with me.team.lock:
            old = array[index]
            array[index] = combine([old, value])
        return old

    return update


def shared(dtype, size):
    me.allocations += 1
    with me.team.lock:
        return me.team.memory.setdefault(me.allocations, Pointer.to_garbage(dtype, size))


def integer(dtype):
    return lambda value: int(dtype(int(value)))  # NumPy refuses a value that does not fit


CASTS = {
    **{dtype: integer(dtype) for dtype in (np.uint8, np.int32, np.int64)},
    np.float32: lambda value: float(np.float32(value)),
    np.float64: float,
}
DTYPES = {cast: dtype for dtype, cast in CASTS.items()}
PRIMITIVES = {
    **CASTS,
    language.each: spread(lambda: me.lane, LANES),
    language.down: spread(lambda: me.lane // COLUMNS, ROWS),
    language.across: spread(lambda: me.lane % COLUMNS, COLUMNS),
    language.lane: lambda: me.lane,
    language.lanes: lambda: LANES,
    language.skew: lambda: 1,
    language.barrier: lambda: me.team.barrier.wait(),
    language.team_sum: reduction(sum),
    language.team_min: reduction(min),
    language.team_max: reduction(max),
    language.atomic_add: atomic(sum),
    language.atomic_min: atomic(min),
    language.shared: shared,
    language.private: lambda dtype, size: Pointer.to_garbage(dtype, -(-size // COLUMNS)),
    language.own: lambda index: index // COLUMNS,
    language.bits: lambda value: int(np.float32(value).view(np.int32)),
    language.from_bits: lambda value: float(np.int32(value).view(np.float32)),
    language.wrapping_product: lambda a, b: (a * b + 2**63) % 2**64 - 2**63,
    language.sqrt: math.sqrt,
    language.log: math.log,
}


@functools.cache
def interpreted(function):
    return language.rebind(function, language.environment(function, PRIMITIVES, interpreted))


def argument(value):
    if isinstance(value, Workspace):
        return Pointer.to_garbage(*value)
    if isinstance(value, np.ndarray):
        return Pointer.to(value) if value.size else None
    return value.item() if isinstance(value, np.generic) else value


def compile_kernel(kernel, signature):
    function = interpreted(kernel.function)

    def run_lane(lane, team, task, values):
        me.lane, me.team, me.allocations = lane, team, 0
        try:
            function(task, *values)
        except threading.BrokenBarrierError:
            pass  # another lane has the cause
        except BaseException:
            team.barrier.abort()
            raise

    def run(tasks, args):
        with ThreadPoolExecutor(LANES) as pool:
            for task in range(tasks):
                team, values = Team(), [argument(arg) for arg in args]
                for lane in [pool.submit(run_lane, lane, team, task, values) for lane in range(LANES)]:
                    lane.result()
                assert not team.barrier.broken, f"the lanes of {kernel.name} did not all reach a barrier"

    return run
