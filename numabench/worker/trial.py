"""The life of a trial: apply the settings, build the workload, and step when told to."""

from __future__ import annotations

import contextlib
import faulthandler
import os
import re
import resource
import sys
import time
import traceback
from dataclasses import replace
from functools import partial
from pathlib import Path

from numabench.errors import NumabenchError, quoted
from numabench.worker import readback
from numabench.worker.devices import gpus
from numabench.worker.files import revision
from numabench.worker.imports import after_import
from numabench.worker.messages import (
    Answer,
    Answered,
    CaptureGraph,
    Channel,
    CountWork,
    Export,
    Failed,
    Inspected,
    Message,
    Profile,
    Progressed,
    Ready,
    ServeRequests,
    ServerSetup,
    TimeSizes,
    TrialSetup,
)
from numabench.worker.processes import rank
from numabench.worker.scripts import hook
from numabench.worker.scripts.command import run_command
from numabench.worker.serving.requests import Server, Step
from numabench.worker.turns import Turns
from numabench.workloads import backends
from numabench.workloads.answers.recorder import Recorder
from numabench.workloads.catalog import Source
from numabench.workloads.frameworks import PYTORCH, TENSORFLOW, is_installed
from numabench.workloads.kinds import KINDS
from numabench.workloads.spec import Spec, UnsupportedError, Workload
from numabench.workloads.user_code import seed_pytorch

_QUOTED_STACK = re.compile(r'^(  File ".*|Detected at node .*|<stack traces.*)$', re.MULTILINE)


def main(channel: Channel) -> None:
    setup = channel.receive()
    assert isinstance(setup, TrialSetup)
    _prepare(setup)
    try:
        if setup.network_holder:
            rank.join_network(setup.network_holder)
        os.environ.update(setup.env)
        if setup.side:
            import tempfile  # Other trials are spared its memory.

            paths, tempfile.tempdir = revision.enter(setup.side), None  # It has a new TMPDIR.
            spec, command, server = paths.moved_within([setup.spec, setup.command, setup.server])
            setup = replace(setup, spec=spec, command=command, server=server)
        if setup.server:
            from numabench.worker.serving.trial import run_server  # It takes time and memory.

            run_server(setup, ServerSetup(**setup.server), channel)
        elif setup.spec is None:
            run_command(setup, channel)
        else:
            _run_model(setup, Spec(**setup.spec), channel)
    except SystemExit as stop:
        sys.stdout.flush()
        os._exit(stop.code if isinstance(stop.code, int) else _report_exit(stop.code))
    except UnsupportedError as error:
        channel.send(Failed(str(error), unsupported=True))
    except BaseException as error:
        traceback.print_exc()
        if isinstance(error, NumabenchError):
            channel.send(Failed(str(error), bad_input=True))
        else:
            channel.send(Failed(_describe(error)))


def _describe(error: BaseException) -> str:
    """The error and its cause, without the stack that TensorFlow quotes in an op's error."""
    said = _QUOTED_STACK.sub("", f"{type(error).__name__}: {error}").strip(": \n")
    frame = traceback.extract_tb(error.__traceback__)[-1]
    own_line = isinstance(error, SyntaxError)
    where = "" if own_line else f" ({Path(frame.filename).name}:{frame.lineno})"
    return f"raised {quoted(said, 2000)}{where}"


def _report_exit(message: object) -> int:
    if message is not None:
        sys.stderr.write(f"{message}\n")
    return int(message is not None)


def _prepare(setup: TrialSetup) -> None:
    log = os.open(setup.log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(log, stream.fileno())
        stream.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    os.close(log)
    faulthandler.enable()
    with contextlib.suppress(OSError):  # If memory runs out, a trial should go before its runner.
        Path("/proc/self/oom_score_adj").write_text("500")
    if setup.file_limit:
        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (setup.file_limit, hard))
    if setup.limit_mib:
        _limit_memory(setup.limit_mib)


def _limit_memory(mib: float) -> None:
    """Limit only writable mappings: CUDA reserves far more address space than it ever fills."""
    mapped = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
    limit = mapped + int(mib * 2**20)
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    if soft == resource.RLIM_INFINITY or limit < soft:
        resource.setrlimit(resource.RLIMIT_DATA, (limit, hard))


def _apply_settings(setup: TrialSetup, spec: Spec) -> None:
    """Apply the settings. A user's function picks its framework, so they wait for its import."""
    hook.note_import_variables()
    is_users_code = KINDS[Source(spec.source)].is_users_code
    if is_users_code:
        hook.watch_users_code(setup.trial_dir)
        after_import(PYTORCH, seed_pytorch)
    else:
        hook.watch_trial()
    # TensorFlow's ranks have to be set up and connected before the function is called.
    starts_tensorflow = not is_users_code or (spec.sync and is_installed(TENSORFLOW))
    for module, code in setup.setup_code.items():
        if module == TENSORFLOW and starts_tensorflow:
            exec(code, {})
        else:
            after_import(module, partial(exec, code, {}))


