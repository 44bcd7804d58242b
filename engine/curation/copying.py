"""Copying chosen images, with their columns, into shards or files: a resumable job, as ``pack`` is."""

import io
import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from pixmetrics.core.errors import PixmetricsError, one_line, require
from pixmetrics.core.files import DRAFTS, atomically
from pixmetrics.core.text import counted, warn
from pixmetrics.corpus.pack import PackedBytes
from pixmetrics.corpus.part import Part
from pixmetrics.corpus.pool import Pool
from pixmetrics.corpus.run import run
from pixmetrics.curation.chosen import Chosen, with_bytes
from pixmetrics.curation.origins import Origins, leads_outside
from pixmetrics.pipeline.settings import Settings
from pixmetrics.results.manifest import NAME, Manifest, digest
from pixmetrics.results.output import plain, write_parquet
from pixmetrics.results.reading import Result, numbered, text_of
from pixmetrics.results.tables import FEATURE_KEY
from pixmetrics.sources.files import Files
from pixmetrics.sources.folders import IMAGE_SUFFIXES
from pixmetrics.sources.inputs import Inputs

_IMAGES, _COPY = "images", "copy"  # the folder of separate files, and the column of their paths


def copy_images(
    result: Result,
    rows: pa.Table,
    output: str | Path,
    layout: str = "auto",
    shard_size: float = 256,
    images: Any = None,
    root: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> None:
    """``rows`` are the chosen ones of ``result``. The rest is as for ``select``."""
    require(shard_size > 0, "the shard size must be above 0")
    record, folder = result.settings, Path(output).resolve()
    require(not ({"null", "codes"} & record.keys()), f"the images of {result.name} were generated, so have no files")
    image_options = record.get("options", {}).get("image", {})
    jpeg = "scaled" if image_options.get("jpeg") == "scaled" else "cpu"  # pixels may have been packed so
    given = {"image": image_options | {"jpeg": jpeg}}
    settings = Settings.of(
        None, given, record.get("size", 256), column=record.get("column"), root=root, measuring=False
    )
    inputs = Inputs([], settings)
    sources = chosen_sources(result, rows, Origins(result, images, settings))
    inputs.sources = list(sources)
    for place in (result.name, *(source.location for source in sources if source.location)):
        require(not folder.is_relative_to(Path(place).resolve()), f"the output would change {place}: choose another")

    are_files = all(isinstance(source.whole, Files) for source in sources)
    as_files = layout == "files" or (layout == "auto" and are_files)
    own, features = _own_columns(sources)
    image = sources[0].image
    own = own.remove(own.get_field_index(image)) if as_files else own
    rows = rows.drop_columns([name for name in record.get("keep", []) if name in own.names and name in result.kept])
    rows = rows.drop_columns([_COPY] if _COPY in rows.column_names and "selection" in record and are_files else [])
    write_parquet(rows.replace_schema_metadata(), content := io.BytesIO())
    common = settings, "cpu", shard_size * 1e6, rows, digest(content.getvalue()), own, image
    product = _Files(*common, _file_names(rows)) if as_files else _Shards(*common, features)

    if (folder / NAME).exists():
        is_same = Manifest.open(folder, product.kind).settings["selection"] == product.selection
        require(is_same, f"{output} holds another selection: choose a new folder")
        for part in folder.glob("part-*.parquet") if as_files else ():
            if not _has_its_files(part):
                part.unlink()
    outcome = run(product, inputs, output, Pool(None, workers, "cpu", 0), share=None, redo=True, progress=progress)
    for draft in (folder / _IMAGES).rglob(DRAFTS):
        draft.unlink(missing_ok=True)
    if outcome.failed:
        warn(f"Could not be read, so their rows have no image: {counted(outcome.failed, 'image')}.")


def chosen_sources(result: Result, rows: pa.Table, origins: Origins) -> list[Chosen]:
    sources, ids = text_of(rows, "source"), np.array(text_of(rows, "id").to_pylist(), object)
    if result.settings:  # as they were written, with any spaces
        sources, ids = rows["source"], np.array(rows["id"].to_pylist(), object)
    require(all(ids), f"{result.name} does not name all its images: it needs the column id")
    require(origins.places or not sources.null_count, f"{result.name} names no source: give one with --images")
    codes, names = numbered(sources.fill_null("."))
    is_only = not result.find("source") or len(result.text("source").unique()) == 1
    found = []
    each = np.split(codes.argsort(kind="stable"), np.bincount(codes).cumsum()[:-1])
    for name, numbers in zip(names.to_pylist(), each, strict=True):
        ((commonest, count),) = Counter(ids[numbers]).most_common(1)
        require(count == 1, f"several chosen rows are of the image {commonest!r}: choose one row for each image")
        found.append(origins.chosen(name, ids[numbers].tolist(), numbers, is_only=is_only))
    return found


def _own_columns(sources: list[Chosen]) -> tuple[pa.Schema, dict[str, Any]]:
    """All that the sources have, and what those are in ``datasets``."""
    cure, features = "select from each in turn", dict[str, Any]()
    for source in sources:
        require(source.image == sources[0].image, f"the sources call their columns of images differently: {cure}")
        for name, feature in source.features.items():
            require(features.setdefault(name, feature) == feature, f"{name} differs between the sources: {cure}")
    try:
        return pa.unify_schemas([source.columns for source in sources], promote_options="permissive"), features
    except pa.ArrowException as error:
        raise PixmetricsError(f"the sources' columns differ ({one_line(error)}): {cure}") from error


def _file_names(rows: pa.Table) -> list[str]:
    """Each id where it will do as a path, below its source's last name if ids repeat. Otherwise a number leads it."""
    names = text_of(rows, "id").to_pylist()
    if len({name.casefold() for name in names}) < len(names):
        sources = text_of(rows, "source").fill_null("").to_pylist()
        names = [f"{plain(Path(source).name) or '_'}/{name}" for source, name in zip(sources, names, strict=True)]
    counts = Counter(name.casefold() for name in names)

    def is_usable(name: str) -> bool:
        is_odd = leads_outside(name) or re.search(r'[\\:*?"<>|\0-\x1f]|(^|/)(\.|/|\d{9}-)|[^/]{200}', name)
        return counts[name.casefold()] == 1 and name.lower().endswith(IMAGE_SUFFIXES) and not is_odd

    return [name if is_usable(name) else f"{row:09}-{plain(name)}" for row, name in enumerate(names)]


def _has_its_files(part: Path) -> bool:
    try:
        copies = pq.read_table(part, columns=[_COPY])[_COPY].drop_null().to_pylist()
    except (pa.ArrowException, OSError):
        return False
    return all((part.parent / name).exists() for name in copies)


@dataclass(frozen=True)
class _Copy(PackedBytes):
    rows: pa.Table
    selection: str
    """A hash of the rows."""
    own: pa.Schema
    """The sources' columns."""
    image: str

    def record(self) -> dict[str, Any]:
        return super().record() | {"selection": self.selection}

    def _copied(self, part: Part) -> Iterator[tuple[list[int], list[str], list[bytes | None], list[str], pa.Table]]:
        """For each batch: its numbers in ``rows``, and its ids, files, errors and own columns."""
        each = (source.numbers[s.start : s.stop] for source, s in part.task.reads if isinstance(source, Chosen))
        numbers, start = np.concatenate(list(each)).tolist(), 0
        for rows, errors, files in self._batches(part):
            assert rows.carried is not None
            known = rows.carried.column_names
            own = [
                rows.carried[f.name].cast(f.type) if f.name in known else pa.nulls(len(rows), f.type) for f in self.own
            ]
            columns = pa.table(own, schema=self.own)
            yield numbers[start : start + len(rows)], rows.ids, files, list(filter(None, errors)), columns
            start += len(rows)


def _beside(first: pa.Table, second: pa.Table, prefix: str, taken: tuple[str, ...] = ()) -> pa.Table:
    """The columns of both. Those of the second give way, by a prefix, where names clash."""
    for field, column in zip(second.schema, second.columns, strict=True):
        name = field.name
        while name in first.column_names or name in taken:
            name = prefix + name
        first = first.append_column(field.with_name(name), column)
    return first


@dataclass(frozen=True)
class _Shards(_Copy):
    kind = "packed selection"

    features: dict[str, Any]

    def write(self, part: Part, file: IO[bytes]) -> tuple[pa.Schema, pa.ChunkedArray]:
        schema = _beside(self.own.empty_table(), self.rows[:0], "result_").schema
        features = {f.name: json.loads(f.metadata[FEATURE_KEY]) for f in schema if FEATURE_KEY in (f.metadata or {})}
        features |= {name: feature for name, feature in self.features.items() if name in self.own.names}
        was_other = self.image not in features or features[self.image].get("_type") not in (None, "Image")
        if was_other and pa.types.is_struct(self.own.field(self.image).type):  # such as a path, or a list of images
            features[self.image] = {"_type": "Image"}
        schema = schema.with_metadata({FEATURE_KEY: json.dumps({"info": {"features": features}})})
        failures: list[str] = []
        with pa.ipc.new_file(file, schema) as writer:
            for numbers, ids, files, errors, own in self._copied(part):
                filled = with_bytes(own[self.image], ids, files)
                own = own.set_column(self.own.get_field_index(self.image), self.own.field(self.image), filled)
                writer.write_table(pa.table(own.columns + self.rows.take(numbers).columns, schema=schema))
                failures += errors
        return schema, pa.chunked_array([failures], pa.string())


@dataclass(frozen=True)
class _Files(_Copy):
    """The images go to a folder of their own. The parts hold their rows, so the output is a result too."""

    kind = "selected files"

    names: list[str]

    def write(self, part: Part, file: IO[bytes]) -> tuple[pa.Schema, pa.ChunkedArray]:
        tables, failures = [], list[str]()
        for numbers, _, files, errors, own in self._copied(part):
            pairs = zip(numbers, files, strict=True)
            copies = [None if data is None else _save(data, self.names[k], part.task.path.parent) for k, data in pairs]
            chosen = self.rows.take(numbers)
            rows = _beside(chosen.select([]), chosen, "input_", (_COPY,))  # which renames a column called copy
            tables.append(_beside(rows.append_column(_COPY, pa.array(copies, pa.string())), own, "input_"))
            failures += errors
        table = pa.concat_tables(tables).replace_schema_metadata(self.rows.schema.metadata)
        write_parquet(table, file)
        return table.schema, pa.chunked_array([failures], pa.string())


def _save(content: bytes, name: str, folder: Path) -> str:
    """Returns its path from the folder. A name with no ending gets that of the file's format."""
    if not name.lower().endswith(IMAGE_SUFFIXES):
        try:
            name += f".{str(Image.open(io.BytesIO(content)).format).lower().replace('mpo', 'jpeg')}"
        except (OSError, Image.DecompressionBombError):
            name += ".bin"
    (path := folder / _IMAGES / name).parent.mkdir(parents=True, exist_ok=True)
    with atomically(path) as file:
        file.write(content)
    return f"{_IMAGES}/{name}"
