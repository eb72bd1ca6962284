"""The description of a host that a run stores, and whether two hosts are alike."""
