"""The way into any interpreter, whether or not numabench is installed there.

Run as a script, this file starts a parent of trials. On a command's PYTHONPATH, Python imports
it at start-up. Either way it adds this one package, and none of the packages installed beside it.
"""

import importlib.machinery
import importlib.util
import os
import sys

# pathlib would add 10 ms to every command that is timed as a whole.
HERE = os.path.dirname(os.path.abspath(__file__))  # noqa: PTH100, PTH120
PACKAGES = os.path.normpath(HERE + "/../../..")


def _load(name: str, path: "list[str]") -> None:
    spec = importlib.machinery.PathFinder.find_spec(name, path)
    if spec and spec.loader:
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])


sys.path[:] = [entry for entry in sys.path if entry not in (HERE, os.path.realpath(HERE))]
if sys.version_info >= (3, 9):  # noqa: UP036
    _load("numabench", [PACKAGES])
    if __name__ == "__main__":
        from numabench.worker.parent import main

        main()
    else:
        from numabench.worker.scripts.hook import install

        install()
elif __name__ == "__main__":
    sys.exit("trials need Python 3.9 or later; correct 'python'")

_load("sitecustomize", sys.path)  # The one that this file hides, if there is one.
