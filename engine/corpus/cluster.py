"""Where tasks run: on this process's threads, on a local Dask cluster, or on the user's."""

import asyncio
import contextlib
import ctypes
import functools
import itertools
import logging
import os
import platform
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from typing import Any, TypeVar

from pixmetrics.core.errors import PixmetricsError, one_line
from pixmetrics.core.text import warn
from pixmetrics.core.threads import cores, in_order
from pixmetrics.pipeline import devices

T = TypeVar("T")
R = TypeVar("R")

_IN_FLIGHT = 4096  # tasks that the scheduler is given at once
_LOOPBACK = "127.0.0.1"
# Ctrl-C reaches every process of a terminal, but it is the client that closes the cluster.
_IGNORE_INTERRUPTS = "import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)"


class Pool(contextlib.ExitStack):
    """Threads, until it has a Dask client. ``client`` is one, or a scheduler's address."""

    def __init__(self, client: Any, workers: int | None, device: str) -> None:
        super().__init__()
        self.client, self.workers, self.device = client, cores(workers), device

    def start_cluster(self) -> None:
        if self.client is None:
            from distributed import Client

            gpus = visible_gpus() if self.device in ("auto", "cuda") else []
            cluster = self.enter_context(local_cluster(self.workers, gpus))
            self.callback(cluster.sync, _dismiss, cluster)
            self.client = self.enter_context(Client(cluster, set_as_default=False))
            warn(f"Dashboard: {self.client.dashboard_link}")

    def map(self, function: Callable[[T], R], tasks: list[T], lost: Callable[[T], R]) -> Iterator[R]:
        """The results, in any order. ``lost`` gives that of a task on which workers keep dying."""
        if self.client is None or not tasks:
            return in_order(function, tasks, min(self.workers, max(len(tasks), 1)))
        if isinstance(self.client, str):
            self.client = self.enter_context(_connect(self.client))
        return _on_dask(self.client, function, tasks, lost)


async def _dismiss(cluster: Any) -> None:
    """Dask would give each worker seconds to finish a part that is no longer wanted."""
    closings = (nanny.close(timeout=0.3) for nanny in cluster.workers.values())
    await asyncio.gather(*closings, return_exceptions=True)


def _connect(address: str) -> Any:
    from distributed import Client

    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise PixmetricsError(f"no Dask scheduler answers at {address}: {one_line(error)}") from error
    if not client.nthreads():
        warn(f"Waiting for workers to join {address}.")
    return client


def _on_dask(client: Any, function: Callable[[T], R], tasks: Iterable[T], lost: Callable[[T], R]) -> Iterator[R]:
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
        _keep_freed_memory()
        try:
            return self.function(self.task)
        except PixmetricsError as error:  # for the client to raise: a worker would log it with a traceback
            return error


@functools.cache
def _keep_freed_memory() -> None:
    """Dask has glibc return all freed memory at once, so every batch would fault its planes in afresh."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 128 << 20)
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 << 20)


def visible_gpus() -> list[str]:
    """What to put in each worker's CUDA_VISIBLE_DEVICES."""
    count = 0 if devices.cuda_obstacle() else len(devices.gpus())
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    return listed.split(",")[:count] if listed else list(map(str, range(count)))


def local_cluster(threads: int, gpus: list[str]) -> Any:
    """A spawned worker for each GPU, sharing the threads, or else one for each thread.

    Everything listens on loopback, and with a key made for the occasion: whoever can reach a scheduler can run code.
    """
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
    return SpecCluster(
        workers={number: {"cls": Nanny, "options": {**worker, "env": env}} for number, env in enumerate(environments)},
        scheduler={"cls": Scheduler, "options": {**common, "port": 0, "dashboard": True}},
        security=security,
        silence_logs=logging.ERROR,
    )
