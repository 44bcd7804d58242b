"""Finding the images and shards in a folder."""

import os
from collections import deque
from pathlib import Path

from pixmetrics.images.decode import is_image

# A file with one of these endings always gets a row, if only an error. Others get one if their content is an image.
IMAGE_SUFFIXES = (
    ".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".apng", ".tif", ".tiff", ".webp", ".gif", ".bmp", ".avif", ".heic",
    ".heif", ".jp2", ".j2k", ".jxl", ".qoi", ".pbm", ".pgm", ".ppm", ".pnm", ".pfm", ".tga", ".psd", ".exr", ".hdr",
    ".svg", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2",
)  # fmt: skip


TABLE_SUFFIXES = (".arrow", ".arrows", ".feather", ".ipc", ".parquet", ".pq")
SHARD_SUFFIXES = (*TABLE_SUFFIXES, ".tar", ".tar.gz", ".tgz", ".zip")


def is_hidden(name: str) -> bool:
    """Whether a relative path is, or lies in, something that systems leave lying about."""
    return any(part == "__MACOSX" or (part.startswith(".") and part not in (".", "..")) for part in name.split("/"))


def is_wanted(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES + SHARD_SUFFIXES)


def find_files(folder: Path, avoid: Path | None = None) -> tuple[list[str], int]:
    """The sorted relative paths of the images and shards below ``folder``, and the number of other things passed over.

    Linked folders are followed after all real ones, and no folder is read twice. The one to ``avoid`` is not entered.
    """
    names, passed_over = [], 0
    seen = {_identity(avoid)} if avoid and avoid.is_dir() else set()
    pending = deque([""])
    while pending:
        prefix = pending.popleft()
        try:
            if (identity := _identity(folder / prefix)) in seen:
                continue
            seen.add(identity)
            with os.scandir(folder / prefix) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError:
            if not prefix:
                raise
            names.append(prefix)  # reading it again gives a row that says why
            continue
        for entry in entries:
            name, is_link = prefix + entry.name, entry.is_symlink()
            kind = _kind(entry)
            if is_hidden(entry.name) or (entry.name == "images" and prefix and _is_null_run(folder / prefix)):
                passed_over += 1
            elif kind == "folder":
                (pending.append if is_link else pending.appendleft)(f"{name}/")
            elif kind == "file" and (is_wanted(name) or is_image(folder / name)):
                names.append(name)
            else:
                passed_over += 1
    return sorted(names), passed_over


def lies_in_output(folder: Path, subfolder: str, avoid: Path | None) -> bool:
    """Whether :func:`find_files` would stay out of a subfolder: it is within ``avoid``, or holds saved surrogates."""
    steps = [folder / step for step in (Path(subfolder), *Path(subfolder).parents)][:-1]
    return any(
        step.resolve() == avoid or (step.name == "images" and step.parent != folder and _is_null_run(step.parent))
        for step in steps
    )


def _is_null_run(folder: Path) -> bool:
    """Its saved surrogates are not among the images that it was kept beside."""
    return os.path.exists(folder / "surrogates/_manifest.json")  # noqa: PTH110 (Path.exists can raise)


def _identity(folder: Path) -> object:
    status = folder.stat()
    return status.st_dev, status.st_ino or folder.resolve()


def _kind(entry: os.DirEntry[str]) -> str:
    """Folder, file or special. A broken link counts as a file, so that it is reported."""
    if entry.is_symlink() and not os.path.exists(entry):  # noqa: PTH110 (Path.exists can raise)
        return "file"
    return "folder" if entry.is_dir() else "file" if entry.is_file() else "special"
