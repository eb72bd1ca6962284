"""The changes to the records of `records.jsonl` since the first release."""

from typing import Any


def migrated(record: Any) -> Any:
    """A record in today's form, from one that is parsed but not yet validated."""
    if isinstance(record, dict) and record.get("long"):
        return record | {"confirming": True}  # A long trial did what a confirming one does.
    return record
