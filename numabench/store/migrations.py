"""Bringing the records that earlier releases wrote into today's form, as they are read."""

from typing import Any


def migrated(record: Any) -> Any:
    """One line of `records.jsonl`, parsed but not yet validated."""
    if isinstance(record, dict) and record.get("long"):
        return record | {"confirming": True}  # A long trial did what a confirming one does.
    return record
