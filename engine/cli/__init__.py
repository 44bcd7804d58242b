"""The command line. Data goes to stdout, and everything else to stderr."""

import io
import os
import signal
import sys
import threading
import warnings
from typing import Annotated

import typer

from pixmetrics import __version__
from pixmetrics.cli.overview import Commands
from pixmetrics.core.errors import IncompleteError, PixmetricsError, PixmetricsWarning, one_line
from pixmetrics.core.text import printable

_INTERRUPTED = 130
_GRACE_SECONDS = 1.2
_interrupted = threading.Event()

app = typer.Typer(
    cls=Commands,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


@app.callback(invoke_without_command=True)
def _version(version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False) -> None:
    if version:
        print(f"pixmetrics {__version__}")
        raise typer.Exit


def main() -> None:
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _interrupt)
    warnings.filterwarnings("ignore", module="PIL")  # about metadata; faults in pixels become row errors
    warnings.filterwarnings("ignore", category=PixmetricsWarning)  # the closing lines say it
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = app(_with_help(sys.argv[1:]), prog_name="pixmetrics", standalone_mode=False)
    except (PixmetricsError, OSError, MemoryError, typer.TyperException) as error:
        if isinstance(error, IncompleteError):
            lines, status = [*error.reasons, "pixmetrics: the job is incomplete. What did not need these was done."], 3
        elif isinstance(error, MemoryError):
            lines, status = [f"pixmetrics: out of memory ({one_line(error)}): try fewer --workers"], 2
        else:
            lines, status = [f"pixmetrics: {_message(error)}"], 2
        print(*map(printable, lines), sep="\n", file=sys.stderr, flush=True)
    finally:
        if _interrupted.is_set():  # compiled code can turn the interrupt into another error
            _leave()
    sys.exit(status)


def _with_help(arguments: list[str]) -> list[str]:
    if arguments[:1] == ["help"]:
        return [*arguments[1:], "--help"]
    return [*arguments, "--help"] if arguments in ([], ["ensemble"]) else arguments


def _message(error: Exception) -> str:
    """One that says a flag or an argument is missing goes on to say what it is for."""
    message = getattr(error, "format_message", error.__str__)()
    purpose = getattr(getattr(error, "param", None), "help", None)
    return f"{message} {purpose}" if purpose and message.startswith("Missing") else message


def _interrupt(*_: object) -> None:
    """Ctrl-C unwinds the command as usual, but that may take only so long."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _interrupted.set()
    threading.Timer(_GRACE_SECONDS, _leave).start()
    raise KeyboardInterrupt


def _leave() -> None:
    """Without waiting for threads and processes to finish work that is no longer wanted."""
    import multiprocessing

    for process in multiprocessing.active_children():
        process.terminate()
    os._exit(_INTERRUPTED)
