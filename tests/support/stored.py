"""Invented runs in real folders, and the commands that read them."""

import sys
import time
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import pytest

from numabench.analysis.evidence import Evidence
from numabench.analysis.summary.summarise import summarise
from numabench.cli import main
from numabench.scenario.settings import Gate
from numabench.store import records
from numabench.store.folder import Writer
from tests.support.shortcuts import shortcuts
from tests.support.synthetic import SyntheticRun


def commit_of(day):
    return f"{day:04x}".ljust(40, "c")


def store(
    folder,
    step_ms,
    *,
    day=0,
    mib=100,
    failed=None,
    scenario=None,
    topology=None,
    host=None,
    check=None,
    gate=None,
    fields=None,
    **measuring,
):
    """`step_ms` has each variant's step. With `check`, `NAME (old)` is the old side of `NAME`."""
    names = {name: {} for name in step_ms if name != "baseline"}
    parsed = {"name": "demo", "variants": names} | (scenario or {})
    run = SyntheticRun(parsed, topology)
    variants = run.header.variants
    if check:
        variants = tuple(
            replace(v, baseline=f"{v.name.removesuffix(' (old)')} (old)") for v in variants
        )
    started = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=day)
    run.header = replace(
        run.header,
        started=started.isoformat(),
        host=replace(run.header.host, **(host or {})),
        variants=variants,
        commit=commit_of(day),
        check=check,
        gate=Gate(**(gate or {})),
    )
    run.stopped.update(failed or ())
    fields = {name: {"peak_mib": mib} | (fields or {}).get(name, {}) for name in step_ms}
    run.add_rounds(lambda variant: step_ms[variant.name], fields=fields, **measuring)
    with closing(Writer.create(folder, run.header, "")) as writer:
        for name, reason in (failed or {}).items():
            writer.append(records.Failure(name, reason))
        offsets = [writer.append_steps(times) for times in run.times]
        for group in run.groups:
            trials = [
                replace(t, instances=[replace(s, offset=offsets[s.offset]) for s in t.instances])
                for t in group.trials
            ]
            writer.append(replace(group, trials=trials))
            writer.append(records.RoundEnd(group.round))
        writer.append(records.End(run.elapsed_s))
        (folder / "summary.json").write_bytes(summarise(Evidence(writer.run)).as_json())
    return folder


class Done(NamedTuple):
    status: int
    out: str
    err: str


def command(capsys, *arguments):
    """In this process, which saves the imports."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as stop:  # noqa: PT012
        patch.setattr(sys, "argv", ["numabench", *map(str, arguments)])
        for name in ("run", "check", "tune", "bisect"):  # Their budgets count from the import.
            patch.setattr(f"numabench.cli.commands.{name}.COMMAND_BEGAN", time.monotonic())
        with shortcuts():
            main()
    return Done(stop.value.code, *capsys.readouterr())
