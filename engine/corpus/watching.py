"""Running work so that a crash or a hang loses only that work: on a watched thread, or in a helper process."""

import contextlib
import importlib
import itertools
import json
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any, TypeVar

import cloudpickle

T = TypeVar("T")
R = TypeVar("R")

_LOOK_SECONDS = 0.1
_COLD = 3  # a process's first batch may take this many timeouts, since it compiles or loads what it needs
_START_SECONDS = 120
# glibc would return freed memory at once, and every batch would fault its planes in afresh.
KEEP_FREED_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(128 << 20), "MALLOC_MMAP_THRESHOLD_": str(32 << 20)}
_BOOT = f"import json, sys; sys.path[:] = json.loads(sys.argv[1]); from {__name__} import serve; serve()"


class Stopped(Exception):
    """Work crashed its process, or hung. ``row`` is the last that it announced, and ``rows`` how many it had."""

    def __init__(self, has_hung: bool, row: int | None = None, rows: int = 0) -> None:
        super().__init__(has_hung, row, rows)
        self.has_hung, self.row, self.rows = has_hung, row, rows


class Heartbeat:
    """Signs of life from work on images. It is only timed between them, and not while it waits for its source."""

    is_warm = False  # whether this process has finished a batch

    def __init__(self, announce: Callable[[int | None], object] = lambda _: None) -> None:
        self.announce = announce
        self.last: float | None = None

    def timing(self, results: Iterable[T]) -> Iterator[T]:
        self.last = time.monotonic()
        for result in results:
            Heartbeat.is_warm, self.last = True, None
            yield result
            self.last = time.monotonic()
        self.last = None

    def not_timing(self, stream: Iterable[T]) -> Iterator[T]:
        self.last = None
        for item in stream:
            self.last = time.monotonic()
            yield item
            self.last = None
        self.last = time.monotonic()

    def has_stopped(self, timeout: float) -> bool:
        last = self.last
        return last is not None and time.monotonic() - last > timeout * (1 if Heartbeat.is_warm else _COLD)


def watched(work: Callable[[T, Heartbeat], R], item: T, timeout: float, heartbeat: Heartbeat) -> R:
    """``work`` on a thread, which is abandoned if its heartbeat stops for ``timeout`` seconds."""
    ended: queue.SimpleQueue[tuple[Any, BaseException | None]] = queue.SimpleQueue()

    def run() -> None:
        try:
            ended.put((work(item, heartbeat), None))
        except BaseException as error:
            ended.put((None, error))

    threading.Thread(target=run, daemon=True).start()
    while not heartbeat.has_stopped(timeout):
        with contextlib.suppress(queue.Empty):
            result, error = ended.get(timeout=_LOOK_SECONDS)
            break
    else:
        raise Stopped(has_hung=True)
    if error:
        raise error
    return result  # type: ignore[no-any-return]


class Helper:
    """A process that takes calls from several threads at once, and ends with this one.

    It is started afresh and never imports the user's script, which therefore needs no ``__main__`` guard. It makes
    its ``imports`` at once, rather than wait for a call that needs them.
    """

    def __init__(self, *imports: str) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-c", _BOOT, json.dumps(list(map(str, sys.path))), *imports],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=KEEP_FREED_MEMORY | os.environ,
        )
        self._numbers, self._sending = itertools.count(), threading.Lock()
        self._calls: dict[int, queue.SimpleQueue[tuple[str, Any]]] = {}
        self._work, self._heard, self.has_ended = b"", time.monotonic() + _START_SECONDS, False
        threading.Thread(target=self._listen, daemon=True).start()

    def call(self, work: bytes, item: Any, timeout: float, environment: dict[str, str]) -> Any:
        """``watched`` in the helper, for pickled ``work``. If that stops, so do the helper and its other calls."""
        number, row, rows = next(self._numbers), None, 0
        answers = self._calls[number] = queue.SimpleQueue()
        with self._sending, contextlib.suppress(OSError, ValueError):  # that it has ended is seen below
            new_work = None if work == self._work else work  # the helper keeps the last that it was sent
            _send(self._process.stdin, (number, new_work, cloudpickle.dumps(item), timeout, environment))
            self._work = work
        while True:
            try:
                kind, value = answers.get(timeout=_LOOK_SECONDS)
            except queue.Empty:  # a hang that holds the GIL silences the whole helper
                is_silent = time.monotonic() - self._heard > _COLD * timeout
                if not (is_silent or (self.has_ended and answers.empty())):
                    continue
                kind, value = "error", Stopped(has_hung=is_silent)
            if kind == "row":
                row, rows = value, rows + (value is not None)
                continue
            del self._calls[number]
            if kind == "result":
                return value
            if isinstance(value, Stopped):
                self.end()
                raise Stopped(value.has_hung, row, rows)
            raise value

    def end(self) -> None:
        self._process.kill()
        self._process.wait()
        self.has_ended = True
        with contextlib.suppress(OSError):
            self._process.stdin.close()  # type: ignore[union-attr]

    def _listen(self) -> None:
        with contextlib.suppress(EOFError, OSError, pickle.UnpicklingError), self._process.stdout as pipe:  # type: ignore[union-attr]
            while True:
                number, kind, value = pickle.load(pipe)
                self._heard = time.monotonic()
                if answers := self._calls.get(number):
                    answers.put((kind, _unpickled(value)))
        self.has_ended = True


def serve() -> None:
    """The helper's side."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches every process of a terminal
    calls, answers, sending = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"), threading.Lock()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # what a metric prints must not be taken for an answer

    def say(number: int, kind: str, value: Any = None) -> None:
        with sending:
            try:
                _send(answers, (number, kind, cloudpickle.dumps(value)))
            except OSError:
                os._exit(1)

    def beat() -> None:
        while True:
            say(-1, "alive")
            time.sleep(5 * _LOOK_SECONDS)

    def answer(number: int, work: Any, item: bytes, timeout: float) -> None:
        try:
            if isinstance(work, Exception):
                raise work
            heartbeat = Heartbeat(lambda row: say(number, "row", row))
            say(number, "result", watched(work, pickle.loads(item), timeout, heartbeat))
        except BaseException as error:
            error.add_note("In the worker:\n" + "".join(traceback.format_tb(error.__traceback__)))
            try:
                say(number, "error", error)
            except Exception:  # it holds something that cannot be sent
                say(number, "error", RuntimeError("".join(traceback.format_exception(error))))

    threading.Thread(target=beat, daemon=True).start()
    work = None
    with contextlib.suppress(EOFError, pickle.UnpicklingError):
        for module in sys.argv[2:]:
            importlib.import_module(module)
        while True:
            number, new_work, item, timeout, environment = pickle.load(calls)
            os.environ.update(environment)
            work = _unpickled(new_work) if new_work else work
            threading.Thread(target=answer, args=(number, work, item, timeout), daemon=True).start()
    os._exit(0)


def _send(pipe: IO[bytes] | None, message: tuple[Any, ...]) -> None:
    assert pipe
    pickle.dump(message, pipe)
    pipe.flush()


def _unpickled(content: bytes) -> Any:
    """Or the error, for whoever is waiting to raise."""
    try:
        return pickle.loads(content)
    except Exception as error:
        return error
