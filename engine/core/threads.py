"""Spreading work over the cores of this process. Decoders and kernels release the GIL."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from numbers import Integral
from typing import TypeVar

from pixmetrics.core.errors import require

T = TypeVar("T")
R = TypeVar("R")

_AHEAD = 8  # items for each worker


def cores(workers: int | None = None) -> int:
    """``workers``, or else how many cores this process may use."""
    require(
        workers is None or (isinstance(workers, Integral) and workers >= 1), "workers must be a whole number from 1"
    )
    return workers or (len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)


def in_order(
    function: Callable[[T], R], items: Iterable[T], workers: int, weigh: Callable[[T], float] = lambda _: 1
) -> Iterator[R]:
    """``map`` on threads, a bounded distance ahead. That is shorter for items that weigh more than 1."""
    if workers == 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(workers, "pixmetrics")
    pending: deque[tuple[Future[R], float]] = deque()
    held = 0.0
    try:
        for item in items:
            pending.append((pool.submit(function, item), min(weigh(item), _AHEAD / 2)))
            held += pending[-1][1]
            while held > _AHEAD * workers:
                held -= pending[0][1]
                yield pending.popleft()[0].result()
        while pending:
            yield pending.popleft()[0].result()
    except Exception:
        pool.shutdown(cancel_futures=True)
        raise
    finally:  # an interrupt does not wait for what is running
        pool.shutdown(wait=False, cancel_futures=True)
