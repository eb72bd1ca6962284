"""Checks on a variant as a whole: its files exist, and its settings make sense together."""

import re
from collections import deque
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from numabench.errors import NumabenchError, unknown
from numabench.scenario.changes import Changes, spell
from numabench.scenario.model_files import SETTINGS_THAT_BEAR_ON_FILES, model_file_fault
from numabench.scenario.placeholders import placeholders_in, switches_in
from numabench.scenario.quality import Quality, labels_fault, why_unscorable
from numabench.scenario.settings import Goal, Settings
from numabench.scenario.values.kinds import SWITCH, count
from numabench.scenario.values.swap import swap_faults
from numabench.secrets import REFERENCE
from numabench.sources.git import commit_of
from numabench.workloads.capabilities import Can
from numabench.workloads.catalog import builtin_arguments, builtin_names
from numabench.workloads.files.parts import lfs_pointer_among, parts_of
from numabench.workloads.inputs.lines import Lines

_BRACED_WORD = re.compile(r"(?<![$\w])\{([a-z_]+(?:\.\w+)?)}")
_PLACEHOLDERS = ("batch", "instance", "instances", "port", "trial_dir")
_SIZE = count(most=2**24)

Faults = Iterator[tuple[str, str]]
"""The setting at fault, and the message."""


class Checker:
    def __init__(self, directory: Path, goal: Goal, quality: Quality | None) -> None:
        self._goal, self._quality = goal, quality
        self._directory = directory
        self._file_faults = cache(model_file_fault)
        self._line_faults = cache(_line_fault)
        self._label_faults = cache(labels_fault)

    def check(self, settings: Settings, changes: Changes) -> None:
        for key, message in self._faults(settings):
            blamed = [change for change in changes if f"{change.key}.".startswith(f"{key}.")]
            raise (blamed or changes)[-1].error(message) if changes else NumabenchError(message)

    def _faults(self, settings: Settings) -> Faults:
        if settings.model and settings.command:
            yield "command", "give 'model' or 'command', not both; 'model: null' unsets a model"
        yield from self._model(settings) if settings.model else self._command(settings)
        for key in settings.not_taken():
            workload = settings.model or settings.kind.title
            why = ", which has no input pipeline of its own" if key == "data" else ""
            yield key, f"'{key}' does not apply to {workload}{why}; remove it, or set it to null"
        if isinstance(settings.inputs, str):
            yield from self._file("inputs", settings.inputs)
        for module in settings.imports:
            if module.endswith(".py"):
                yield from self._file("imports", module)
        if settings.revision:  # Its files are not those of the working tree.
            yield from self._revision(settings.revision)
        else:
            yield from self._model_files(settings)
        if settings.instances == "fill" and settings.cores == "all":
            yield "instances", "'instances: fill' needs the size of each; add, say, 'cores: 4'"
        if settings.onednn is not None and "TF_ENABLE_ONEDNN_OPTS" in settings.env:
            yield "env", "'onednn' sets TF_ENABLE_ONEDNN_OPTS; remove the variable from 'env'"
        if settings.sync and "TF_CONFIG" in settings.env:
            yield "env", "'sync' gives each rank its TF_CONFIG; remove the variable from 'env'"
        yield from _device(settings)
        yield from self._server(settings)
        yield from _requests(settings, self._goal)
        yield from swap_faults(settings.swap)
        yield from self._scoring(settings)

    def _scoring(self, settings: Settings) -> Faults:
        if not self._quality:
            return
        if found := why_unscorable(settings):
            yield found
        elif (labels := self._quality.labels) and not settings.revision:
            path = self._directory / Path(str(settings.inputs)).expanduser()
            if fault := self._label_faults(path, labels):
                yield "inputs", fault

    def _model_files(self, settings: Settings) -> Faults:
        if settings.kind.lists_inputs:
            loading = settings.model_dump_json(include=set(SETTINGS_THAT_BEAR_ON_FILES))
            if fault := self._file_faults(self._directory, loading):
                yield "model", f"{settings.model}: {fault}"

    def _server(self, settings: Settings) -> Faults:
        server, words = settings.server, (*(settings.command or ()), *settings.env.values())
        if not server:
            return
        if settings.rate is None:
            yield "server", "a server needs requests; add 'rate: max' with a limit, or a rate"
        if settings.model:
            if isinstance(server, dict):
                yield "server", "numabench's server has its own paths; write 'server: true'"
            return
        if not isinstance(server, dict) or "path" not in server:
            yield "server", "say where to post, as in 'server: {path: /predict, ready: /health}'"
        if not any("{port}" in word for word in words):
            yield "command", "the server has to listen on {port}; add it to 'command' or 'env'"
        if settings.batching:
            yield "batching", "your server merges its own requests; pass its options in 'args'"
        if not isinstance(settings.inputs, str) or not settings.inputs.lower().endswith(".jsonl"):
            yield "inputs", "give the requests as 'inputs: requests.jsonl', with one body a line"
        elif fault := self._line_faults(self._directory / Path(settings.inputs).expanduser()):
            yield "inputs", fault

    def _revision(self, revision: str) -> Faults:
        try:
            commit_of(self._directory, revision)
        except NumabenchError as error:
            yield "revision", f"revision: {error}"

    def _file(self, key: str, path: str) -> Faults:
        full = self._directory / Path(path).expanduser()
        if not full.exists():
            yield key, f"{key}: no file at {full}; paths are relative to the scenario file"
        elif pointer := lfs_pointer_among(parts_of(full)):
            fault = f"{pointer} is a Git LFS pointer, not the file itself"
            yield key, f"{key}: {fault}; run: git lfs pull"

    def _model(self, settings: Settings) -> Faults:
        model, kind = settings.model or "", settings.kind
        if kind.is_users_code:
            path, _, function = model.rpartition(":")
            if not path or not function.isidentifier():
                yield "model", f"name the function too, as in '{path or model}:build'"
            yield from self._file("model", path)
        elif not kind.is_saved:
            yield from _builtin(settings, model)
        elif not re.search("[./]", model):
            if not (self._directory / model).is_dir():
                yield "model", unknown("model", model, builtin_names())
            yield from self._file("model", model)
        else:
            yield from self._file("model", model)
        if settings.args and not kind.can(Can.TAKE_ARGS):
            yield "args", "a saved model has no builder to take 'args'; remove them"
        # The plan skips a variant that another runtime cannot train.
        if settings.mode == "training" and not kind.can(Can.TRAIN) and not kind.own_runtime:
            yield "mode", f"{model} has no weights to train; use 'mode: inference'"
        if settings.sync and settings.mode != "training":
            yield "sync", "'sync' averages gradients, and inference has none; add 'mode: training'"
        if settings.batch != 1 and not kind.can(Can.TAKE_BATCH):
            yield "batch", f"{model} has no batch; 'args.mib' sets the size of its arrays"

    def _command(self, settings: Settings) -> Faults:
        command = settings.command or ()
        known = [*_PLACEHOLDERS, *(f"args.{name}" for name in settings.args)]
        for word in command:
            for name in placeholders_in(word):
                if name.startswith("args.") and settings.at(name) is None:
                    yield "command", f"the command uses {{{name}}}, but '{name}' is not set; set it"
            yield from _switches(word, settings)
            # Other braces are the program's own, unless they look like a slip of the pen.
            for name in _BRACED_WORD.findall(REFERENCE.sub("", word)):
                message = unknown("placeholder", name, known)
                if not placeholders_in(f"{{{name}}}") and "did you mean" in message:
                    yield "command", message
        if settings.python and not Path(command[0]).name.startswith("python"):
            yield "python", "'python' replaces the interpreter of a command that starts with one"
        if len(command) > 1 and Path(command[0]).name.startswith("python"):
            script = command[1]
            if script.endswith(".py") and not placeholders_in(script):
                yield from self._file("command", script)


