"""Writing a file whole or not at all."""

import contextlib
import os
import uuid
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import IO

from pixmetrics.core.errors import require

DRAFTS = ".pixmetrics-*.tmp"  # readers of data sets pass over names that start with a dot


def check_file(output: str | Path | None, inputs: Iterable[object], endings: Collection[str]) -> None:
    """Refuse, before any work, a file that could not be written or would replace an input."""
    if output is None:
        return
    path = Path(output)
    require("://" not in str(output), "the output must be a local file")
    require(not path.is_dir(), f"the output {str(path)!r} is a folder: name a file")
    require(path.suffix.lower() in endings, f"the output {str(path)!r} must end in {', '.join(endings)}")
    taken = (Path(given).resolve() for given in inputs if isinstance(given, str | Path))
    require(not path.exists() or path.resolve() not in taken, "the output would replace an input")
    is_inside = (path.parent / "_manifest.json").exists() and not path.name.startswith(("_", "."))
    require(not is_inside, f"{path.parent} is a data set, whose readers another file would break: write beside it")
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
    require(
        path.parent.is_dir() and os.access(path.parent, os.W_OK), f"cannot write in the folder {str(path.parent)!r}"
    )


@contextlib.contextmanager
def atomically(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of ``path`` only once it is whole."""
    path = path.resolve()
    draft = path.with_name(DRAFTS.replace("*", uuid.uuid4().hex))
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
