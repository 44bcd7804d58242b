"""Tasks on a Dask cluster: the user's, or a local one with a dashboard."""

import asyncio
import contextlib
import itertools
import logging
import sys
import types
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from typing import Any, TypeVar

from pixmetrics.core.errors import PixmetricsError, one_line
from pixmetrics.core.text import warn
from pixmetrics.corpus.watching import KEEP_FREED_MEMORY

T = TypeVar("T")
R = TypeVar("R")

_IN_FLIGHT = 4096  # tasks that the scheduler is given at once
_LOOPBACK = "127.0.0.1"
# Ctrl-C reaches every process of a terminal, but it is the client that closes the cluster.
_IGNORE_INTERRUPTS = "import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)"


@contextlib.contextmanager
def local_client(threads: int, gpus: list[str]) -> Iterator[Any]:
    from distributed import Client

    with local_cluster(threads, gpus) as cluster:
        try:
            with Client(cluster, set_as_default=False) as client:
                yield client
        finally:
            cluster.sync(_dismiss, cluster)


async def _dismiss(cluster: Any) -> None:
    """Dask would give each worker seconds to finish a part that is no longer wanted."""
    closings = (nanny.close(timeout=0.3) for nanny in cluster.workers.values())
    await asyncio.gather(*closings, return_exceptions=True)


def connect(address: str) -> Any:
    from distributed import Client

    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise PixmetricsError(f"no Dask scheduler answers at {address}: {one_line(error)}") from error
    if not client.nthreads():
        warn(f"Waiting for workers to join {address}.")
    return client


def on_dask(client: Any, function: Callable[[T], R], tasks: Iterable[T], lost: Callable[[T], R]) -> Iterator[R]:
    """The results, in any order. ``lost`` gives that of a task on which workers keep dying."""
    from distributed import KilledWorker, as_completed

    run, waiting, running = uuid.uuid4().hex, enumerate(tasks), {}
    finished = as_completed(loop=client.loop)

    def submit(count: int) -> None:
        for number, task in itertools.islice(waiting, count):
            # As a method of an opaque object, so that Dask does not search the task for keys of its own.
            future = client.submit(_Call(function, task), key=f"pixmetrics-{run}-{number}", priority=-number)
            running[future] = task
            finished.add(future)

    try:
        submit(_IN_FLIGHT)
        for future in finished:
            try:
                result = future.result()
            except KilledWorker:
                result = lost(running[future])
            if isinstance(result, PixmetricsError):
                raise result
            yield result
            del running[future]
            submit(1)
    except Exception as error:
        # Which error Dask raises depends on what it was doing. Tasks report their own OSErrors as PixmetricsError.
        if isinstance(error, CancelledError | OSError) or client.status != "running":
            cure = "finished parts are kept, and the same command does the rest"
            raise PixmetricsError(f"the scheduler was lost; {cure}") from error
        raise
    finally:
        if running and client.status == "running":
            with contextlib.suppress(Exception):  # the scheduler may be gone before the client knows
                client.cancel(list(running))


class _Call:
    def __init__(self, function: Callable[[Any], Any], task: Any) -> None:
        self.function, self.task = function, task

    def __call__(self) -> Any:
        try:
            return self.function(self.task)
        except PixmetricsError as error:  # for the client to raise: a worker would log it with a traceback
            return error


def local_cluster(threads: int, gpus: list[str]) -> Any:
    """A spawned worker for each GPU, sharing the threads, or else one for each thread.

    Everything listens on loopback, and with a key made for the occasion: whoever can reach a scheduler can run code.
    """
    import dask
    from distributed import Nanny, Scheduler, Security, SpecCluster

    security = Security.temporary()
    common = {"host": _LOOPBACK, "protocol": "tls", "security": security, "dashboard_address": f"{_LOOPBACK}:0"}
    environments = [{"CUDA_VISIBLE_DEVICES": gpu} for gpu in gpus] or [{}] * threads
    # No memory limit: Dask would count the pages of memory-mapped shards, and it has no results to spill.
    worker = {
        **common,
        "nthreads": max(1, threads // len(environments)),
        "memory_limit": 0,
        "preload": [_IGNORE_INTERRUPTS],
        "silence_logs": logging.ERROR,
    }
    workers = {number: {"cls": Nanny, "options": {**worker, "env": env}} for number, env in enumerate(environments)}
    scheduler = {"cls": Scheduler, "options": {**common, "port": 0, "dashboard": True}}
    script = sys.modules["__main__"]
    sys.modules["__main__"] = types.ModuleType("__main__")  # or each worker would run the user's script again
    try:
        with dask.config.set({f"distributed.nanny.pre-spawn-environ.{k}": v for k, v in KEEP_FREED_MEMORY.items()}):
            return SpecCluster(workers=workers, scheduler=scheduler, security=security, silence_logs=logging.ERROR)
    finally:
        sys.modules["__main__"] = script
