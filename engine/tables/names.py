"""One name under several spellings, as comes of typing it many times."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pixmetrics.core.errors import PixmetricsError

_UNSEEN = r"\pM|[\x{1100}-\x{11FF}]|[^\PZ ]"  # a separate accent, the parts of a Korean syllable, or an odd space
_MOST_TYPED = 10_000  # A program made any more names than this, and its ids may well differ in case alone.


def as_seen(name: str) -> str:
    """A name without the differences that nobody can see: the form of its accents, and the kind of its spaces."""
    return re.sub(r"[^\S\0-\x7f]", " ", unicodedata.normalize("NFC", name))


def spellings(names: Iterable[str]) -> list[list[str]]:
    """The sets of these distinct names that differ only in case, in the width of their letters, or by a full stop.

    In a name of one or two letters, such as a letter shown or a genotype, the case is taken to be meant.
    """
    sets = defaultdict(list)
    for name in names:
        plain = unicodedata.normalize("NFKC", name).removesuffix(".")
        sets[plain.casefold() if len(plain) > 2 else plain].append(name)
    return [alike for alike in sets.values() if len(alike) > 1]


def as_groups(text: Any, where: str, *, are_ids: bool = False) -> Any:
    """Names by which rows are grouped or matched. Those that look the same are made so, and near misses are refused."""
    if not pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        odd = pc.unique(text.filter(pc.match_substring_regex(text, _UNSEEN)))
        seen = pa.array(map(as_seen, odd.to_pylist()), pa.string())
        text = pc.coalesce(seen.take(pc.index_in(text, odd)), text)
    if not are_ids and all(len(names := pc.unique(part)) <= _MOST_TYPED for part in (text[: 2 * _MOST_TYPED], text)):
        for first, second, *_ in spellings(names.drop_null().to_pylist()):
            raise PixmetricsError(f"{where} has both {first!r} and {second!r}: spell them alike, or else rename one")
    return text
