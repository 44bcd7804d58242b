"""The counts with which a job ends."""

import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from pixmetrics.core.errors import PixmetricsWarning
from pixmetrics.core.text import counted


@dataclass(frozen=True)
class Outcome:
    rows: int
    """In the output, failed ones included."""
    failed: int
    written: int
    """Rows that this run added, or added scores to."""
    passed_over: int = 0
    """Files that are not images."""
    finished: bool = True
    """Whether the whole job is done. One share of it can succeed before then."""
    repeated: int = 0
    """Files that were named again, and were read once."""
    enlarged: int = 0
    """Of the images that this run read, those smaller than the size at which they were scored."""
    dim: int = 0
    """Its 16-bit images, if none of them has a value over 4,095."""
    first_frames: int = 0
    """Its files with further frames or pages."""

    def noting(self, remarks: Counter[str]) -> "Outcome":
        """With what a pipeline has counted. It is also said in Python warnings."""
        dim = 0 if remarks["bright"] else remarks["dim"]
        outcome = replace(self, enlarged=remarks["enlarged"], dim=dim, first_frames=remarks["first_frames"])
        for caution in outcome.cautions():
            warnings.warn(caution, PixmetricsWarning, stacklevel=4)
        return outcome

    def cautions(self) -> Iterator[str]:
        """What makes scores unlike those of other images."""
        if self.enlarged:
            cure = "so their scores do not compare with those of larger ones. Choose a smaller size, or native"
            yield f"Enlarged to be scored: {counted(self.enlarged, 'image')}. That blurs them, {cure}."
        if self.dim:
            cure = "If they hold 12-bit data, set image.value_range=0,4095"
            yield f"Nearly black: {counted(self.dim, '16-bit image')} with no value over 4,095. {cure}."
        if self.first_frames:
            yield f"Only the first frame or page was scored: {counted(self.first_frames, 'file')} with more."
