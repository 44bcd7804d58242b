"""Progress on stderr: a bar on a terminal, and an occasional line in a log."""

import datetime
from collections.abc import Callable, Iterable, Iterator
from time import monotonic
from typing import TypeVar

T = TypeVar("T")

_QUIET_SECONDS = 1.0  # shorter work shows nothing
_LOG_SECONDS = 10.0


def track(
    results: Iterable[T],
    total: int | None,
    count: Callable[[T], int],
    *,
    from_first: bool = False,
    noun: str = "images",
) -> Iterator[T]:
    """Pass ``results`` on, showing how many of ``total`` are done, the rate and the time left. A stream has no total.

    With ``from_first``, the rate leaves out the first result, which may have waited for the compiler.
    """
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    console = Console(stderr=True, highlight=False)
    bar = Progress(BarColumn(), TextColumn("{task.description}"), console=console, transient=True)
    task = bar.add_task("", total=total)
    done, now = 0, monotonic()
    first, due = None if from_first else (0, now), now + _QUIET_SECONDS
    try:
        for result in results:
            done, now = done + count(result), monotonic()
            if first is None:
                first, due = (done, now), now + _QUIET_SECONDS
            elif now >= due:
                rate = (done - first[0]) / (now - first[1])
                text = f"{done:,} {noun}, {rate:,.0f} a second"
                if total and rate:
                    left = datetime.timedelta(seconds=round(max(total - done, 0) / rate))
                    text = f"{done:,} of {total:,} {noun}, {rate:,.0f} a second, {left} left"
                if console.is_interactive:
                    bar.update(task, completed=done, description=text)
                    bar.start()
                else:
                    console.print(text, soft_wrap=True)
                due = now + (0.1 if console.is_interactive else _LOG_SECONDS)
            yield result
    finally:
        if console.is_interactive:
            bar.stop()