def _run_model(setup: TrialSetup, spec: Spec, channel: Channel) -> None:
    try:
        _apply_settings(setup, spec)
        workload = backends.backend_for(spec).load(spec)
    except ModuleNotFoundError as error:
        if error.name not in ("tensorflow", "keras"):
            raise
        raise NumabenchError(
            f"{sys.executable} cannot import {error.name}; install it there, or correct 'python'"
        ) from error
    is_sampling = setup.sample_s is not None
    if is_sampling:
        workload.prepare_answer()
    readback.take_input_wait_ns()  # Loading may have read a dataset, which is no step's doing.
    began = time.perf_counter()
    first = workload.step()
    if wait := gpus.waiter():
        wait(first)
    first_step_s, at = time.perf_counter() - began + workload.first_calls_s, time.monotonic()
    if is_sampling:
        workload.record_answer(Recorder(Path(setup.answer_file), setup.sample_s or 0), first)
    del first
    preparing_from = time.monotonic()
    merged = _merged_workloads(workload, spec)
    at += time.monotonic() - preparing_from  # Preparing them is part of a start.
    if setup.sample_s:
        for size, one in merged.items():
            recorder = Recorder(Path(setup.answer_file), setup.sample_s / len(merged))
            workload.record_merged(recorder, size, one)
    steps = {size: _waiting(one.step) for size, one in {1: workload, **merged}.items()}
    if wait:
        wait(None)
        gpus.forget_peaks()
    turns = Turns(channel, lambda: readback.effect() | {"runtime": workload.runtime_effect()})
    turns.reply_to = partial(_reply_to, workload, Server(steps), setup, channel)
    ready = Ready(
        at,
        first_step_s,
        answered_at=time.monotonic() if is_sampling else 0,
        forkable=hook.is_forkable(),
        items=workload.items,
        unit=workload.unit,
        unused=tuple(workload.unused),
        has_own_step=workload.has_own_step,
        note=workload.note,
        tensorflow_on_import=workload.tensorflow_on_import,
    )
    turns.announce(ready)
    turns.serve(steps[1])


def _waiting(step: Step) -> Step:
    """The step, made to wait until the GPU has finished, if one is in use."""
    wait = gpus.waiter()
    return (lambda: wait(step())) if wait else step


def _merged_workloads(workload: Workload, spec: Spec) -> dict[int, Workload]:
    """A warmed-up workload for each number of merged requests, so that serving traces nothing."""
    merged = {}
    for size in spec.prepared_sizes[1:]:
        try:
            merged[size] = workload.resized(spec.changed(batch=size * spec.batch))
        except NumabenchError as error:
            raise UnsupportedError(f"it cannot merge requests, since {error}") from None
        merged[size].step()
    return merged


def _answer(workload: Workload, setup: TrialSetup) -> Answered:
    workload.record_late_answer(Recorder(Path(setup.answer_file)))
    if wait := gpus.waiter():  # Or the next timed step would wait for the card to finish these.
        wait(None)
    return Answered()


def _reply_to(
    workload: Workload, server: Server, setup: TrialSetup, channel: Channel, order: Message
) -> Message:
    if isinstance(order, ServeRequests):
        return server.serve(order)
    if isinstance(order, TimeSizes):
        return server.time_sizes()
    if isinstance(order, Answer):
        return _answer(workload, setup)
    return _inspect(workload, Spec(**(setup.spec or {})), channel, order)


def _inspect(workload: Workload, spec: Spec, channel: Channel, order: Message) -> Message:
    """Carry out an untimed order. A failure is only reported, and the measured steps stand."""
    try:
        if isinstance(order, CaptureGraph):
            return Inspected(workload.capture_graph(order.paths, order.xla, order.weights))
        if isinstance(order, CountWork):
            return Inspected(workload.count_work())
        if isinstance(order, Profile):
            return Inspected(workload.profile(order.steps))
        if isinstance(order, Export):
            from numabench.workloads.exporting import write_requests

            exported = workload.export(Path(order.folder), merges=order.merges)
            return Inspected(write_requests(exported, Path(order.folder)))
        from numabench.worker.preparing import prepare_model

        return Inspected(
            prepare_model(workload, spec, order, lambda doing: channel.send(Progressed(doing)))
        )
    except Exception as error:
        if not isinstance(error, NumabenchError):
            traceback.print_exc()
        return Inspected(error=quoted(error, 600) or type(error).__name__)
