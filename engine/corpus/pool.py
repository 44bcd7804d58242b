"""Where tasks run, and finding the image that stops one."""

import contextlib
import functools
import math
import os
import queue
import sys
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from types import ModuleType
from typing import Any, TypeVar

import cloudpickle

from pixmetrics.core.errors import PixmetricsError, require
from pixmetrics.core.files import DRAFTS
from pixmetrics.core.options import convert
from pixmetrics.core.text import warn
from pixmetrics.core.threads import cores, in_order
from pixmetrics.corpus import cluster
from pixmetrics.corpus.part import CRASHED, Task
from pixmetrics.corpus.watching import Heartbeat, Helper, Stopped, watched
from pixmetrics.pipeline import devices
from pixmetrics.sources.base import Source
from pixmetrics.sources.storage import is_url

T = TypeVar("T")
R = TypeVar("R")

TIMEOUT = 60.0
_MANY_ROWS, _MANY_BYTES = 10_000, 2 << 30  # with less, a process for each core takes longer to start than it saves
_MOST_CRASHES = 10  # in a row, after which it is not the images that are at fault
_SHARED_STORES = ("http", "https", "s3", "s3a", "gs", "gcs", "az", "abfs", "hf")  # which another process can open


class Pool(contextlib.ExitStack):
    """The user's Dask ``client`` (or a scheduler's address), or else helper processes on this machine.

    With a ``timeout`` of 0, work is not watched, and local work is done on this process's threads.
    """

    def __init__(
        self, client: Any, workers: int | None, device: str, timeout: float = TIMEOUT, dashboard: bool = False
    ) -> None:
        super().__init__()
        self.client, self.workers, self.device, self._dashboard = client, cores(workers), device, dashboard
        self.timeout = convert("timeout", float, timeout)
        require(self.timeout >= 0, "the timeout must be a number of seconds, or 0 for none")
        require(not (client and dashboard), "a cluster of your own has its own dashboard: drop one of the two")
        self._helpers: list[Helper] = []  # all that were started
        self._seated: dict[int, Helper] = {}
        self._lock, self._searching, self._is_closed = threading.Lock(), threading.Lock(), False
        self.callback(self._close)

    def warm(self) -> None:
        """There will be work, so let a helper start while it is planned."""
        if self.timeout and not (self.client or self._dashboard):
            self._seated[0] = self._helper("pixmetrics.api.scoring", "numba")

    def map(
        self, function: Callable[[T], R], items: list[T], lost: Callable[[T], R], shards: list[Source]
    ) -> Iterator[R]:
        """For work that only reads these shards, in any order. ``lost`` is the result of an item that kills workers."""
        threads = max(1, min(self.workers, len(items)))
        if self.client and items:
            return cluster.on_dask(self._client(), function, items, lost)
        is_large = threads > 1 and sum(shard.identity()[0] for shard in shards) >= _MANY_BYTES
        if is_large and self.timeout and (pickled := _pickled(lambda item, _: function(item), shards, ())):
            return self._on_helpers(pickled, items, [{}] * threads, threads, lambda item, *_: lost(item))
        return in_order(function, items, threads)

    def run(
        self,
        work: Callable[[Task, Heartbeat], R],
        tasks: list[Task],
        lost: Callable[[Task], R],
        modules: Iterable[ModuleType] | None,
        multiple: int,
    ) -> Iterator[R]:
        """Make parts, in any order, that have ``multiple`` rows for each row read.

        ``modules`` are the user's that ``work`` runs, or None if it needs no watching.
        """
        if tasks and (self.client or self._dashboard):
            function = functools.partial(_on_worker, work, lost, self.timeout, uuid.uuid4().hex)
            return cluster.on_dask(self._client(), function, tasks, lost)
        threads, sources = max(1, min(self.workers, len(tasks))), [source for task in tasks for source, _ in task.reads]
        if len(tasks) < self.workers:
            tasks = [replace(task, threads=math.ceil(self.workers / threads)) for task in tasks]
        if not (tasks and self.timeout and modules is not None and (pickled := _pickled(work, sources, modules))):
            return in_order(lambda task: work(task, Heartbeat()), tasks, threads)
        is_large = multiple * sum(task.rows for task in tasks) >= _MANY_ROWS
        environments = self._environments(threads) if is_large else [{}]

        def search(task: Task, stop: Stopped, environment: dict[str, str]) -> R:
            is_at_fault = stop.has_hung or threads == len(environments)  # or else it may be another in its helper
            with self._searching:
                task = replace(task, is_row_by_row=is_at_fault)
                return _search(pickled, task, lost, self.timeout, environment, self._helper)

        return self._on_helpers(pickled, tasks, environments, threads, search)

    def _on_helpers(
        self,
        work: bytes,
        items: list[T],
        environments: list[dict[str, str]],
        threads: int,
        recover: Callable[[T, Stopped, dict[str, str]], R],
    ) -> Iterator[R]:
        """That many calls at once, spread over a helper for each environment. One that ends is replaced."""
        seats: queue.SimpleQueue[int] = queue.SimpleQueue()
        for seat in range(threads):
            seats.put(seat % len(environments))

        def do(item: T) -> R:
            number = seats.get()
            try:
                with self._lock:
                    if number not in self._seated or self._seated[number].has_ended:
                        self._seated[number] = self._helper()
                return self._seated[number].call(work, item, self.timeout, environments[number])  # type: ignore[no-any-return]
            except Stopped as stop:
                return recover(item, stop, environments[number])
            finally:
                seats.put(number)

        return in_order(do, items, threads)

    def _environments(self, threads: int) -> list[dict[str, str]]:
        """A helper for each GPU, whose threads decode for it, or else one for each core."""
        if gpus := self._gpus():
            return [{"CUDA_VISIBLE_DEVICES": gpu} for gpu in gpus[:threads]]
        return [{"OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS", str(self.workers // threads))}] * threads

    def _gpus(self) -> list[str]:
        """What each worker may see as CUDA_VISIBLE_DEVICES. For ``cuda:N`` there is one worker, which sees all."""
        count = 0 if self.device == "cpu" or devices.cuda_obstacle() else len(devices.gpus())
        listed = os.environ.get("CUDA_VISIBLE_DEVICES")
        gpus = listed.split(",")[:count] if listed else list(map(str, range(count)))
        return [",".join(gpus)] if gpus and ":" in self.device else gpus

    def _client(self) -> Any:
        if isinstance(self.client, str):
            self.client = self.enter_context(cluster.connect(self.client))
        elif self.client is None:
            self.client = self.enter_context(cluster.local_client(self.workers, self._gpus()))
            warn(f"Dashboard: {self.client.dashboard_link}")
        return self.client

    def _helper(self, *imports: str) -> Helper:
        require(not self._is_closed, "the job was stopped")
        self._helpers.append(helper := Helper(*imports))
        return helper

    def _close(self) -> None:
        self._is_closed = True
        for helper in self._helpers:
            helper.end()


def _pickled(work: Any, sources: list[Source], modules: Iterable[ModuleType]) -> bytes | None:
    """``work`` for a helper, with the user's modules as they are in memory. None if it can only run in this process."""
    if any(is_url(source.location) and source.location.partition(":")[0] not in _SHARED_STORES for source in sources):
        return None
    fresh = [module for module in modules if module.__name__ not in cloudpickle.list_registry_pickle_by_value()]
    stores = sys.modules["fsspec"].config.conf if "fsspec" in sys.modules else {}
    for module in fresh:
        cloudpickle.register_pickle_by_value(module)
    try:
        cloudpickle.dumps({type(source): source for source in sources})
        return bytes(cloudpickle.dumps(functools.partial(_with_stores, stores, work) if stores else work))
    except Exception as error:
        warn(f"The job runs in this process, where a bad image can stop it, since it cannot be pickled: {error}")
        return None
    finally:
        for module in fresh:
            cloudpickle.unregister_pickle_by_value(module)


def _with_stores(stores: dict[str, Any], work: Callable[[Task, Heartbeat], R], task: Task, heartbeat: Heartbeat) -> R:
    import fsspec

    fsspec.config.conf.update(stores)
    return work(task, heartbeat)


def _on_worker(
    work: Callable[[Task, Heartbeat], R], lost: Callable[[Task], R], timeout: float, run: str, task: Task
) -> R:
    """On a Dask worker. A task that was begun before has lost a worker, so it is not given the chance again."""
    if not timeout or not task.path.parent.is_dir():
        return work(task, Heartbeat())
    begun, has_hung = task.path.with_name(DRAFTS.replace("*", f"{run}-{task.path.stem}")), False
    try:
        if not begun.exists():
            with contextlib.suppress(OSError):  # writing the part will say what is wrong
                begun.touch()
            try:
                return watched(work, task, timeout, Heartbeat())
            except Stopped:
                has_hung = True
        return _search(cloudpickle.dumps(work), replace(task, is_row_by_row=has_hung), lost, timeout, {}, Helper)
    finally:
        begun.unlink(missing_ok=True)


def _search(
    work: bytes,
    task: Task,
    lost: Callable[[Task], R],
    timeout: float,
    environment: dict[str, str],
    start: Callable[[], Helper],
) -> R:
    """Do a task in a helper of its own. Each row that stops the helper is blamed, and the task is begun again."""
    in_a_row = 0
    while True:
        helper = start()
        try:
            return helper.call(work, task, timeout, environment)  # type: ignore[no-any-return]
        except Stopped as stop:
            if task.is_row_by_row and stop.row is None:
                return lost(task)
            in_a_row = in_a_row + 1 if stop.rows == 1 else 0
            how = f"it took over {timeout:g} s (see --timeout)" if stop.has_hung else "the process crashed"
            if in_a_row >= _MOST_CRASHES:
                cure = "check your metrics, and the machine's memory"
                raise PixmetricsError(f"every image {CRASHED}, as {how}: {cure}") from None
            blamed = {} if stop.row is None else {stop.row: f"{CRASHED}: {how}"}
            task = replace(task, is_row_by_row=True, blamed=task.blamed | blamed)
        finally:
            helper.end()
