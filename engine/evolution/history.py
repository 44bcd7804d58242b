"""An evolution's folder. Its generations' scores are all that is needed to take it up again."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from pixmetrics.core.errors import PixmetricsError, one_line, require
from pixmetrics.kernels.team import Array
from pixmetrics.results.output import new_folder, write, write_array, write_png
from pixmetrics.results.provenance import Provenance, differences
from pixmetrics.results.reading import Result

_SCORES, _CODES, _LAST = "_scores.parquet", "codes.npy", "last"
_CANDIDATES = "[0-9][0-9][0-9][0-9]*-[0-9][0-9]*.png"
_OF_GENERATOR = ("length", "sha256", "fingerprint")
_ANSWERS = ("success.parquet", "scores.parquet", "prototypes.npy", "prototype-[0-9][0-9][0-9][0-9]*.png")


class History:
    """Making one checks that the folder is new, or of the same evolution. A generation counts once it has its scores.

    The generations in ``gathered`` have all their images in ``last/``.
    """

    def __init__(self, folder: Path, record: Provenance, generations: int, last: int) -> None:
        self.folder, self.gathered = folder, range(generations - last + 1, generations + 1)
        self.count = len(Result(folder).files) if any(folder.glob(f"generation-*/{_SCORES}")) else 0
        if self.count:
            changed = differences(_deciding(Result(folder).settings), _deciding(record))
            require(not changed, f"{folder} was begun with {changed}: go back to that, or choose a new folder")
            require(
                generations >= self.count, f"{folder} already has {self.count} generations: ask for as many or more"
            )
            is_stale = not last and generations > self.count and (folder / _LAST).exists()
            require(not is_stale, f"{folder / _LAST} would be out of date: give --last again, or remove it")
        elif not self._of(1).is_dir():
            new_folder(folder)

    def _of(self, generation: int) -> Path:
        return self.folder / f"generation-{generation:04}"

    def read(self, generation: int, codes: Array) -> pa.Table:
        """The scores of a finished generation, whose codes must be these."""
        folder = self._of(generation)
        try:
            stored = np.load(folder / _CODES)
        except (OSError, ValueError, EOFError) as error:
            raise PixmetricsError(f"{folder / _CODES} cannot be read: {one_line(error)}") from error
        is_same = stored.size == codes.size and np.allclose(stored.ravel(), codes.ravel(), 1e-4, 1e-4 * codes.std())
        require(is_same, f"{folder} holds other codes than these runs, start and step give: choose a new folder")
        return Result(folder / _SCORES).read()

    def begin(self, generation: int) -> None:
        """Remove the answers, which were those of fewer generations, and the images of an attempt that was stopped."""
        for path in [
            *(p for name in _ANSWERS for p in self.folder.glob(name)),
            *self._of(generation).glob(_CANDIDATES),
        ]:
            path.unlink()
        self._of(generation).mkdir(exist_ok=True)

    def keep(self, generation: int, run: int, candidate: int, pixels: Array) -> None:
        write_png(pixels, self._of(generation) / f"{run:04}-{candidate:02}.png")

    def gather(self, generation: int, run: int, images: Array) -> None:
        (folder := self.folder / _LAST / f"{run:04}").mkdir(parents=True, exist_ok=True)
        for candidate, pixels in enumerate(images):
            write_png(pixels, folder / f"{generation:04}-{candidate:02}.png")

    def end(self, generation: int, codes: Array, scores: pa.Table) -> None:
        write_array(codes, self._of(generation) / _CODES)
        write(scores, self._of(generation) / _SCORES)

    def finish(self, codes: Array, images: Array, scores: pa.Table, success: pa.Table) -> None:
        for path in list((self.folder / _LAST).glob(f"*/{_CANDIDATES}")) if self.gathered else ():
            if (number := path.name.partition("-")[0]).isdecimal() and int(number) not in self.gathered:
                path.unlink()
        write_array(codes, self.folder / "prototypes.npy")
        for run, image in enumerate(images):
            write_png(image, self.folder / f"prototype-{run:04}.png")
        write(scores, self.folder / "scores.parquet")
        write(success, self.folder / "success.parquet")


def _deciding(record: Provenance) -> dict[str, Any]:
    """What decides an evolution's scores, in the form that ``differences`` takes."""
    codes = record.get("codes", {})
    groups = {"evolution": record.get("evolution", {}), "codes": {n: codes[n] for n in _OF_GENERATOR if n in codes}}
    options = {
        name: {k: v for k, v in own.items() if k != "weights"} for name, own in record.get("options", {}).items()
    }
    rest = {name: fact for name, fact in record.items() if name not in ("version", "device", "hardware", *groups)}
    return rest | {"options": groups | options}
