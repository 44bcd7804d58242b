"""Running a program, and watching its memory."""

import contextlib
import functools
import subprocess
import time

import psutil

from pixmetrics.results.manifest import FINISHED, Entry, Manifest, Segment
from pixmetrics.results.parts import RECEIPTS, checksum_of, receipt_name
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


def vouch_for(folder, names=None):
    """Make a finished result, as its readers see one, of the parts in a folder. ``names`` are each part's files."""
    parts = sorted(folder.glob("part-*"))
    plan = {path.name: [Segment(0, 0, 1, (), names and names[k])] for k, path in enumerate(parts)}
    (manifest := Manifest(folder, "scores", sources={0: Entry("in", "in")}, parts=plan)).save()
    (folder / RECEIPTS).mkdir()
    checksum = functools.cache(checksum_of)
    for name, plan_hash in manifest.plan_hashes().items():
        (folder / RECEIPTS / receipt_name(name, checksum((folder / name).resolve()), plan_hash)).touch()
    (folder / FINISHED).touch()


def link_copies(files, folder, count):
    folder.mkdir()
    for index in range(count):
        (folder / f"{index}.jpg").symlink_to(files[index % len(files)])
    return folder
