"""The sequence diagram as SVG."""

from itertools import accumulate

from numabench.report.html import render
from numabench.report.text.names import labels
from numabench.report.timeline.sequence import Diagram, Loop, Note, Order, Row

_WIDTH, _RUNNER_X, _HEAD, _LINE = 860, 50, 64, 24


def as_svg(diagram: Diagram) -> str:
    *tops, bottom = accumulate(map(_height, diagram.rows), initial=_HEAD)
    pitch = (_WIDTH - 2 * _RUNNER_X) // max(len(diagram.lanes), 1)
    return render(
        "timeline.svg",
        width=_WIDTH,
        height=bottom + 8,
        line=_LINE,
        runner_x=_RUNNER_X,
        pitch=pitch,
        lane_x=[2 * _RUNNER_X + pitch * lane + pitch // 2 for lane in range(len(diagram.lanes))],
        lanes=labels(diagram.lanes, pitch // 8, lines=3),
        rows=[(type(row).__name__, row, top) for row, top in zip(diagram.rows, tops, strict=True)],
    )


def _height(row: Row) -> int:
    match row:
        case Note():
            return _LINE + 12
        case Loop():
            return _LINE * (len(row.orders) + 1) + 10
        case Order():
            return _LINE
