"""The limit on open files, which the runner raises for itself. Trials keep the user's own."""

import resource
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

_MOST_WANTED = 2**20
_limits_before: list[int] = []


@contextmanager
def raised_file_limit() -> Iterator[int]:
    """Raise the limit for the block, and yield the user's own soft limit, even when nested."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _MOST_WANTED)), hard))
    _limits_before.append(soft)
    try:
        yield _limits_before[0]
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (_limits_before.pop(), hard))


def files_left() -> int:
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0] - psutil.Process().num_fds()
