"""Run a kernel's Python source on threads, one for each lane, with real barriers and checked pointers."""

import functools
import math
import operator
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.lib.array_utils import byte_bounds

from pixmetrics.kernels.team import Workspace, language
from pixmetrics.kernels.team.arguments import unwrapped
from pixmetrics.kernels.team.primitives import MATHS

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

    def __sub__(self, step):
        return self + -step

    def __getitem__(self, index):
        assert index + self.offset >= 0
        return self.memory[index + self.offset]

    def __setitem__(self, index, value):
        assert index + self.offset >= 0
        self.memory[index + self.offset] = value


class Team:
    def __init__(self):
        self.barrier, self.lock = threading.Barrier(LANES, timeout=120), threading.Lock()
        self.rows = [threading.Barrier(COLUMNS, timeout=120) for _ in range(ROWS)]
        self.values, self.memory = [None] * LANES, {}


def spread(first, step):
    return lambda *bounds, **vectors: range((0, *bounds)[-2] + first(), bounds[-1], step)


def reduction(combine):
    def reduce(*values):
        me.team.values[me.lane] = values
        me.team.barrier.wait()
        results = tuple(map(combine, zip(*me.team.values, strict=True)))
        me.team.barrier.wait()
        return results if len(values) > 1 else results[0]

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


def transpose_block(source, source_stride, target, target_stride):
    for y, x in list(np.ndindex(16, 16))[me.lane :: LANES]:
        target[y * target_stride + x] = source[x * source_stride + y]


def pair(low, high):
    assert min(low, high) >= -(2**15) and max(low, high) < 2**15
    return (low & 65535) + (high << 16)


def halves(value):
    return (value + 2**15) % 2**16 - 2**15, value >> 16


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
    language.unrolled: range,
    language.row_barrier: lambda: me.team.rows[me.lane // COLUMNS].wait(),
    language.transpose_block: transpose_block,
    language.pair: pair,
    language.pair_difference: lambda a, b: pair(*map(operator.sub, halves(a), halves(b))),
    language.pair_dot: lambda a, b: sum(map(operator.mul, halves(a), halves(b))),
    **{getattr(language, name): getattr(math, name) for name in MATHS},
}


@functools.cache
def interpreted(function):
    """A copy of ``function`` whose primitives and routines are plain Python."""
    names = dict(function.__globals__)
    for name in names.keys() & function.__code__.co_names:
        if isinstance(names[name], language.Routine):
            names[name] = interpreted(names[name].function)
        elif callable(names[name]):
            names[name] = PRIMITIVES.get(names[name], names[name])
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    cells = [interpreted(value.function) if isinstance(value, language.Routine) else value for value in cells]
    return type(function)(function.__code__, names, function.__name__, None, tuple(map(types.CellType, cells)))


def argument(value):
    value = unwrapped(value)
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
            for barrier in team.barrier, *team.rows:
                barrier.abort()
            raise

    def run(tasks, args):
        with ThreadPoolExecutor(LANES) as pool:
            for task in range(tasks):
                team, values = Team(), [argument(arg) for arg in args]
                for lane in [pool.submit(run_lane, lane, team, task, values) for lane in range(LANES)]:
                    lane.result()
                assert not team.barrier.broken, f"the lanes of {kernel.name} did not all reach a barrier"

    return run
