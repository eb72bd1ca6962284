"""Giving each process its own copy of a `cache(FILE)` that is still to be filled.

tf.data locks such a file until an epoch has ended, so a killed trial would leave the script unable
to run. A finished one would leave a variant's data behind for every later run to read.
"""

from __future__ import annotations

import atexit
import os
import sys

from numabench.worker.diversions.journal import DIVERTED, SCRATCH, Journal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def divert(journal: Journal) -> None:
    """Make `Dataset.cache` fill a private copy. TensorFlow must have been imported."""
    import functools
    import shutil
    import tempfile

    tf = sys.modules["tensorflow"]
    cache = tf.data.Dataset.cache

    @functools.cache
    def own_copy(path: str) -> str:
        # Beside the original, it is read from the same disk.
        home = journal.trial_dir if "://" in path else os.path.dirname(path)
        if not os.access(home, os.W_OK):
            return path  # The script fails as it would by itself.
        folder = tempfile.mkdtemp(prefix=".numabench-", dir=home)
        journal.note(SCRATCH, folder)
        journal.note(DIVERTED, path)
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        return os.path.join(folder, "cache")

    @functools.wraps(cache)
    def cache_apart(dataset: Any, filename: Any = "", name: str | None = None) -> Any:
        known = tf.get_static_value(filename) if tf.is_tensor(filename) else filename
        if known and isinstance(known, (str, bytes, os.PathLike)):
            path = os.fsdecode(known)
            if "://" not in path:
                folder, prefix = os.path.split(path)
                path = os.path.join(os.path.realpath(folder), prefix)
            if not journal.holds(path) and not tf.io.gfile.exists(f"{path}.index"):
                filename = own_copy(path)
        return cache(dataset, filename, name=name)

    tf.data.Dataset.cache = cache_apart
