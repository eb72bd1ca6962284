"""Which version of a user's code and data is measured: git commits, and digests of files."""
