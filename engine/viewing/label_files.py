"""Reading labels, and hierarchies of them."""

import ast
import functools
import json
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import yaml

from pixmetrics.core.errors import PixmetricsError, one_line, require
from pixmetrics.core.text import warn
from pixmetrics.tables.cells import as_text
from pixmetrics.tables.names import as_seen, spellings
from pixmetrics.tables.sheets import read_text
from pixmetrics.viewing.roles import Names, Roles, is_list

_SHAPE = 'an object from each image to its labels, such as {"a.jpg": ["cat", ["grass", 0.9]]}'


def read_labels(labels: Any, columns: Names, least_score: float | None) -> dict[str, set[str]]:
    """Each image's labels. An image may have none."""
    is_json = suffix_of(labels) == ".json" or isinstance(labels, Mapping)
    found: dict[str, set[str]] = defaultdict(set)
    seen = functools.cache(as_seen)
    for image, label, score in _json_rows(labels) if is_json else _table_rows(labels, columns, least_score):
        held = found[plain_name(image)]
        if label and least_score is not None:
            has_score = isinstance(score, int | float) and score == score
            require(has_score, f"the label {label!r} of {image} has no score, so --least-score cannot be used")
        if label and (least_score is None or score >= least_score):
            held.add(seen(label))
    require(found, "the labels name no image")
    return _spelled_alike(found)


def _spelled_alike(found: dict[str, set[str]]) -> dict[str, set[str]]:
    """Each name in these sets under its commonest spelling."""
    uses = Counter(label for labels in found.values() for label in labels)
    sets = spellings(label for label, _ in uses.most_common())
    if not sets:
        return dict(found)
    examples = "; ".join(" and ".join(alike) for alike in sets[:5])
    warn(f"Spellings taken as one: {examples}{'; …' if len(sets) > 5 else ''}.")
    usual = {label: alike[0] for alike in sets for label in alike}
    return {image: {usual.get(label, label) for label in labels} for image, labels in found.items()}


def _json_rows(labels: Any) -> Iterator[tuple[str, str | None, Any]]:
    content = labels if isinstance(labels, Mapping) else parsed(labels, json.loads)
    require(isinstance(content, Mapping), f"the labels must be {_SHAPE}")
    for image, entries in content.items():
        yield str(image), None, None
        if isinstance(entries, Mapping):
            entries = list(entries.items())
        elif not isinstance(entries, list | tuple | set):
            entries = [] if entries is None else [entries]
        for entry in entries:
            match entry:
                case (str() | int()) as label:
                    yield str(image), str(label).strip(), None
                case [str() as label, score] | {"description": str() as label, "score": score}:
                    yield str(image), label.strip(), score
                case _:
                    raise PixmetricsError(f"{image} has the label {str(entry)[:60]}: the labels must be {_SHAPE}")


def _table_rows(labels: Any, columns: Names, least_score: float | None) -> Iterator[tuple[str, str | None, Any]]:
    table = Roles(labels, "the table of labels", ("image", "label", "score"), columns, "--columns")
    if "image" not in table and table.find("id"):
        table.names["image"] = "id"
    if "label" not in table.given and table.find("model_labels"):  # a kept column may be named label too
        yield from _model_rows(table, least_score)
        return
    if "label" not in table and table.find("labels"):
        table.names["label"] = "labels"
    images, cells = table.text("image").to_pylist(), table["label"]
    lists = _lists(cells, table.name)
    scores, faults = table.numbers("score") if least_score is not None else ([None] * len(images), {})
    require(not faults, f"in {table.name}, {next(iter(faults.values()), '')}")
    for row, (image, names, score) in enumerate(zip(images, lists.to_pylist(), scores, strict=True), 1):
        require(image or not names, f"row {row} of {table.name} has a label but no image")
        yield from ((image, name and name.strip(), score) for name in names or [None] if image)


