"""Joining a user's facts to scores as they are made."""

from pathlib import Path

import pyarrow as pa

from pixmetrics.results.facts import Facts
from pixmetrics.results.output import write
from pixmetrics.results.provenance import Provenance
from pixmetrics.results.reading import Result
from pixmetrics.results.tables import JOINED
from pixmetrics.sources.files import Files
from pixmetrics.sources.inputs import Inputs
from pixmetrics.sources.storage import public

_NAME = "the result"


def check_early(facts: Facts, inputs: Inputs) -> None:
    """The names of separate files are known before any work, so a table that does not fit them is refused then."""
    files = [source for source in inputs.sources if isinstance(source, Files)]
    if facts.providers and files and len(files) == len(inputs.sources) and not inputs.is_stream:
        rows = [{"source": source.name, "id": public(name)} for source in files for name in source.names]
        facts.about(pa.Table.from_pylist(rows), _NAME, quietly=True)


def joined(scores: pa.Table, facts: Facts) -> pa.Table:
    if not facts.providers:
        return scores
    result = Result(scores, _NAME, table=facts)
    return result.read(result.schema.names)


def store(folder: Path, facts: Facts) -> None:
    """In a finished result folder, in place of any that were joined before."""
    if facts.providers:
        result = Result(folder)
        own = [name for name in result.schema.names if name not in result.settings.get("joined", [])]
        write(Provenance.new().mark(facts.about(result.read(["source", "id"]), result.name, own)), folder / JOINED)
