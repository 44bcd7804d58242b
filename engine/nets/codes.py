"""Generator codes, and their options."""

from dataclasses import dataclass
from typing import Any

from pixmetrics.core.errors import require
from pixmetrics.core.options import option


@dataclass(frozen=True)
class CodeOptions:
    """How codes are read, and what turns them into images."""

    variable: str | None = option(None, "the array or column that holds the codes")
    rows: str | None = option(None, "which codes, from 0, such as 0:100,250")
    table: str | None = option(None, "a CSV or Parquet file with a row for each code, for --keep")
    length: int = option(4096, "how many values a code has")
    sd: float = option(5.0, "the SD of the codes that random:N draws")
    generator: str | None = option(None, "module:name of a torch module to use in place of DeePSiM")
    weights: str | None = option(None, "DeePSiM's state dict; otherwise it is downloaded")

    def __post_init__(self) -> None:
        require(self.length > 0 and self.sd >= 0, "codes.length must be above 0, and codes.sd not below")


@dataclass(frozen=True)
class Codes:
    """Generator codes as a source of images: an (N, length) array, a file of them, or ``"random:N"``.

    ``generator`` is a torch module from codes to images, to use in place of DeePSiM. A copy of it is run in eval mode.
    """

    codes: Any
    generator: Any = None
