"""One name under several spellings, as comes of typing it many times."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pixmetrics.core.errors import PixmetricsError

_MOST_TYPED = 10_000  # A program made any more names than this, and its ids may well differ in case alone.


def as_seen(name: str) -> str:
    """A name without the differences that nobody can see: the form of its accents, and the kind of its spaces."""
    return " ".join(unicodedata.normalize("NFC", name).split())


def spellings(names: Iterable[str]) -> list[list[str]]:
    """The sets of these distinct names that differ only in case, in the width of their letters, or by a full stop.

    In a name of one or two letters, such as a letter shown or a genotype, the case is taken to be meant.
    """
    sets = defaultdict(list)
    for name in names:
        plain = unicodedata.normalize("NFKC", name).removesuffix(".")
        sets[plain.casefold() if len(plain) > 2 else plain].append(name)
    return [alike for alike in sets.values() if len(alike) > 1]


def as_groups(text: Any, where: str) -> Any:
    """Names that divide rows into groups. Those that look the same are made so, and near misses are refused."""
    if len(pc.unique(text[: 2 * _MOST_TYPED])) > _MOST_TYPED and pc.all(pc.string_is_ascii(text)).as_py():
        return text
    written = pc.unique(text).drop_null().to_pylist()
    seen = list(map(as_seen, written))
    for first, second, *_ in spellings(dict.fromkeys(seen)) if len(seen) <= _MOST_TYPED else ():
        raise PixmetricsError(f"{where} has both {first!r} and {second!r}: spell them alike, or else rename one")
    return text if seen == written else pa.array(seen).take(pc.index_in(text, pa.array(written)))
