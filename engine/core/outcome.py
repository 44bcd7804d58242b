"""The counts with which a job ends."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Outcome:
    rows: int
    """In the output, failed ones included."""
    failed: int
    written: int
    """Rows that this run added."""
    passed_over: int
    finished: bool = True
    """Whether the whole job is done. One share of it can succeed before then."""