def _line_fault(path: Path) -> str | None:
    try:
        deque(Lines(path), maxlen=0)
    except NumabenchError as error:
        return str(error)
    return None


def _switches(word: str, settings: Settings) -> Faults:
    for name in switches_in(word):
        try:
            SWITCH.read(spell(settings.at(name)))
        except ValueError as error:
            yield name, f"the command uses '{name}' as a switch: {error}"


def _device(settings: Settings) -> Faults:
    shown = settings.env.get("CUDA_VISIBLE_DEVICES")
    if shown is not None and (settings.on_gpu or shown not in ("", "-1")):
        yield (
            "env",
            "'device' sets CUDA_VISIBLE_DEVICES; name the card there, as in 'device: gpu:0'",
        )
    if settings.batch != "max":
        return
    if not settings.on_gpu and not settings.memory_cap_mib:
        yield "batch", "on the CPU, 'batch: max' needs a cap; add, say, 'memory_cap_mib: 4096'"
    if settings.command and "{batch}" not in " ".join(settings.command):
        yield "batch", "'batch: max' does not reach the command; add {batch} to it"
    if settings.xla == "aot":
        yield "batch", "'xla: aot' compiles one batch size; give a number in place of 'max'"


def _requests(settings: Settings, goal: Goal) -> Faults:
    if settings.rate is None:
        if settings.batching:
            yield (
                "batching",
                "'batching' merges waiting requests; add a 'rate' at which they arrive",
            )
        return
    if not settings.kind.can(Can.SERVE):
        yield "rate", "'rate' needs requests to make; give 'model', not 'command', or add 'server'"
    if settings.mode == "training":
        yield "rate", "'rate' is for serving, and training has no requests; use 'mode: inference'"
    if settings.batch == "max":
        yield "batch", "with 'rate', 'batch' is the size of a request; give a number for it"
    if settings.rate == "max" and not goal.latency_limits:
        yield "rate", "'rate: max' needs a limit on latency; add 'goal: {limits: {p99_ms: 20}}'"
    if settings.rate == "max" and goal.optimize != "throughput":
        yield "rate", "'rate: max' compares capacities; remove 'goal.optimize', or give a rate"


def _builtin(settings: Settings, model: str) -> Faults:
    known = builtin_arguments(model)
    if known is None:
        return
    for name, value in settings.args.items():
        if name not in known:
            yield f"args.{name}", unknown(f"argument of {model}", name, known)
        try:
            _SIZE.read(value)
        except ValueError as error:
            yield f"args.{name}", f"args.{name}: {error}"
