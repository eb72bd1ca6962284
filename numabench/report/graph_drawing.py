"""A graph's outline as Graphviz draws it."""

from pathlib import Path

import graphviz

from numabench.analysis.checks.graph_changes import PLUMBING
from numabench.errors import NumabenchError, abridged, unknown
from numabench.graph.scopes import Box, Outline

_FORMATS = ("svg", "png", "pdf", "dot")
_COSTLY = ("Conv", "MatMul", "Einsum", "Pool", "Fused", "Xla")
_OPS_NAMED = 3
_LONGEST = 60


def draw(outline: Outline, path: Path) -> Path:
    """Draw the outline, and return the file, which holds DOT if Graphviz is not installed."""
    drawing = graphviz.Digraph(
        graph_attr={"ranksep": "0.25"},
        node_attr={"shape": "box", "style": "rounded,filled", "fontname": "sans", "fontsize": "10"},
    )
    for number, box in enumerate(outline.boxes):
        fill = "#dbe9f6" if sum(box.ops.values()) > 1 else "#ffffff"
        drawing.node(str(number), _label(box), fillcolor=fill)
    drawing.edges((str(source), str(target)) for source, target in outline.edges)
    if (kind := format_of(path)) != "dot":
        try:
            path.write_bytes(drawing.pipe(format=kind))
            return path
        except graphviz.ExecutableNotFound:
            path = path.with_suffix(".dot")
    path.write_text(drawing.source, encoding="utf-8")
    return path


def format_of(path: Path) -> str:
    kind = path.suffix.lower().removeprefix(".")
    if kind not in _FORMATS:
        raise NumabenchError(f"{path}: {unknown('format', kind, _FORMATS)}")
    return kind


def _rank(op: str) -> tuple[bool, bool]:
    return not any(word in op for word in _COSTLY), op in PLUMBING


def _label(box: Box) -> str:
    computing_first = sorted(box.ops.items(), key=lambda item: _rank(item[0]))
    counted = [f"{count} {op}" if count > 1 else op for op, count in computing_first]
    ops = abridged(counted, _OPS_NAMED)
    scope = box.scope if len(box.scope) <= _LONGEST else f"...{box.scope[-_LONGEST:]}"
    # Graphviz reads entities even in plain labels, and has no use for control characters.
    lines = ("".join(filter(str.isprintable, line)).replace("&", "&amp;") for line in (scope, ops))
    return str(graphviz.nohtml("\\n".join(map(graphviz.escape, lines))))
