"""What the report and the figure share."""

import math
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from pixmetrics.errors import require


def number(value: float | None, digits: int = 3) -> str:
    """A score for reading: that many significant digits, but all of those before the point."""
    if value is None or not math.isfinite(value):
        return "none"
    return (f"{value:,.0f}" if 10**digits - 1 < abs(value) < 1e9 else f"{value + 0.0:.{digits}g}").replace("-", "−")


def check_picture(output: str | Path, endings: Sequence[str], inputs: Iterable[str | Path]) -> None:
    """Refuse, before any work is done, a file that could not be written or would replace an input."""
    path = Path(output)
    require("://" not in str(output), "the output must be a local file")
    require(path.suffix.lower() in endings, f"the output {str(path)!r} must end in {', '.join(endings)}")
    require(not path.is_dir(), f"the output {str(path)!r} is a folder: name a file")
    is_input = path.exists() and path.resolve() in (Path(given).resolve() for given in inputs)
    require(not is_input, "the output would replace an input")
    path.parent.mkdir(parents=True, exist_ok=True)
    require(os.access(path.parent, os.W_OK), f"cannot write in the folder {str(path.parent)!r}")
