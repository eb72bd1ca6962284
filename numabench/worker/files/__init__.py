"""The files that a trial uses: which copy of the repository, and which ones it opened."""
