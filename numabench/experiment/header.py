"""What a run records about itself before it starts, and what must hold to add rounds to it."""

import hashlib
import json
import os
import secrets
from datetime import datetime
from pathlib import Path

from numabench.errors import NumabenchError, abridged
from numabench.machine.identity.fingerprint import differing_keys, machine_fingerprint
from numabench.machine.identity.host import describe_host
from numabench.machine.topology import Topology
from numabench.plan.files import named_files
from numabench.plan.planner import Plan
from numabench.readback.procfs import own_memory_policy
from numabench.scenario.reading import Scenario
from numabench.sources.digests import changed_files, digest_data, digest_files
from numabench.sources.git import commit_of, describe_tree, uncommitted_changes
from numabench.store.records import FORMAT, Header
from numabench.store.run import Run
from numabench.workloads.runtimes.registry import RUNTIMES

_UNCOMMITTED = "the uncommitted changes"
_SECTIONS = ("measure", "goal", "quality")


def make_header(scenario: Scenario, plan: Plan, topology: Topology) -> Header:
    commit, uncommitted = describe_tree(scenario.directory)
    runtimes = {variant.settings.runtime for variant in plan.variants}
    modules = [runtime.module for name, runtime in RUNTIMES.items() if name in runtimes]
    return Header(
        format=FORMAT,
        name=scenario.name,
        started=datetime.now().astimezone().isoformat(timespec="seconds"),
        host=describe_host(topology, modules),
        inherited_memory=own_memory_policy(),
        measure=scenario.measure,
        goal=scenario.goal,
        variants=plan.variants,
        files=workload_files(scenario, plan),
        gate=scenario.gate,
        commit=commit,
        uncommitted=uncommitted,
        seed=secrets.randbits(32) if scenario.measure.seed is None else scenario.measure.seed,
        confirms=scenario.measure.confirms,
        quality=scenario.quality,
    )


def workload_files(scenario: Scenario, plan: Plan) -> dict[str, str]:
    """A digest of each file that the settings name, and the commit of each revision."""
    directory = scenario.directory
    names = {name for one in plan.variants for name in named_files(one.settings, directory)}
    names.update(scenario.quality.files if scenario.quality else ())
    revisions = filter(None, (variant.settings.revision for variant in plan.variants))
    files = digest_files(directory, names) | {one: commit_of(directory, one) for one in revisions}
    if any(v.tree and v.tree.build and not v.settings.revision for v in plan.variants):
        patch = os.fsencode(uncommitted_changes(directory))  # A build may read any tracked file.
        files[_UNCOMMITTED] = hashlib.sha256(patch).hexdigest()[:16]
    return files


def pooling_aspects(header: Header) -> dict[str, object]:
    """What must be equal for the rounds of two headers to be pooled."""
    statuses = {variant.name: variant.status for variant in header.variants}
    batches = {f"the batch of {v.name}": v.settings.batch for v in header.variants if v.largest}
    of_workload = {"what can run": statuses, "commit": header.commit, **batches, **header.files}
    return _machine(header) | of_workload


def is_same_machine(one: Header, other: Header) -> bool:
    return _machine(one) == _machine(other)


def pooling_key(header: Header) -> str:
    spelt = json.dumps(pooling_aspects(header), sort_keys=True, default=sorted)
    return hashlib.sha256(spelt.encode()).hexdigest()[:16]


def refuse_changed_scenario(folder: Path, stored: Header, scenario: Scenario, plan: Plan) -> None:
    """Refuse the changes that show before any model is prepared, which can take minutes."""
    sections = [name for name in _SECTIONS if getattr(stored, name) != getattr(scenario, name)]
    files = workload_files(scenario, plan)
    edited = changed_files(stored.files, stored.files | files)
    refuse_changed(folder, "scenario", sections + edited)


def refuse_changes(run: Run, now: Header, directory: Path) -> None:
    """Refuse to resume a run whose machine, scenario or code is not what it was."""
    stored = run.header
    files = digest_data(directory, run.data_files) | digest_files(directory, run.modules)
    changed = changed_files(run.data_files | run.modules | stored.files, files | now.files)
    refuse_changed(run.folder, "machine", differing_keys(_machine(stored), _machine(now)))
    refuse_changed(run.folder, "scenario", differing_keys(_plan(stored), _plan(now)) + changed)


class EditedError(NumabenchError):
    """The workload changed while it was being measured."""


def refuse_edited_files(run: Run, directory: Path) -> None:
    """Stop the run if the workload's files have changed during the round, which is dropped."""
    if edited := _edited_files(run, directory):
        raise EditedError(
            f"{abridged(edited, 5)} changed during round {run.next_round}, so that round does not "
            f"count and the run has stopped; undo the change and add -o {run.folder} --resume, or "
            "start a new run"
        )


def refuse_changed_files(run: Run, directory: Path) -> None:
    """Refuse to export a model that is no longer the one that was measured."""
    if edited := _edited_files(run, directory):
        raise NumabenchError(
            f"{abridged(edited, 5)} in {directory} is not as it was in this run, so the export "
            "would not be what was measured; restore it, or start a new run"
        )


def _edited_files(run: Run, directory: Path) -> list[str]:
    fixed = {_UNCOMMITTED, *(variant.settings.revision for variant in run.header.variants)}
    stored = {k: v for k, v in (run.header.files | run.modules).items() if k not in fixed}
    return changed_files(stored, digest_files(directory, stored))


def refuse_changed(folder: Path, whole: str, parts: list[str]) -> None:
    if parts:
        raise NumabenchError(
            f"{folder}: the {whole} has changed since this run began ({abridged(parts, 5)}), so "
            "new rounds would not compare with the old; restore it, with the same --set and "
            "--only, or start a new run without --resume"
        )


def _machine(header: Header) -> dict[str, object]:
    memory = header.inherited_memory
    return machine_fingerprint(header.host) | {"memory policy": (memory.policy, memory.nodes)}


def _plan(header: Header) -> dict[str, object]:
    variants = {v.name: (v.asked, v.status, [gpu.uuid for gpu in v.gpus]) for v in header.variants}
    names = [*_SECTIONS, "commit", *(["gate"] if header.check else [])]
    return {name: getattr(header, name) for name in names} | variants
