"""The contents of `summary.json`, and how they follow from the records."""
