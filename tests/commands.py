"""Running pixmetrics as a program."""

import subprocess
import sys

PIXMETRICS = [sys.executable, "-m", "pixmetrics"]


def run(*args, status=0, **keywords):
    done = subprocess.run(
        [*PIXMETRICS, *map(str, args)], capture_output=True, encoding="utf-8", timeout=300, **keywords
    )
    assert done.returncode == status, done.stderr
    return done
