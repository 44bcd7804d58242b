"""Names, numbers and remarks, as people are shown them."""

import logging
import math
from collections.abc import Sequence


def printable(text: str) -> str:
    """Users' text with its control characters spelled out, so that it cannot drive the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], most: int = 4) -> str:
    """For a sentence: the first few, and how many more there are."""
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def number(value: float | None, digits: int = 3) -> str:
    """A score for reading: that many significant digits, but all of those before the point."""
    if value is None or not math.isfinite(value):
        return "none"
    return (f"{value:,.0f}" if 10**digits - 1 < abs(value) < 1e9 else f"{value + 0.0:.{digits}g}").replace("-", "−")


def warn(remark: str) -> None:
    """Unless logging is set up, it goes to stderr."""
    logging.getLogger("pixmetrics").warning("%s", printable(remark))
