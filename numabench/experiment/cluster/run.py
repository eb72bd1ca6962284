"""From a scenario to a folder with a report, by way of Slurm."""

import json
import secrets
import shutil
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from numabench.errors import NumabenchError
from numabench.experiment.cluster.compute_node import SubmittedScenario
from numabench.experiment.cluster.coordinator import Coordinator
from numabench.experiment.cluster.merge import Merger
from numabench.experiment.cluster.slurm import Queue, refuse_secret_options
from numabench.experiment.cluster.submission import JobSet
from numabench.experiment.header import refuse_changed, workload_files
from numabench.experiment.loop import Progress
from numabench.experiment.run import RunOptions, RunResult
from numabench.machine.discovery.tools import Tools
from numabench.machine.identity.fingerprint import differing_keys
from numabench.machine.topology import Topology
from numabench.plan.planner import make_plan
from numabench.scenario.secrets import protect_override
from numabench.scenario.starter import is_workload
from numabench.sources.digests import changed_files
from numabench.sources.git import describe_tree
from numabench.store import folder as folders
from numabench.store.job_files import (
    MANIFEST_FILE,
    Manifest,
    job_folders,
    merged_folders,
    read_note,
    write_note,
)
from numabench.store.reading import read_run


@dataclass(frozen=True)
class ClusterResult:
    folder: Path
    results: list[RunResult]
    """A result for each kind of machine that measured anything."""
    interrupted: bool
    given_up: str | None
    """What became of the last job, if too many were lost to finish."""


def run_on_cluster(
    submitted: SubmittedScenario, login: Topology, options: RunOptions, progress: Progress
) -> ClusterResult:
    scenario = submitted.scenario
    refuse_secret_options(scenario.slurm)
    submitted = replace(submitted, overrides=list(map(protect_override, submitted.overrides)))
    folder, manifest = _open(submitted, login, options)
    interrupted, finished = False, True
    with folders.lock(folder, MANIFEST_FILE, "ab"):
        merger = Merger(folder, options.more_s)
        measure = merger.raised_measure or scenario.measure
        jobs = JobSet(
            folder, submitted, Queue(manifest.token, scenario.slurm, measure), progress.warn
        )
        # Any other exception, such as that of a terminal which is gone, leaves the jobs running.
        try:
            with closing(merger):
                finished = Coordinator(folder, measure, jobs, merger, progress).run()
        except KeyboardInterrupt:
            interrupted = True
            jobs.cancel(jobs.active)
        except NumabenchError:
            jobs.cancel(jobs.active)
            if not jobs.jobs:  # Slurm took none, so the corrected command can use this folder.
                shutil.rmtree((folder / MANIFEST_FILE).parent)
            raise
        finally:
            for job in job_folders(folder):
                job.hide_secrets()
        results = [_report(merged, interrupted) for merged in merged_folders(folder)]
    return ClusterResult(folder, results, interrupted, None if finished else jobs.given_up)


def _report(folder: Path, interrupted: bool) -> RunResult:
    from numabench.report.folder import write_results

    run = read_run(folder)
    return RunResult(run, write_results(run), interrupted)


def _describe(submitted: SubmittedScenario) -> dict[str, str]:
    """All that decides what is measured, and nothing that depends on the login node.

    The `slurm` section is left out, so that a run can go on with more time or other nodes.
    """
    scenario = submitted.scenario
    if is_workload(submitted.source):
        typed = [override for override in submitted.overrides if not override.startswith("slurm")]
        keys = {"model": submitted.source, "--set": json.dumps(typed)}
    else:
        leaves = {key: leaf for key, leaf in scenario.leaves.items() if key[0] != "slurm"}
        keys = {".".join(key): json.dumps(leaf.plain()) for key, leaf in leaves.items()}
        keys.pop("directory", None)
    return keys | {"--only": json.dumps(sorted(submitted.only))}


def _open(
    submitted: SubmittedScenario, login: Topology, options: RunOptions
) -> tuple[Path, Manifest]:
    name, directory = submitted.scenario.name, submitted.scenario.directory
    keys = _describe(submitted)
    files = workload_files(submitted.scenario, make_plan(submitted.scenario, login, Tools()))
    files["commit"] = describe_tree(directory)[0] or ""
    if any(character in str((options.output or Path()).resolve()) for character in "%\\\n"):
        raise NumabenchError(
            f"{(options.output or Path()).resolve()}: Slurm cannot write to a path that holds a "
            "'%', a backslash or a line break; name another folder with -o"
        )
    if not options.resume:
        folder = options.output or folders.new_folder(name)
        if (folder / MANIFEST_FILE).exists():
            raise NumabenchError(
                f"{folder}: a run is stored here already; continue it with --resume, or name "
                "another folder with -o"
            )
        folders.refuse_used(folder)
        overrides = (word for override in submitted.overrides for word in ("--set", override))
        manifest = Manifest(secrets.token_hex(4), keys | files, (submitted.source, *overrides))
        write_note(folder / MANIFEST_FILE, manifest)
        return folder, manifest

    folder = options.output or folders.latest_folder(name, MANIFEST_FILE)
    if not (folder / MANIFEST_FILE).exists():
        raise NumabenchError(
            f"{folder}: no run was begun here with --slurm; name the folder of one with -o, or "
            "resume this one without --slurm"
        )
    manifest = read_note(folder / MANIFEST_FILE, Manifest)
    stored_keys = {key: text for key, text in manifest.subject.items() if key not in files}
    stored_files = {key: text for key, text in manifest.subject.items() if key in files}
    changed = differing_keys(stored_keys, keys) + changed_files(stored_files, files)
    refuse_changed(folder, "scenario", changed)
    return folder, manifest
