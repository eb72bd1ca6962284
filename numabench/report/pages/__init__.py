"""The HTML pages, and the parts that only they show."""
