"""Importing a user's file, and seeding the libraries that it uses."""

from __future__ import annotations

import importlib.util
import random
import sys
from pathlib import Path
from types import ModuleType

from numabench.workloads.spec import SEED


def import_file(path: str) -> ModuleType:
    """Import a user's file, which can then import its neighbours as under `python file.py`."""
    file = Path(path).expanduser().resolve()
    sys.path.insert(0, str(file.parent))
    sys.argv = [str(file)]
    name = f"{file.stem}_workload" if file.stem in sys.modules else file.stem
    module_spec = importlib.util.spec_from_file_location(name, file)
    assert module_spec is not None and module_spec.loader is not None  # noqa: PT018
    module = sys.modules[name] = importlib.util.module_from_spec(module_spec)
    module_spec.loader.exec_module(module)
    return module


def seed() -> None:
    """Seed the libraries that are loaded, without loading any."""
    random.seed(SEED)
    if "torch" in sys.modules:
        seed_pytorch()
    if "keras" in sys.modules:
        sys.modules["keras"].utils.set_random_seed(SEED)
    elif "numpy" in sys.modules:
        sys.modules["numpy"].random.seed(SEED)


def seed_pytorch() -> None:
    sys.modules["torch"].manual_seed(SEED)
