"""Reaching a script that knows nothing of numabench: its settings follow its TensorFlow import."""

from __future__ import annotations

import atexit
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

from numabench.worker import revision, used_files

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from types import ModuleType

SETUP = "NUMABENCH_SETUP"
EFFECT_FILE = "NUMABENCH_EFFECT_FILE"
RANK = "NUMABENCH_RANK"
"""This variable is set if the process is one rank of a training job."""
_READ_ON_IMPORT = ("TF_ENABLE_ONEDNN", "TF_USE_LEGACY", "KERAS_", "OMP_", "OPENBLAS_", "MKL_")
"""Libraries read these variables once, when they load."""
_variables_at_start: dict[str, str] = {}


def install() -> None:
    if EFFECT_FILE not in os.environ:
        return
    revision.install()
    prepare_script()


def prepare_script() -> None:
    note_import_variables()
    watch_users_code()
    after_tensorflow(_apply_settings)


def note_import_variables() -> None:
    """Call this before any of the user's code runs."""
    _variables_at_start.update(_import_variables())


def is_forkable() -> bool:
    """Whether the user's code would have run alike in a process that had imported TensorFlow."""
    modules = [sys.modules[name] for name in ("tensorflow", "keras") if name in sys.modules]
    are_installed = all("-packages/" in (module.__file__ or "") for module in modules)
    return (
        "tensorflow" in sys.modules and are_installed and _variables_at_start == _import_variables()
    )


def _import_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.startswith(_READ_ON_IMPORT)}


def watch_users_code() -> None:
    """Prepare to list the files that it opens, and to time its input pipelines."""
    used_files.watch()
    after_tensorflow(_watch_pipelines)
    watch_trial()


def watch_trial() -> None:
    """Prepare to clear what TensorFlow leaves behind, and to find out where a rank hangs."""
    after_tensorflow(_generate_code_in_scratch)
    if RANK in os.environ:
        from numabench.worker import rank
        from numabench.workloads.tensorflow import internals

        rank.log_stack_on_request()
        # Ranks are stopped while other trials run, which TensorFlow would take for their death.
        after_tensorflow(internals.lengthen_heartbeat_timeout)
        after_tensorflow(internals.keep_to_one_strategy)


def after_tensorflow(action: Callable[[], None]) -> None:
    """Do something as soon as TensorFlow has been imported, if it ever is."""
    if "tensorflow" in sys.modules:
        action()
        return
    if not _AFTER_IMPORT.actions:
        sys.meta_path.insert(0, _AFTER_IMPORT)
    _AFTER_IMPORT.actions.append(action)


class _AfterImport:
    def __init__(self) -> None:
        self.actions: list[Callable[[], None]] = []

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == "tensorflow" else None
        if spec and spec.loader:
            load = spec.loader.exec_module

            def load_and_act(module: ModuleType) -> None:
                load(module)
                for action in self.actions:
                    action()

            spec.loader.exec_module = load_and_act  # type: ignore[method-assign]
        return spec


_AFTER_IMPORT = _AfterImport()


def _generate_code_in_scratch() -> None:
    from numabench.workloads.tensorflow import internals

    internals.generate_code_in_scratch()


def _watch_pipelines() -> None:
    from numabench.workloads.tensorflow.pipelines import read_back, waiting

    read_back.watch()
    waiting.watch()


def _apply_settings() -> None:
    exec(os.environ.get(SETUP, ""), {})
    atexit.register(_save_effect, os.environ[EFFECT_FILE])


def _save_effect(path: str) -> None:
    import json
    from pathlib import Path

    from numabench.worker import readback

    own = Path(f"{path}.{os.getpid()}")
    own.write_text(json.dumps(readback.effect()))
    own.replace(path)
