"""Generator codes, and their options."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pixmetrics.core.errors import require
from pixmetrics.core.options import option

LENGTH = 4096  # of DeePSiM's codes
BLOCK = 32  # the most codes that go through a generator together


@dataclass(frozen=True)
class CodeOptions:
    """How codes are read, and what turns them into images."""

    variable: str | None = option(None, "the array or column that holds the codes")
    rows: str | None = option(None, "which codes, from 0, such as 0:100,250")
    table: str | None = option(None, "a CSV or Parquet file with a row for each code, for --keep")
    length: int = option(LENGTH, "how many values a code has")
    sd: float | None = option(None, "the SD of the codes that random:N draws: 5, or 0.5 for an autoencoder")
    generator: str | None = option(None, "in place of DeePSiM: an autoencoder's owner/name or folder, or module:name")
    weights: str | None = option(None, "DeePSiM's state dict; otherwise it is downloaded")
    shape: str | None = option(None, "of a code that is not flat, such as 4x8x8")
    range: tuple[float, float] | None = option(None, "BLACK,WHITE of a generator's output; more is clipped and counted")
    sigma: float | None = option(None, "the first step of an evolution or a drift: 3, or 0.2 for an autoencoder")

    def __post_init__(self) -> None:
        if self.shape is not None:
            sides = re.split(r"\s*[x×,]\s*", self.shape.strip("()[], "))
            is_shape = all(side.isdecimal() and int(side) for side in sides)
            require(is_shape, f"codes.shape must be like 4x8x8, not {self.shape!r}")
            length = math.prod(map(int, sides))
            require(self.length in (LENGTH, length), f"codes.shape has {length} values, not codes.length {self.length}")
            object.__setattr__(self, "shape", "x".join(sides))
            object.__setattr__(self, "length", length)
        require(self.length > 0 and (self.sd or 0) >= 0, "codes.length must be above 0, and codes.sd not below")
        require(self.sigma is None or self.sigma > 0, "the step, sigma, must be above 0")
        require(self.range is None or self.range[0] < self.range[1], "codes.range must have BLACK below WHITE")

    @property
    def sides(self) -> tuple[int, ...]:
        """The shape of one code."""
        return tuple(map(int, self.shape.split("x"))) if self.shape else (self.length,)


@dataclass(frozen=True)
class Codes:
    """Generator codes as a source of images.

    Args:
        codes: An array with a code in each row, a file of them, or ``"random:N"``.
        generator: What makes the images, in place of DeePSiM: the name or folder of a diffusers autoencoder, or any
            callable from a torch tensor of codes to a batch of images. Of a torch module, a copy is run in eval mode.

    Example:
        >>> latents = np.full((1, 3, 8, 8), 2.0)
        >>> table = pm.score(pm.Codes(latents, lambda z: z), "luminance", options={"codes": {"range": (-1, 1)}}, size=8)
        >>> table.select(["luminance", "generator_clipped"]).to_pylist()
        [{'luminance': 100.0, 'generator_clipped': 1.0}]
    """

    codes: Any
    generator: Any = None


def names_autoencoder(generator: object) -> bool:
    """Whether this is a folder or a hub's ``owner/name``, rather than something to import or to call."""
    return isinstance(generator, Path) or (
        isinstance(generator, str) and ("/" in generator or Path(generator).is_dir())
    )
