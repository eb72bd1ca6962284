"""The files of a deployment, with the folder of numabench's server where that runs the model."""

from dataclasses import replace
from pathlib import Path

from numabench.analysis.evidence import Evidence
from numabench.analysis.summary.summarise import summarise
from numabench.errors import NumabenchError
from numabench.experiment.header import refuse_changed_files
from numabench.experiment.prepare import Preparer
from numabench.experiment.servers import (
    ServerFolders,
    UnservableError,
    copy_without_bytecode,
    has_model_to_serve,
)
from numabench.machine.discovery.sysfs import read_topology
from numabench.plan.records import Planned
from numabench.report.deployments import FORMS, server
from numabench.report.deployments.deployment import Deployment, Files, deployment_of
from numabench.store.folder import server_folder
from numabench.store.run import Run


def deploy(run: Run, form: str, variant: str | None, output: Path | None) -> Files:
    """Make a deployment's files, write them under `output` if it is given, and return them."""
    deployment = deployment_of(run, summarise(Evidence(run)), variant)
    if form == "server" and not output:
        raise NumabenchError("--format server writes a folder; name it with -o DIR")
    kept = None if form == "tf-serving" else _kept_server(run, deployment, needed=form == "server")
    if kept:
        deployment = replace(deployment, server=output.resolve() if output else kept)
    files, of_server = FORMS[form](deployment), server.export(deployment) if kept else {}
    if output:
        for name in [*files, *of_server, *(path.name for path in (kept.iterdir() if kept else ()))]:
            if (output / name).exists():
                raise NumabenchError(f"{output / name} exists already; choose another -o")
        if kept:
            copy_without_bytecode(kept, output)
        _write(of_server | files, output)
    elif kept:
        _write(of_server, kept)
    return files


def _kept_server(run: Run, deployment: Deployment, *, needed: bool) -> Path | None:
    """The server's folder within the run's, which is made now if no trial has needed it."""
    planned = deployment.planned
    if (folder := server_folder(run.folder.resolve(), planned.name)).exists():
        return folder
    try:
        if not has_model_to_serve(run, planned):
            raise UnservableError("it is a command, a step function or training")
        return _made(run, planned, deployment.directory)
    except UnservableError as error:
        if not needed:
            return None
        raise NumabenchError(
            f"numabench's server cannot run {planned.name}: {error}; use --format systemd, compose "
            "or kubernetes with a program of your own"
        ) from None


def _made(run: Run, planned: Planned, directory: Path) -> Path:
    refuse_changed_files(run, directory)
    topology = read_topology()
    [ready] = Preparer(directory, topology, lambda *_: None).prepare([planned])
    if ready.status != "ok":
        raise UnservableError(ready.reason)
    return ServerFolders(run, directory, topology).make(ready)


def _write(files: Files, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
        if name.endswith(".sh"):
            (folder / name).chmod(0o755)
