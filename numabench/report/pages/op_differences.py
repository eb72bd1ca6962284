"""Why a variant differs from its baseline: the ops in its graph, and the time that they take."""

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
from numabench.store.folder import file_name

_MOST_OPS = 12

Rows = list[list[str | Cell]]


@dataclass(frozen=True)
class _NodeTime:
    op: str
    ms: float


_PROFILE = TypeAdapter(list[_NodeTime])


@dataclass(frozen=True)
class Why:
    variant: VariantSummary
    counts: Rows
    """An op type, its nodes in the baseline and in the variant, and the difference."""
    times: Rows
    """The same in ms for each step, if both were profiled."""
    command: str
    """What profiles them."""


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
    path = folder / "graphs" / f"{file_name(variant)}.profile.json"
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
    """The largest first, and then the rest and the whole, so that the columns add up."""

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
