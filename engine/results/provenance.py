"""How a result was made."""

import json
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from pixmetrics import __version__
from pixmetrics.metrics.builtin import KNOWN
from pixmetrics.results.tables import METADATA_KEY


class Provenance(dict[str, Any]):
    """The settings, the version and the device, as plain data. A table holds them as JSON in its metadata."""

    @classmethod
    def new(cls, **facts: Any) -> "Provenance":
        return cls(version=__version__, **facts)

    @classmethod
    def of(cls, schema: pa.Schema) -> "Provenance":
        """Empty if the table does not say."""
        return cls(completed(json.loads((schema.metadata or {}).get(METADATA_KEY, "{}"))))

    def metadata(self, **additions: Any) -> dict[bytes, str]:
        """For a schema."""
        return {METADATA_KEY: json.dumps({**self, **additions}, default=str)}

    def mark(self, table: pa.Table, **additions: Any) -> pa.Table:
        return table.replace_schema_metadata(self.metadata(**additions))


def completed(record: dict[str, Any]) -> dict[str, Any]:
    """Settings that 0.2.0 recorded, with what it took for granted. Its users' metrics have no known version."""
    if "versions" in record or not isinstance(record.get("options"), dict):
        return record
    options = dict(record["options"])
    for group, assumed in ("image", {"jpeg": "cpu"}), ("tamura", {"border": "black"}), ("fc6", {"position": "mean"}):
        if group in options:
            options[group] = assumed | options[group]
    record = record | {"options": options}
    if "metrics" in record:
        record["versions"] = {name: "1" for name in record["metrics"] if name in KNOWN}
    if "null" in record:
        record["null"] = {"method": 1} | record["null"]
    return {"method": 1} | record if "kind" in record else record


def differences(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> str:
    """How two records of settings differ, in words; empty if they agree in all that both say."""

    def flat(record: Mapping[str, Any]) -> dict[str, str]:
        groups = record.get("options", {})
        values = {f"{group}.{name}": value for group, values in groups.items() for name, value in values.items()}
        values |= {f"{name} at version": version for name, version in record.get("versions", {}).items()}
        values |= dict.fromkeys(["mask", "tiles"])  # which are recorded only where they are used
        values |= {key: value for key, value in record.items() if key not in ("options", "versions")}
        return {key: json.dumps(value, default=str) for key, value in values.items()}

    old, new = flat(stored), flat(wanted)
    return ", ".join(f"{key} {old[key]} (not {new[key]})" for key in old if key in new and old[key] != new[key])
