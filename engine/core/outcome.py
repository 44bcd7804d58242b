"""The counts with which a job ends."""

import inspect
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from pixmetrics.core.errors import PixmetricsWarning
from pixmetrics.core.text import counted


@dataclass(frozen=True)
class Outcome:
    """The counts with which a job ends.

    Attributes:
        rows: How many rows the output has, failed ones included.
        failed: How many of them have an ``error``.
        written: The rows that this run added, or added scores to.
        passed_over: The files that are not images.
        finished: Whether the whole job is done. One share of it can succeed before then.
        repeated: The files that were named again, and were read once.
        enlarged: Of the images that this run read, those smaller than the size at which they were scored.
        dim: This run's 16-bit images, if none of them has a value over 4,095.
        first_frames: This run's files with further frames or pages.

    Example:
        >>> outcomes = []
        >>> table = pm.score(np.zeros((3, 256, 256, 3), np.uint8), "luminance", on_finish=outcomes.append)
        >>> outcomes[0].rows, outcomes[0].failed
        (3, 0)
    """

    rows: int
    failed: int
    written: int
    passed_over: int = 0
    finished: bool = True
    repeated: int = 0
    enlarged: int = 0
    dim: int = 0
    first_frames: int = 0

    def noting(self, remarks: Counter[str]) -> "Outcome":
        # With what a pipeline has counted, which is also said in Python warnings.
        dim = 0 if remarks["bright"] else remarks["dim"]
        outcome = replace(self, enlarged=remarks["enlarged"], dim=dim, first_frames=remarks["first_frames"])
        for caution in outcome.cautions():
            warnings.warn(caution, PixmetricsWarning, stacklevel=_users_level())
        return outcome

    def cautions(self) -> Iterator[str]:
        """A sentence for each thing that makes these scores unlike those of other images."""
        if self.enlarged:
            cure = "so their scores do not compare with those of larger ones. Choose a smaller size, or native"
            yield f"Enlarged to be scored: {counted(self.enlarged, 'image')}. That blurs them, {cure}."
        if self.dim:
            cure = "If they hold 12-bit data, set image.value_range=0,4095"
            yield f"Nearly black: {counted(self.dim, '16-bit image')} with no value over 4,095. {cure}."
        if self.first_frames:
            yield f"Only the first frame or page was scored: {counted(self.first_frames, 'file')} with more."


def _users_level() -> int:
    """The ``stacklevel`` at which a warning names the user's own line."""
    frame, level = inspect.currentframe(), 0
    while frame and frame.f_globals.get("__name__", "").startswith("pixmetrics."):
        frame, level = frame.f_back, level + 1
    return level
