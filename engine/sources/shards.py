"""What tables and archives share: ids that differ from each other, and batches of a bounded size."""

import functools
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pixmetrics.sources.base import Bookmark, Reading, Shard
from pixmetrics.sources.rows import Rows
from pixmetrics.sources.storage import cache_key

READ_BYTES = 16 << 20  # of encoded images in a batch, unless one alone is larger


def has_repeats(names: Sequence[str]) -> bool:
    return len(set(names)) < len(names)


def distinct(names: Sequence[str]) -> list[str]:
    """A name that repeats gets its row's number, as in ``1.png#7``."""
    while has_repeats(names):
        counts = Counter(names)
        names = [f"{name}#{row}" if counts[name] > 1 else name for row, name in enumerate(names)]
    return list(names)


class NamedShard(Shard):
    """Each row has a name of its own. Where those will not do as ids, the count's marks say so."""

    @abstractmethod
    def named_rows(self, start: int, stop: int, mark: Bookmark, reading: Reading) -> Iterator[Rows]:
        """As ``read``, but under the rows' own names."""

    @abstractmethod
    def all_ids(self, reading: Reading) -> list[str]:
        """The ids that all the names together decide. This takes a pass over the shard."""

    def read(self, start: int, stop: int, mark: Bookmark, reading: Reading) -> Iterator[Rows]:
        ids = _remembered_ids(self, reading.column, cache_key(self.location)) if mark.has_repeats else []
        if mark.has_repeats and not ids:
            ids[:] = self.all_ids(reading)
        for rows in self.named_rows(start, stop, mark, reading):
            yield replace(rows, ids=ids[start : start + len(rows)]) if ids else rows
            start += len(rows)


@functools.lru_cache(2)
def _remembered_ids(shard: NamedShard, column: str | None, key: object) -> list[str]:
    """Empty until the first part of that shard that this process reads has filled it."""
    return []
