"""Joining several requests into one batch, as a server does."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from numabench.model_server.padding import join_padded
from numabench.workloads.inputs.pool import Batch


def merge_requests(requests: Sequence[Batch], axes: Mapping[str, int | None]) -> Batch:
    """One batch of all their rows. An input that has no batch axis is the first request's."""
    return {
        name: requests[0][name] if axis is None else join_padded([r[name] for r in requests], axis)
        for name, axis in axes.items()
    }
