"""From a scenario to a folder with a report, by way of Slurm."""

import json
import secrets
import shutil
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from numabench.errors import NumabenchError
from numabench.experiment.cluster.compute_node import SubmittedScenario
from numabench.experiment.cluster.coordinator import Coordinator
from numabench.experiment.cluster.kinds import merged_folders
from numabench.experiment.cluster.merge import Merger
from numabench.experiment.cluster.slurm import Queue
from numabench.experiment.cluster.submission import JobSet
from numabench.experiment.header import make_header
from numabench.experiment.loop import Progress
from numabench.experiment.run import RunOptions, RunResult
from numabench.machine.tools import Tools
from numabench.machine.topology import Topology
from numabench.plan.planner import make_plan
from numabench.scenario.starter import is_workload
from numabench.store import folder as folders
from numabench.store.job_files import MANIFEST_FILE, Manifest, read_note, write_note
from numabench.store.run import read_run


@dataclass(frozen=True)
class ClusterResult:
    folder: Path
    results: list[RunResult]
    """One for each kind of machine that measured anything."""
    interrupted: bool
    given_up: str | None
    """What became of the last job, if too many were lost to finish."""


def run_on_cluster(
    subject: SubmittedScenario, login: Topology, options: RunOptions, progress: Progress
) -> ClusterResult:
    scenario = subject.scenario
    folder, manifest = _open(subject, _describe(subject, login), options)
    interrupted, finished = False, True
    with folders.lock(folder, MANIFEST_FILE, "ab"):
        merger = Merger(folder, options.more_s)
        measure = merger.raised_measure or scenario.measure
        jobs = JobSet(
            folder, subject, Queue(manifest.token, scenario.slurm, measure), progress.warn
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
        results = [_report(merged, interrupted) for merged in merged_folders(folder)]
    return ClusterResult(folder, results, interrupted, None if finished else jobs.given_up)


def _report(folder: Path, interrupted: bool) -> RunResult:
    from numabench.report.folder import write_results

    run = read_run(folder)
    return RunResult(run, write_results(run), interrupted)


def _describe(subject: SubmittedScenario, login: Topology) -> dict[str, str]:
    """All that decides what is measured, and nothing that depends on the login node.

    The `slurm` section is left out, so that a run can go on with more time or other nodes.
    """
    scenario = subject.scenario
    if is_workload(subject.source):
        typed = [override for override in subject.overrides if not override.startswith("slurm")]
        keys = {"model": subject.source, "--set": json.dumps(typed)}
    else:
        leaves = {key: leaf for key, leaf in scenario.leaves.items() if key[0] != "slurm"}
        keys = {".".join(key): json.dumps(leaf.plain()) for key, leaf in leaves.items()}
        keys.pop("directory", None)
    files = make_header(scenario, make_plan(scenario, login, Tools()), login).files
    return keys | files | {"--only": json.dumps(sorted(subject.only))}


def _open(
    asked: SubmittedScenario, subject: dict[str, str], options: RunOptions
) -> tuple[Path, Manifest]:
    name = asked.scenario.name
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
        overrides = (word for override in asked.overrides for word in ("--set", override))
        manifest = Manifest(secrets.token_hex(4), subject, (asked.source, *overrides))
        write_note(folder / MANIFEST_FILE, manifest)
        return folder, manifest

    folder = options.output or folders.latest_folder(name, MANIFEST_FILE)
    if not (folder / MANIFEST_FILE).exists():
        raise NumabenchError(
            f"{folder}: no run was begun here with --slurm; name the folder of one with -o, or "
            "resume this one without --slurm"
        )
    manifest = read_note(folder / MANIFEST_FILE, Manifest)
    stored = manifest.subject
    if changed := [key for key in stored | subject if stored.get(key) != subject.get(key)]:
        raise NumabenchError(
            f"{folder}: the scenario has changed since this run began ({', '.join(changed[:5])}), "
            "so new rounds would not compare with the old; restore it, with the same --set and "
            "--only, or start a new run without --resume"
        )
    return folder, manifest
