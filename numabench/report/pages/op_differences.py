"""Where a variant's time goes, and how its ops and their times differ from its baseline's."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from numabench.analysis.evidence import Evidence
from numabench.analysis.summary.fields import Summary, VariantSummary
from numabench.errors import NumabenchError
from numabench.report.html import Cell
from numabench.report.text.table import rows
from numabench.store.folder import profile_file
from numabench.workloads.capabilities import Can

_MOST_OPS = 12
_LEAST_SHARE = 0.005

Rows = list[list[str | Cell]]


@dataclass(frozen=True)
class _NodeTime:
    op: str
    ms: float


_PROFILE = TypeAdapter(list[_NodeTime])


@dataclass(frozen=True)
class Why:
    """How a variant's ops differ from its baseline's."""

    variant: VariantSummary
    counts: Rows
    """A row for each op type: its nodes in the baseline and the variant, and the difference."""
    times: Rows
    """The same in ms for each step, if both were profiled."""
    command: str
    """The command that profiles both."""


@dataclass(frozen=True)
class Breakdown:
    variant: VariantSummary
    rows: Rows
    """An op type, its ms in a step, and its share of all ops' time. Empty without a profile."""
    command: str
    """The command that profiles the variant."""


def breakdowns(summary: Summary, evidence: Evidence) -> Iterator[Breakdown]:
    """The time by op of each winner and baseline, from `graph profile` or else from the run."""
    folder, by_name = evidence.run.folder, {variant.name: variant for variant in summary.measured}
    names = (name for baseline, winner in summary.winners.items() for name in (winner, baseline))
    for variant in (by_name[name] for name in dict.fromkeys(names) if name in by_name):
        in_run = filter(None, (sample.trial.op_ms for sample in evidence.samples[variant.name]))
        op_ms = _ms_by_op(folder, variant.name) or next(in_run, {})
        has_ops = variant.graph or not variant.settings.in_tensorflow
        if op_ms or (has_ops and variant.settings.can(Can.PROFILE)):
            command = f"numabench graph profile {shlex.quote(f'{folder}:{variant.name}')}"
            yield Breakdown(variant, _shares(op_ms), command)


def _shares(op_ms: Mapping[str, float]) -> Rows:
    """Rows for the costliest ops, then for the rest and the whole, so that columns add up."""
    if not (total := sum(op_ms.values())):
        return []
    ranked = sorted(op_ms.items(), key=lambda item: -item[1])
    shown = [(op, ms) for op, ms in ranked[:_MOST_OPS] if ms >= _LEAST_SHARE * total]
    if rest := ranked[len(shown) :]:
        shown.append(("(other ops)", sum(ms for _, ms in rest)))
    return [[op, f"{ms:.3f}", f"{ms / total:.1%}"] for op, ms in (*shown, ("(all ops)", total))]


def reasons(summary: Summary, evidence: Evidence) -> Iterator[Why]:
    """Explain each variant whose graph differs from its baseline's, or that was profiled."""
    folder = evidence.run.folder
    for variant in rows(summary):
        if variant.name == variant.baseline:
            continue
        sides = (variant.baseline, variant.name)
        old, new = (evidence.graph(name) for name in sides)
        # XLA's instructions are not TensorFlow's ops, so their counts cannot be set side by side.
        alike = old and new and bool(old.xla_kernels) == bool(new.xla_kernels)
        counts = _differences(old.ops, new.ops, timed=False) if old and new and alike else []
        before, after = (_ms_by_op(folder, name) for name in sides)
        times = _differences(before, after, timed=True) if before and after else []
        if times or (variant.graph and variant.graph.change):
            sources = [f"{folder}:{name}" for name in sides]
            yield Why(variant, counts, times, f"numabench graph profile {shlex.join(sources)}")


def _ms_by_op(folder: Path, variant: str) -> dict[str, float]:
    path = profile_file(folder, variant)
    try:
        nodes = _PROFILE.validate_json(path.read_bytes()) if path.exists() else []
    except ValidationError:
        raise NumabenchError(
            f"{path}: the profile is damaged; delete it, or profile again"
        ) from None
    total: dict[str, float] = defaultdict(float)
    for node in nodes:
        total[node.op] += node.ms
    return total


def _differences(old: Mapping[str, float], new: Mapping[str, float], *, timed: bool) -> Rows:
    """Rows for the largest changes, then for the rest and the whole, so that columns add up."""

    def row(title: str, ops: list[str]) -> list[str | Cell]:
        before, after = (sum(side.get(op, 0) for op in ops) for side in (old, new))
        digits = 3 if timed else 0
        shift = round(after - before, digits)
        text = f"{shift:+.{digits}f}".replace("-", "−") if shift else "0"
        cell = Cell(text, "bad" if shift > 0 else "good") if timed and shift else Cell(text)
        return [title, f"{before:.{digits}f}", f"{after:.{digits}f}", cell]

    shifts = {op: abs(new.get(op, 0) - old.get(op, 0)) for op in sorted({*old, *new})}
    shown = sorted(filter(shifts.get, shifts), key=lambda op: -shifts[op])[:_MOST_OPS]
    if not shown and not timed:
        return []
    rest = [op for op in shifts if op not in shown]
    table = [row(op, [op]) for op in shown] + ([row("(other ops)", rest)] if rest else [])
    return [*table, row("(all ops)", list(shifts))]
