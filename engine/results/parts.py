"""The parts of an output folder, and the receipts that vouch for them."""

import json
import os
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from pixmetrics.core.errors import PixmetricsError, require
from pixmetrics.core.files import atomically
from pixmetrics.core.text import listed
from pixmetrics.core.threads import cores, in_order
from pixmetrics.results.manifest import FINISHED, Manifest

RECEIPTS = "_receipts"
_FIRST_PLAN_HASH = b"pixmetrics.part"  # in the metadata of a part of format 1
_CHUNK = 1 << 20


@dataclass
class Receipt:
    """What one version of a part holds. It is written before the part, under a name that has the part's checksum.

    So a part that is there always has its receipt, and one that is damaged has none.
    """

    keys: list[str]
    """Of its items: each a file, or a range of a shard. The next three lists go with this one."""
    counts: list[int]
    stamps: list[str | None]
    """None for an item that is known to have changed."""
    digests: list[str | None]
    """Of the content. None for a file that could not be read."""
    linked: dict[str, tuple[str, str | None]]
    """The stamp and the digest of each file that a shard's rows point to, and of each mask file."""
    recipes: dict[str, str]
    types: str
    """A hash of its columns' names and types."""
    failed: int
    retryable: int
    """Failed rows that may succeed another time."""
    crashed: int
    masks: dict[str, Sequence[Any]] = field(default_factory=dict)
    """For each mask file, the source, id and location of the image that it served."""

    @classmethod
    def read(cls, path: Path | str) -> "Receipt | None":
        try:
            with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (this runs for each of many parts)
                return cls(**json.loads(file.readall()))
        except (FileNotFoundError, ValueError, TypeError):
            return None

    def write(self, path: Path) -> None:
        with atomically(path) as file:
            file.write(json.dumps(vars(self)).encode())


def receipt_name(part: str, checksum: str, plan_hash: str) -> str:
    """Without the part's ending, by which other programs would take it for data."""
    return f"{part.rpartition('.')[0]}.{checksum}.{plan_hash}"


def checksum_of(path: Path | str) -> str:
    hasher = xxhash.xxh3_64()
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        while chunk := file.read(_CHUNK):
            hasher.update(chunk)
    return hasher.hexdigest()


class Inventory:
    """The files that a folder has at one moment."""

    def __init__(self, manifest: Manifest) -> None:
        self.manifest, self.plan_hashes = manifest, manifest.plan_hashes()
        names = _names_in(manifest.folder)
        self.present = manifest.parts.keys() & names
        others = (name for name in names if name not in self.present and not name.startswith(("_", ".")))
        self.strays = sorted(name for name in others if name.startswith("part-") or name.endswith(manifest.suffix))
        self.receipts: dict[str, set[str]] = defaultdict(set)  # the plan hashes, by a part's stem and checksum
        for name in _names_in(manifest.folder / RECEIPTS):
            version, _, plan_hash = name.rpartition(".")
            self.receipts[version].add(plan_hash)

    def receipt(self, part: str) -> str | None:
        """The name of a part's receipt, for the present plan if it has one for that. None if it is lost or damaged."""
        try:
            checksum = checksum_of(f"{self.manifest.folder}/{part}")
        except FileNotFoundError:
            return None
        if not (plan_hashes := self.receipts.get(receipt_name(part, checksum, "")[:-1])):
            return None
        return receipt_name(
            part, checksum, self.plan_hashes[part] if self.plan_hashes[part] in plan_hashes else min(plan_hashes)
        )

    def is_sound(self, part: str) -> bool:
        """Whether a part is whole, and is what the plan calls for. Format 1 has no checksums, so less can be seen."""
        if self.manifest.format > 1:
            return (self.receipt(part) or "").endswith(f".{self.plan_hashes[part]}")
        try:
            schema, _ = errors_in(self.manifest.folder / part)
        except (pa.ArrowException, OSError, KeyError):
            return False
        return bool((schema.metadata or {}).get(_FIRST_PLAN_HASH) == self.plan_hashes[part].encode())

    def require_whole(self, checked: Collection[str] | None = None) -> None:
        """Refuse a folder that is unfinished, or whose parts are amiss. By default the content of all is checked."""
        folder, parts = self.manifest.folder, sorted(self.present if checked is None else checked)
        require((folder / FINISHED).exists(), f"{folder} is unfinished: run its job again")
        is_sound = in_order(self.is_sound, parts, cores() if len(parts) < 1000 else 1)
        faults = {
            "missing": sorted(self.manifest.parts.keys() - self.present),
            "stray": self.strays,
            "damaged": [part for part, sound in zip(parts, is_sound, strict=True) if not sound],
        }
        if found := "; ".join(f"{fault}: {listed(names)}" for fault, names in faults.items() if names):
            raise PixmetricsError(f"{folder} is not whole ({found}): run its job again, which mends it")


def file_digests(folder: Path) -> dict[str, str]:
    """The digest of each separate file that a folder's parts have read, by its source and name."""
    inventory, found = Inventory(Manifest.read(folder)), {}
    for part, segments in inventory.manifest.parts.items():
        latest = inventory.receipt(part) if any(segment.names for segment in segments) else None
        if latest and (receipt := Receipt.read(folder / RECEIPTS / latest)):
            for key, content in zip(receipt.keys, receipt.digests, strict=True):
                number, _, name = key.partition("/")
                if name and content:
                    found[f"{inventory.manifest.sources[int(number)].name.rstrip('/')}/{name}"] = content
    return found


def errors_in(part: Path) -> tuple[pa.Schema, pa.ChunkedArray]:
    """A part's schema, and its ``error`` column."""
    if part.suffix == ".parquet":
        with pq.ParquetFile(part) as file:
            return file.schema_arrow, file.read(["error"], use_threads=False)["error"]
    with pa.memory_map(str(part)) as file:
        table = pa.ipc.open_file(file).read_all()
        return table.schema, pa.chunked_array([table["error"].to_pylist()], pa.string())


def _names_in(folder: Path) -> list[str]:
    return os.listdir(folder) if folder.is_dir() else []  # noqa: PTH208 (there can be a great many)
