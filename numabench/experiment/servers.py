"""Making the folder from which numabench's own server runs a variant's model."""

import os
import shutil
import tempfile
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any

from numabench import model_server
from numabench.errors import NumabenchError
from numabench.machine.topology import Topology
from numabench.model_server.config import CONFIG_FILE, EXAMPLE_FILE, LOADER_FILE, Config, Input
from numabench.plan.records import Planned
from numabench.plan.server_recipe import PACKAGE, loader_code
from numabench.runner.inspection import ask_alone
from numabench.runner.processes.failures import TrialError
from numabench.runner.server_setup import requests_file
from numabench.scenario.settings import Scope, Settings
from numabench.scratch import scratch_folder
from numabench.store.folder import server_folder
from numabench.store.run import Run
from numabench.worker.messages import Export
from numabench.workloads.cache import filling
from numabench.workloads.exporting import MODEL_FOLDER, REQUESTS_FILE
from numabench.workloads.runtimes.registry import RUNTIMES

REQUIREMENTS_FILE = "requirements.txt"
_HTTP_PACKAGES = ("httptools", "starlette", "uvicorn", "uvloop")
_OF_THE_MODEL = Scope.MODEL | Scope.LOADING | Scope.PROCESS | Scope.STEP | Scope.GRAPH


class UnservableError(NumabenchError):
    """numabench's server cannot run a variant's model. The message says why."""


class ServerFolders:
    """Makes each variant's server folder inside the run's, so an export is what was measured."""

    def __init__(self, run: Run, directory: Path, topology: Topology) -> None:
        self._run, self._directory, self._topology = run, directory, topology
        self._exports: dict[str, tuple[Path, dict[str, Any]]] = {}
        self._kept_models: dict[Path, Path] = {}

    def make(self, variant: Planned) -> Path:
        folder = server_folder(self._run.folder.resolve(), variant.name)
        exported, facts = self._exported(variant)
        requests_file(folder).unlink(missing_ok=True)
        requests_file(folder).symlink_to(exported / REQUESTS_FILE)
        if not folder.exists():
            with filling(folder) as ready:
                kept = self._kept_models.get(exported)  # Variants share the files of one model.
                model, copy = (kept, os.link) if kept else (exported / MODEL_FOLDER, shutil.copy)
                shutil.copytree(model, ready / MODEL_FOLDER, copy_function=copy)
                shutil.copy(exported / EXAMPLE_FILE, ready)
                self._write_code(variant, facts, ready)
            self._kept_models[exported] = folder / MODEL_FOLDER
        return folder

    def _exported(self, variant: Planned) -> tuple[Path, dict[str, Any]]:
        """A folder with the model and its requests, and what a trial has said about them."""
        merges = variant.settings.merging.size > 1
        settings = variant.settings.reset("server", "rate", "batching", "allocator")
        if merges and settings.in_tensorflow:
            settings = settings.model_copy(update={"shapes": "dynamic"})
        of_model = settings.model_dump_json(include=set(Settings.names_in(_OF_THE_MODEL)))
        if (key := f"{of_model} {variant.compiled} {merges}") not in self._exports:
            folder = Path(tempfile.mkdtemp(dir=scratch_folder()))
            builder, order = replace(variant, settings=settings), Export(str(folder), merges)
            try:
                facts = ask_alone(builder, order, self._directory, self._topology)
            except TrialError as error:
                raise UnservableError(str(error)) from None
            self._exports[key] = folder, facts
        return self._exports[key]

    def _write_code(self, variant: Planned, facts: dict[str, Any], folder: Path) -> None:
        settings, runtime = variant.settings, RUNTIMES.get(variant.settings.runtime)
        config = Config(
            name=self._run.header.name.replace("/", "-"),
            model_file=facts["model_file"],
            inputs=[Input(**one) for one in facts["inputs"]],
            outputs=facts["outputs"],
            batch_sizes=settings.merging.prepared_sizes,
            batch_wait_s=settings.merging.wait_s,
            loads_each_size=bool(runtime and not runtime.serves_any_size()),
        )
        of_front = [f"{name}=={metadata.version(name)}" for name in _HTTP_PACKAGES]
        texts = {
            CONFIG_FILE: config.as_json(),
            LOADER_FILE: loader_code(variant),
            REQUIREMENTS_FILE: "".join(f"{one}\n" for one in [*facts["requirements"], *of_front]),
        }
        for name, text in texts.items():
            (folder / name).write_text(text, encoding="utf-8")
        copy_without_bytecode(Path(model_server.__file__).parent, folder / PACKAGE)


def copy_without_bytecode(source: Path, target: Path) -> None:
    """Copy a folder without `__pycache__`. An existing target keeps its permissions."""
    target.mkdir(parents=True, exist_ok=True)
    for path in source.iterdir():
        if path.is_file():
            shutil.copy(path, target)
        elif path.name != "__pycache__":
            copy_without_bytecode(path, target / path.name)


def has_model_to_serve(run: Run, variant: Planned) -> bool:
    """Whether the variant is inference on a model, and not a user's own step or command."""
    trials = (t for group in run.groups for t in group.trials if t.variant == variant.name)
    is_model = bool(variant.settings.model) and variant.settings.mode == "inference"
    return is_model and not any(trial.has_own_step for trial in trials)
