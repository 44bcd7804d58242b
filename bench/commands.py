"""Running a program, and watching its memory."""

import contextlib
import subprocess
import time

import psutil

from tests.commands import PIXMETRICS


def pixmetrics(*args):
    subprocess.run([*PIXMETRICS, *map(str, args)], stdout=subprocess.DEVNULL, check=True)


def peak_memory(*args):
    """Run pixmetrics, and return the most MB that any one of its processes held, sampled ten times a second."""
    process, peak = psutil.Popen([*PIXMETRICS, *map(str, args)]), 0
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            peak = max(peak, *(member.memory_info().rss for member in [process, *process.children(recursive=True)]))
        time.sleep(0.1)
    assert process.returncode == 0
    return peak / 1e6


def link_copies(files, folder, count):
    folder.mkdir()
    for index in range(count):
        (folder / f"{index}.jpg").symlink_to(files[index % len(files)])
    return folder
