"""TensorFlow Serving: a script that starts a server for each instance, and the batching file."""

from collections.abc import Iterator
from pathlib import PurePath

from numabench.errors import NumabenchError
from numabench.plan.recipe import shell_line
from numabench.plan.records import Instance
from numabench.plan.supervision import supervised
from numabench.report.deployments.deployment import Deployment, Files, comments
from numabench.scenario.changes import spell
from numabench.scenario.secrets import export_advice
from numabench.scenario.settings import Scope, Settings
from numabench.secrets import references_in
from numabench.workloads.frameworks import TENSORFLOW

_FIRST_PORT = 8500
_QUEUED_BATCHES = 1000
"""The length of Serving's queue. Its default of 10 would refuse bursts that trials took."""
_BATCHING_FILE = "batching.config"


def export(deployment: Deployment) -> Files:
    planned = deployment.planned
    if not planned.settings.model or planned.settings.mode == "training":
        raise NumabenchError(
            "TensorFlow Serving runs inference on a model, and this variant is training or a "
            "command; use --format systemd, compose or kubernetes"
        )
    if not planned.settings.in_tensorflow:
        raise NumabenchError(
            f"TensorFlow Serving does not run {planned.settings.runtime}; use --format systemd, "
            "compose or kubernetes, or name another variant with --variant"
        )
    if TENSORFLOW not in planned.frameworks:
        raise NumabenchError(
            f"{planned.settings.model} does not compute in TensorFlow, so TensorFlow Serving "
            "cannot run it; use --format systemd, compose or kubernetes"
        )
    servers = [
        shell_line(planned.env, [*instance.command, *_server(deployment, instance, index)])
        for index, instance in enumerate(planned.instances)
    ]
    head = comments(deployment, [*_notes(planned.settings), *deployment.left_to_the_caller()])
    lines = ['cd "$(dirname "$0")" || exit', *supervised(servers)]
    files = {"serve.sh": f"#!/bin/bash\n{head}" + "".join(f"{line}\n" for line in lines)}
    if planned.settings.batching:
        files[_BATCHING_FILE] = "\n".join(_batching(planned.settings)) + "\n"
    return files


def _server(deployment: Deployment, instance: Instance, index: int) -> list[str]:
    settings = deployment.planned.settings
    flags = {
        "port": _FIRST_PORT + index,
        "model_name": deployment.name,
        "model_base_path": f"/models/{deployment.name}",
        "saved_model_tags": ",".join(settings.tags),
        "tensorflow_intra_op_parallelism": instance.intra_op,
        "tensorflow_inter_op_parallelism": instance.inter_op,
        "xla_cpu_compilation_enabled": settings.xla != "off" and not settings.on_gpu,
        "xla_gpu_compilation_enabled": settings.xla != "off" and settings.on_gpu,
        "enable_batching": bool(settings.batching),
        "batching_parameters_file": settings.batching and _BATCHING_FILE,
    }
    stated = [f"--{name}={spell(value)}" for name, value in flags.items() if value]
    return ["tensorflow_model_server", *stated]


def _batching(settings: Settings) -> Iterator[str]:
    """The lines of the batching file, in items. One thread runs the batches, as in a trial."""
    batching, items = settings.merging, settings.batch_size
    yield f"max_batch_size {{ value: {batching.size * items} }}"
    yield f"batch_timeout_micros {{ value: {round(1e6 * batching.wait_s)} }}"
    yield "num_batch_threads { value: 1 }"
    yield f"max_enqueued_batches {{ value: {_QUEUED_BATCHES} }}"
    yield from (f"allowed_batch_sizes: {size * items}" for size in batching.prepared_sizes)


def _notes(settings: Settings) -> Iterator[str]:
    model = settings.model or ""
    verb = "Copy" if settings.kind.has_versions else "Export a SavedModel of"
    yield f"{verb} {PurePath(model).name} to a numbered folder under the model_base_path below."
    if names := references_in(settings.env):
        yield export_advice(names)
    keys = [key for key in Settings.names_in(Scope.GRAPH) if not settings.is_default(key)]
    for key in keys:
        if (key, settings.xla) != ("xla", "auto"):
            # A --platform_config_file would make Serving ignore the flags for threads and batching.
            is_of_session = key == "grappler"
            where = "a --tensorflow_session_config_file" if is_of_session else "the exported model"
            stated = f"{key}: {spell(settings.at(key))}"
            yield f"Not expressed here: '{stated}', which belongs in {where}."
    if not settings.batching:
        yield "Not expressed here: Serving runs requests side by side, and trials ran them in turn."
