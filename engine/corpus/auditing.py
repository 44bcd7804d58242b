"""Comparing a folder's parts with its plan, and their rows with the images as they are now."""

from collections.abc import Iterable
from typing import NamedTuple

from pixmetrics.core.errors import UnreadableError
from pixmetrics.core.threads import in_order
from pixmetrics.corpus import contents
from pixmetrics.corpus.part import ROWS
from pixmetrics.corpus.planning import Planner
from pixmetrics.results.parts import RECEIPTS, Receipt, Stock
from pixmetrics.sources.storage import stamp


class State(NamedTuple):
    """Of a part that is whole."""

    receipt: str
    is_current: bool
    """Whether it is all that the plan calls for, of the images as they are."""
    types: str
    failed: int
    passing: int
    crashed: int

    @classmethod
    def of(cls, name: str, receipt: Receipt, seal: str) -> "State":
        is_current = name.endswith(f".{seal}") and all(receipt.stamps)
        return cls(name, is_current, receipt.types, receipt.failed, receipt.passing, receipt.crashed)


def states_of(stock: Stock, parts: Iterable[str]) -> dict[str, State]:
    """Going by their receipts alone."""
    found = ((part, *_receipt(stock, part, {})) for part in stock.present.intersection(parts))
    return {part: State.of(name, receipt, stock.seals[part]) for part, name, receipt in found if receipt}


def _receipt(stock: Stock, part: str, unwritten: dict[str, Receipt]) -> tuple[str, Receipt | None]:
    name = stock.receipt(part) or ""
    return name, (name and (unwritten.get(name) or Receipt.read(f"{stock.manifest.folder}/{RECEIPTS}/{name}"))) or None


class Audit:
    """Only an item whose stamp differs is read. Its receipt is then revised, in ``unwritten``."""

    def __init__(self, planner: Planner, stock: Stock, unwritten: dict[str, Receipt], workers: int) -> None:
        self.planner, self.unwritten = planner, unwritten
        self.states: dict[str, State] = {}
        self.changed: list[str] = []
        for name in unwritten:
            version, _, seal = name.rpartition(".")
            stock.receipts[version].add(seal)
        doubts = []
        for part in sorted(stock.present):
            name, receipt = _receipt(stock, part, unwritten)
            if receipt and not any(s.source in planner.unreadable for s in stock.manifest.parts[part]):
                is_reusable = receipt.recipes.get(ROWS) == stock.manifest.recipes[ROWS]
                found, missing = self._doubts(part, receipt) if is_reusable else ([], 0)
                doubts += [(part, name, receipt, found)] if found or self._has_new_links(receipt) else []
                state = State.of(name, receipt, stock.seals[part])
                self.states[part] = state._replace(passing=state.passing - missing * planner.product.multiple)
        for (part, name, receipt, _), changed in zip(doubts, in_order(self._settle, doubts, workers), strict=True):
            self.changed += changed
            self.unwritten[name] = receipt
            self.states[part] = self.states[part]._replace(
                is_current=State.of(name, receipt, stock.seals[part]).is_current
            )

    def _doubts(self, part: str, receipt: Receipt) -> tuple[list[tuple[int, int, int, str]], int]:
        """Each item that its stamp does not vouch for, as its place in the receipt and in the plan and its new stamp.

        Also how many files are still missing, which there is no use in trying again.
        """
        places, doubts, missing = {key: place for place, key in enumerate(receipt.keys)}, [], 0
        for number, segment in enumerate(self.planner.manifest.parts[part]):
            stamps = contents.stamps_of(self.planner.sources[segment.source], segment)
            for item, (key, now) in enumerate(zip(segment.keys(), stamps, strict=True)):
                if (place := places.get(key)) is not None and (stored := receipt.stamps[place]):
                    missing += stored == now == contents.MISSING
                    if not contents.vouches(stored, now):
                        doubts.append((place, number, item, now))
        return doubts, missing

    def _has_new_links(self, receipt: Receipt) -> bool:
        return any(state != contents.as_text(stamp(location)) for location, (state, _) in receipt.linked.items())

    def _settle(self, doubt: tuple[str, str, Receipt, list[tuple[int, int, int, str]]]) -> list[str]:
        """Give the items that are the same their new stamps, and mark the others. Returns the names of those."""
        part, _, receipt, items = doubt
        changed, planner = [], self.planner
        for place, number, item, now in items:
            segment = planner.manifest.parts[part][number]
            source, stored = planner.sources[segment.source], receipt.digests[place]
            try:
                is_same = stored and stored == contents.item_digest(source, segment, item, planner.product.settings)
            except UnreadableError:  # doing the part will say so
                is_same = False
            receipt.stamps[place] = now if is_same else None
            if stored and not is_same:  # what was never read is no loss
                changed.append(f"{source.name.rstrip('/')}/{segment.names[item]}" if segment.names else source.name)
        for location, (state, stored) in receipt.linked.items():
            if state != (now := contents.as_text(stamp(location))):
                receipt.linked[location] = now, stored
                if stored and stored != contents.file_digest(location):
                    changed.append(location)
                    receipt.stamps = [None] * len(receipt.stamps)
        return changed
