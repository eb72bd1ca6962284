"""What the servers of `shortcuts` import before they fork."""

import contextlib
import os
import sys
from importlib import import_module

from numabench.worker import parent
from numabench.worker.processes import library_pages

_library_ranges = []


def import_for_command():
    """Import all but the command line, which reads the clock and the terminal on import."""
    for name in ("typer", "rich.console", "rich.table", "tests.support.shortcuts"):
        import_module(name)
    for name in ("api", "report.folder", "experiment.check", "experiment.search.tune"):
        import_module(f"numabench.{name}")
    with contextlib.suppress(ImportError):
        import_module("optuna")

    from numabench.machine.discovery.sysfs import read_topology
    from numabench.machine.identity.host import describe_host

    describe_host(read_topology())  # This caches the description of the CPU, which is slow.


def import_for_plain_parent():
    """This module's own imports are all that such a parent needs."""


def import_for_tensorflow_parent():
    import_module("numabench.workloads.tensorflow.backend")
    _library_ranges.extend(library_pages.resident_library_ranges())


def become_parent():
    """Become a parent of trials, with the memory of one that has made its imports itself."""
    library_pages.touch(_library_ranges)
    del sys.path[0]  # A trial does not find the tests' modules.
    sys.argv[2] = str(os.getppid())  # It checks that the process that forked it still lives.
    parent.main()
