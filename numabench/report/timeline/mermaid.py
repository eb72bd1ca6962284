"""The sequence diagram as Mermaid text."""

import re

from numabench.report.text.names import labels
from numabench.report.timeline.sequence import Diagram, Loop, Note, Order


def as_mermaid(diagram: Diagram) -> str:
    lines = ["participant runner"]
    for lane, name in enumerate(labels(diagram.lanes, width=24)):
        lines.append(f"participant t{lane} as {'<br/>'.join(map(_as_text, name.splitlines()))}")
    across = f"runner,t{len(diagram.lanes) - 1}" if diagram.lanes else "runner"
    for row in diagram.rows:
        match row:
            case Note():
                lines.append(f"Note over {across}: {row.text}")
            case Loop():
                lines += [f"loop {row.text}", *(f"    {_arrow(one)}" for one in row.orders), "end"]
            case Order():
                lines.append(_arrow(row))
    return "sequenceDiagram\n" + "".join(f"    {line}\n" for line in lines)


def _arrow(order: Order) -> str:
    return f"runner->>t{order.lane}: {order.text}"


def _as_text(name: str) -> str:
    """A name with its special characters written as `#59;`, so Mermaid sees no syntax in it."""
    return re.sub(r"[^\w =,.+…()-]|^ ", lambda found: f"#{ord(found[0])};", name)
