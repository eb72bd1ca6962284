"""`numabench graph diff`, `passes` and `profile`"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

from numabench.cli.graph.options import (
    GraphArgument,
    GraphOverrides,
    GraphStage,
    OtherGraphArgument,
    Vary,
)
from numabench.cli.options import Json
from numabench.cli.output.console import print_json, print_line, print_table
from numabench.errors import NumabenchError, abridged

if TYPE_CHECKING:
    from numabench.experiment.graph_source import GraphSource, OpTime

_ROWS = 12
_CHANGES_NAMED = 3


def _sources(
    source: str, other: OtherGraphArgument, settings: GraphOverrides, vary: Vary
) -> "list[GraphSource]":
    """The graphs that the arguments name: the old and the new one, or a single one."""
    from numabench.experiment.graph_source import GraphSource

    first = GraphSource.parse(source, settings or ())
    if other or vary:
        second = GraphSource.parse(other or source, [*(settings or ()), *(vary or ())])
        # Any revision is older than the working tree.
        is_older = _names_revision(vary) and not _names_revision(settings) and not other
        return [second, first] if is_older else [first, second]
    if first.variant and (baseline := first.baseline()) != first:
        return [baseline, first]
    return [first]


def _names_revision(overrides: list[str] | None) -> bool:
    return any(one.removeprefix("base.").startswith("revision=") for one in overrides or ())


def diff(
    source: GraphArgument,
    other: OtherGraphArgument = None,
    vary: Vary = None,
    stage: GraphStage = None,
    settings: GraphOverrides = None,
    as_json: Json = False,
) -> None:
    """Show what was fused, folded, removed or added. One graph is compared before and after."""
    from numabench.graph.diff import diff, fingerprint

    sources = _sources(source, other, settings, vary)
    if stage and len(sources) <= 1:
        raise NumabenchError("--stage needs two graphs; give another source, or --vary")
    if len({one.is_file for one in sources}) > 1:
        stage = stage or "after"
    old, new = [s.graph(stage) for s in sources] if len(sources) > 1 else sources[0].stages()
    changes, same = diff(old, new), fingerprint(old) == fingerprint(new)
    changes = [] if same else changes
    if as_json:
        listed = [asdict(change) for change in changes]
        print_json({"identical": same, "nodes": [len(old), len(new)], "changes": listed})
        return
    if changes:
        print_table(
            ("change", "ops", "nodes"), [(c.kind, c.ops, c.count) for c in changes], numeric=[2]
        )
        print_line(f"{len(old)} nodes became {len(new)}.", "bold")
    else:
        how = "are identical" if same else "differ only in types, shapes, constants or wiring"
        print_line(f"The graphs {how}: {len(new)} nodes.", "bold")


def passes(source: GraphArgument, settings: GraphOverrides = None, as_json: Json = False) -> None:
    """Run Grappler's passes one after another, and show what each changes and costs."""
    from numabench.experiment.graph_source import GraphSource
    from numabench.graph.diff import diff

    graph = GraphSource.parse(source, settings or ()).graph("before", weights=True)
    from numabench.workloads.tensorflow.graphs.passes import pass_by_pass

    found, rows = [], [("(before)", "", len(graph), "")]
    for toggle, after, seconds in pass_by_pass(graph):
        changes = sorted(diff(graph, after), key=lambda change: -change.count)
        listed = [asdict(change) for change in changes]
        found.append({"pass": toggle, "ms": 1e3 * seconds, "nodes": len(after), "changes": listed})
        said = abridged([f"{c.kind} {c.count} {c.ops}" for c in changes], _CHANGES_NAMED)
        rows.append((toggle, said or "none", len(after), f"{1e3 * seconds:.0f}"))
        graph = after
    if as_json:
        print_json(found)
    else:
        print_table(("pass", "changes", "nodes", "ms"), rows, numeric=[2, 3])


def profile(
    source: GraphArgument,
    other: OtherGraphArgument = None,
    vary: Vary = None,
    settings: GraphOverrides = None,
    as_json: Json = False,
) -> None:
    """Show the time of a step by op type and by op, or the difference between two variants."""
    from numabench.experiment.graph_source import profile

    profiles = profile(_sources(source, other, settings, vary))
    tables = _tables(profiles)
    if as_json:
        print_json(
            {
                f"by_{key}": [{key: name, "ms": ms} for name, ms in rows]
                for key, rows in tables.items()
            }
        )
        return
    columns = ("old ms", "new ms", "change") if len(profiles) > 1 else ("ms",)
    for key, rows in tables.items():
        cells = [(name, *_cells(ms)) for name, ms in rows[:_ROWS]]
        print_table((key, *columns), cells, numeric=[1, 2, 3])
    totals = " and ".join(f"{sum(time.ms for time in times):.2f}" for times in profiles)
    print_line(f"All ops together take {totals} ms a step; those that run side by side each count.")


def show_slower_ops(profiles: "list[list[OpTime]]") -> None:
    """Print the ops that take longer in the second profile than in the first."""
    slower = [(name, *_cells(ms)) for name, ms in _tables(profiles)["op"] if ms[1] > ms[0]]
    if slower:
        print_line("\nThe ops that got slower:")
        print_table(("op", "old ms", "new ms", "change"), slower[:_ROWS], numeric=[1, 2, 3])
    else:
        print_line("No op got slower, so the time goes into Python or between ops.")


def _tables(profiles: "list[list[OpTime]]") -> dict[str, list[tuple[str, list[float]]]]:
    by_type: list[Counter[str]] = [Counter() for _ in profiles]
    by_op: list[Counter[str]] = [Counter() for _ in profiles]
    for times, types, ops in zip(profiles, by_type, by_op, strict=True):
        for time in times:
            types.update({time.op: time.ms})
            ops.update({time.name: time.ms})
    return {"type": _ranked(by_type), "op": _ranked(by_op)}


def _ranked(sides: Sequence[Counter[str]]) -> list[tuple[str, list[float]]]:
    """Sort by time, or by the change in time where there are two sides."""
    rows = {name: [float(side[name]) for side in sides] for side in sides for name in side}
    return sorted(rows.items(), key=lambda row: -abs(row[1][-1] - sum(row[1][:-1])))


def _cells(ms: list[float]) -> list[str]:
    return [f"{one:.2f}" for one in ms] + ([f"{ms[1] - ms[0]:+.2f}"] if len(ms) > 1 else [])
