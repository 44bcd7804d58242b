"""Comparing a folder's parts with its plan, and their rows with the images as they are now."""

from collections.abc import Iterable
from typing import NamedTuple

from pixmetrics.core.errors import UnreadableError
from pixmetrics.core.threads import in_order
from pixmetrics.corpus import contents
from pixmetrics.corpus.part import ROWS
from pixmetrics.corpus.planning import Planner
from pixmetrics.results.manifest import Segment
from pixmetrics.results.parts import RECEIPTS, Inventory, Receipt
from pixmetrics.sources.masks import Folder, ImageName
from pixmetrics.sources.storage import stamp


class State(NamedTuple):
    """Of a part that is whole."""

    receipt: str
    is_current: bool
    """Whether it is all that the plan calls for, of the images as they are."""
    types: str
    failed: int
    retryable: int
    crashed: int

    @classmethod
    def of(cls, name: str, receipt: Receipt, plan_hash: str) -> "State":
        is_current = name.endswith(f".{plan_hash}") and all(receipt.stamps)
        return cls(name, is_current, receipt.types, receipt.failed, receipt.retryable, receipt.crashed)


def states_of(inventory: Inventory, parts: Iterable[str]) -> dict[str, State]:
    """Going by their receipts alone."""
    found = ((part, *_receipt(inventory, part, {})) for part in inventory.present.intersection(parts))
    return {part: State.of(name, receipt, inventory.plan_hashes[part]) for part, name, receipt in found if receipt}


def _receipt(inventory: Inventory, part: str, unwritten: dict[str, Receipt]) -> tuple[str, Receipt | None]:
    if not (name := inventory.receipt(part)):
        return "", None
    return name, unwritten.get(name) or Receipt.read(f"{inventory.manifest.folder}/{RECEIPTS}/{name}")


class _Unverified(NamedTuple):
    """An item that its stamp does not vouch for."""

    segment: Segment
    item: int
    place: int  # in the receipt
    stamp: str  # as it is now


class Audit:
    """Only an item whose stamp differs is read. Its receipt is then revised, in ``unwritten``."""

    def __init__(self, planner: Planner, inventory: Inventory, unwritten: dict[str, Receipt], workers: int) -> None:
        self.planner, self.inventory, self.unwritten = planner, inventory, unwritten
        self.states: dict[str, State] = {}
        self.changed: list[str] = []
        for name in unwritten:
            version, _, plan_hash = name.rpartition(".")
            inventory.receipts[version].add(plan_hash)
        doubtful = filter(None, map(self._look, sorted(inventory.present)))
        for changed in in_order(lambda found: self._settle(*found), doubtful, workers):
            self.changed += changed

    def _look(self, part: str) -> tuple[str, Receipt, list[_Unverified]] | None:
        """Note a part's state, and return it if its images must be read."""
        manifest, (name, receipt) = self.inventory.manifest, _receipt(self.inventory, part, self.unwritten)
        if not receipt or any(segment.source in self.planner.unreadable for segment in manifest.parts[part]):
            return None
        state = self.states[part] = State.of(name, receipt, self.inventory.plan_hashes[part])
        if receipt.recipes.get(ROWS) != manifest.recipes[ROWS]:  # nothing of it will be kept
            return None
        places, unverified, missing = {key: place for place, key in enumerate(receipt.keys)}, [], 0
        for segment in manifest.parts[part]:
            stamps = contents.stamps_of(self.planner.sources[segment.source], segment)
            for item, (key, now) in enumerate(zip(segment.keys(), stamps, strict=True)):
                if (place := places.get(key)) is not None and (stored := receipt.stamps[place]):
                    missing += stored == now == contents.MISSING
                    if not contents.is_unchanged(stored, now):
                        unverified.append(_Unverified(segment, item, place, now))
        if missing:  # there is no use in trying again a file that is still not there
            self.states[part] = state._replace(retryable=state.retryable - missing * self.planner.writer.multiple)
        has_new_links = any(old != contents.as_text(stamp(file)) for file, (old, _) in receipt.linked.items())
        return (part, receipt, unverified) if unverified or has_new_links or self._displaced(receipt) else None

    def _displaced(self, receipt: Receipt) -> list[str]:
        """The mask files that would no longer be chosen, as when another has appeared that fits the name better."""
        if not isinstance(folder := self.planner.writer.settings.mask, Folder):
            return []
        return [file for file, image in receipt.masks.items() if folder.candidates(ImageName(*image)) != [file]]

    def _settle(self, part: str, receipt: Receipt, unverified: list[_Unverified]) -> list[str]:
        """Give the items that are the same their new stamps, and mark the others. Returns the names of those."""
        changed, settings = [], self.planner.writer.settings
        for segment, item, place, now in unverified:
            source, stored = self.planner.sources[segment.source], receipt.digests[place]
            try:
                is_same = stored and stored == contents.item_digest(source, segment, item, settings)
            except UnreadableError:  # doing the part will say so
                is_same = False
            receipt.stamps[place] = now if is_same else None
            if stored and not is_same:  # what was never read is no loss
                changed.append(f"{source.name.rstrip('/')}/{segment.names[item]}" if segment.names else source.name)
        for file, (old, stored) in receipt.linked.items():
            if old != (now := contents.as_text(stamp(file))):
                receipt.linked[file] = now, stored
                if stored and stored != contents.file_digest(file):
                    changed.append(file)
                    receipt.stamps = [None] * len(receipt.stamps)
        if displaced := [file for file in self._displaced(receipt) if file not in changed]:
            changed += [f"the mask of {ImageName(*receipt.masks[file])}" for file in displaced]
            receipt.stamps = [None] * len(receipt.stamps)
        state = self.states[part]
        self.states[part] = state._replace(is_current=state.is_current and all(receipt.stamps))
        self.unwritten[state.receipt] = receipt
        return changed