def _model_rows(table: Roles, least_score: float | None) -> Iterator[tuple[str, str | None, Any]]:
    """Of a result of the metric ``labels``. An image that failed is not one without labels, and is left out."""
    stored = table.result.settings.get("options", {}).get("labels", {}).get("least_score", 0)
    cure = "score again with a lower labels.least_score"
    require(least_score is None or least_score >= stored, f"{table.name} has labels only from {stored:g}: {cure}")
    images = table.text("image").to_pylist()
    sources = table.text("source").to_pylist() if table.find("source") else [""] * len(images)
    if len({*images}) < len({*zip(sources, images, strict=True)}):  # several sources use one name
        images = [f"{source.rstrip('/')}/{image}" for source, image in zip(sources, images, strict=True)]
    models = table.text("labelled_by").drop_null().unique().to_pylist() if table.find("labelled_by") else []
    require(len(models) < 2, f"{table.name} mixes the labels of {' and '.join(models[:2])}: use one model throughout")
    warn(f"The images are model-labelled, by {''.join(models) or 'a model that is not named'}.")
    names = _lists(table["model_labels"], table.name).to_pylist()
    has_scores = table.find("model_label_scores")
    scores = _lists(table["model_label_scores"], table.name).to_pylist() if has_scores else [None] * len(names)
    for image, own, values, has_failed in zip(images, names, scores, table.result.failed(), strict=True):
        if not has_failed:
            yield image, None, None
            numbers = (None if value is None else float(value) for value in values or [None] * len(own or ()))
            yield from ((image, name, number) for name, number in zip(own or (), numbers, strict=False))


def _lists(cells: Any, name: str) -> Any:
    return cells.cast(pa.list_(pa.string())) if is_list(cells) else _split(as_text(cells), name)


def _split(cells: Any, name: str) -> Any:
    """Cells of text as lists of labels. pandas writes a list as ['a', 'b']."""
    if pc.all(pc.match_substring_regex(cells, r"^\[.*\]$")).as_py():
        try:
            return pa.array([cell and list(map(str, ast.literal_eval(cell))) for cell in cells.to_pylist()])
        except (ValueError, SyntaxError):
            raise PixmetricsError(f"{name} has lists of labels that are not quoted, as in ['a', 'b']") from None
    # One label can hold a comma, as ImageNet's do, but then it is the label of many images.
    lists = pc.split_pattern_regex(cells, "[;|]")
    labels = lists.flatten()
    with_commas = len(pc.unique(labels.filter(pc.match_substring(labels, ","))))
    require(with_commas <= 0.75 * len(labels) or len(labels) < 2, f"put ; between the labels in {name}, not commas")
    return lists


def read_hierarchy(hierarchy: Any) -> dict[str, set[str]]:
    """Each category's labels. In a tree, the categories are the nodes just above the labels."""
    if isinstance(hierarchy, Mapping):
        pairs = _leaves(hierarchy)
    elif suffix_of(hierarchy) == ".json":
        pairs = _leaves(parsed(hierarchy, json.loads))
    elif suffix_of(hierarchy) in (".yaml", ".yml"):  # this loader makes only text, so a label can be "no"
        pairs = _leaves(parsed(hierarchy, lambda data: yaml.load(data, yaml.BaseLoader)))
    else:
        table = Roles(hierarchy, "the hierarchy", ("category", "label"), None, "")
        require("category" in table and "label" in table, f"{table.name} needs the columns category and label")
        pairs = zip(table.text("category").to_pylist(), table.text("label").to_pylist(), strict=True)
    parents: dict[str, set[str]] = defaultdict(set)
    for category, label in pairs:
        if category and label:
            parents[as_seen(label)].add(as_seen(category))
    require(parents, "the hierarchy has no categories: give each category the list of its labels")
    categories = defaultdict(set)
    for label, names in _spelled_alike(parents).items():
        for name in names:
            categories[name].add(label)
    return dict(categories)


def _leaves(node: Any, parent: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(node, Mapping):
        for name, child in node.items():
            yield from _leaves(child, str(name).strip())
    elif isinstance(node, list | tuple | set):
        for child in node:
            yield from _leaves(child, parent)
    elif node is not None:
        yield parent, str(node).strip()


def plain_name(name: str) -> str:
    """An image's name, the same whether Windows, macOS or Linux spelled it."""
    return as_seen(name.strip().replace("\\", "/"))


def suffix_of(source: Any) -> str:
    return Path(source).suffix.lower() if isinstance(source, str | os.PathLike) else ""


def parsed(path: Any, parse: Callable[[str], Any]) -> Any:
    require(Path(path).is_file(), f"no such file: {str(path)!r}")
    text = read_text(Path(path))
    try:
        return parse(text)
    except (ValueError, yaml.YAMLError) as error:
        raise PixmetricsError(f"{path} cannot be read: {one_line(error)}") from error
