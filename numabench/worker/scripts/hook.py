"""The start-up hook in a user's script, which applies settings once a framework is imported."""

from __future__ import annotations

import atexit
import os
import sys

from numabench.worker.diversions import checkpoints, file_caches
from numabench.worker.diversions.journal import Journal
from numabench.worker.files import revision, used_files
from numabench.worker.imports import after_import

SETUP = "NUMABENCH_SETUP_"
"""The prefix of the variables that hold a framework's settings. Its module's name follows."""
EFFECT_FILE = "NUMABENCH_EFFECT_FILE"
RANK = "NUMABENCH_RANK"
"""The variable that is set if the process is one rank of a training job."""
REPORTS_ON_SIGNAL = "NUMABENCH_REPORTS_ON_SIGNAL"
"""The variable that is set for a server, which never ends, and so is asked for its read-back."""
REPORT_SIGNAL = 23
"""SIGURG, which a process without a handler ignores. Importing `signal` would slow every start."""
_READ_ON_IMPORT = ("TF_ENABLE_ONEDNN", "TF_USE_LEGACY", "KERAS_", "OMP_", "OPENBLAS_", "MKL_")
"""The prefixes of the variables that libraries read only once, when they load."""
_READ_BACK = ("tensorflow", "torch")
_variables_at_start: dict[str, str] = {}


def install() -> None:
    revision.install()
    if EFFECT_FILE not in os.environ:
        if used_files.LOG in os.environ:  # This is the build of one side of a gate.
            used_files.watch()
        return
    prepare_script()
    if REPORTS_ON_SIGNAL in os.environ:
        import signal

        path = os.environ[EFFECT_FILE]
        signal.signal(REPORT_SIGNAL, lambda *_: _save_effect(f"{path}-{os.getpid()}"))


def prepare_script() -> None:
    note_import_variables()
    trial_dir = os.environ[EFFECT_FILE].rpartition("/")[0]
    watch_users_code(trial_dir)
    checkpoints.divert(Journal(trial_dir))
    for module in _READ_BACK:
        _apply_settings_after(module)


def note_import_variables() -> None:
    """Remember the variables that libraries read on import, before any user's code runs."""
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


def watch_users_code(trial_dir: str) -> None:
    """Prepare to list the files that it opens, to time its pipelines and to spare their caches."""
    used_files.watch()
    after_import("tensorflow", lambda: file_caches.divert(Journal(trial_dir)))
    after_import("tensorflow", _watch_pipelines)
    watch_trial()


def watch_trial() -> None:
    """Prepare to clear what TensorFlow leaves behind, and to find out where a rank hangs."""
    after_import("tensorflow", _generate_code_in_scratch)
    if RANK in os.environ:
        from numabench.worker.processes import rank
        from numabench.workloads.tensorflow import internals

        rank.log_stack_on_request()
        # Ranks are stopped while other trials run, which TensorFlow would take for their death.
        after_import("tensorflow", internals.lengthen_heartbeat_timeout)
        after_import("tensorflow", internals.keep_to_one_strategy)


def _generate_code_in_scratch() -> None:
    from numabench.workloads.tensorflow import internals

    internals.generate_code_in_scratch()


def _watch_pipelines() -> None:
    from numabench.workloads.tensorflow.pipelines import read_back, replay, waiting

    read_back.watch()
    replay.watch()
    waiting.watch()


def _apply_settings_after(module: str) -> None:
    def apply() -> None:
        exec(os.environ.get(SETUP + module, ""), {})
        atexit.unregister(_save_effect)
        atexit.register(_save_effect, os.environ[EFFECT_FILE])

    after_import(module, apply)


def _save_effect(path: str) -> None:
    import json
    from pathlib import Path

    from numabench.worker import readback

    own = Path(f"{path}.{os.getpid()}")
    own.write_text(json.dumps(readback.effect()))
    own.replace(path)
