"""Running pixmetrics' commands."""

import contextlib
import io
import logging
import subprocess
import sys
import warnings
from unittest import mock

import pytest

from pixmetrics import cli

PIXMETRICS = [sys.executable, "-m", "pixmetrics"]


def run(*args, status=0, **keywords):
    """As a program of its own."""
    done = subprocess.run(
        [*PIXMETRICS, *map(str, args)], capture_output=True, encoding="utf-8", timeout=300, **keywords
    )
    assert done.returncode == status, done.stderr
    return done


def call(*args, status=0, cwd="."):
    """In this process, which spares the seconds that a program takes to start."""
    stdout, stderr = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with (
        mock.patch.multiple(sys, argv=["pixmetrics", *map(str, args)], stdout=stdout, stderr=stderr),
        mock.patch.multiple(logging.getLogger("pixmetrics"), propagate=False),  # past pytest's handlers, to stderr
        mock.patch("signal.signal"),
        contextlib.chdir(cwd),
        warnings.catch_warnings(),
        pytest.raises(SystemExit) as exit,
    ):
        cli.main()
    texts = (stream.buffer.getvalue().decode() for stream in (stdout, stderr))
    done = subprocess.CompletedProcess(args, exit.value.code or 0, *texts)
    assert done.returncode == status, done.stderr
    return done
