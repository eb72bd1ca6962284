"""A trial's processes: their descendants, the pages that they inherit, and their ranks."""
