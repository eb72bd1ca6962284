"""`numabench graph order`, `node` and `draw`"""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from numabench.cli.graph.options import GraphArgument, GraphOverrides, GraphStage
from numabench.cli.options import Json
from numabench.cli.output.console import print_json, print_line, warn
from numabench.errors import NumabenchError, unknown

if TYPE_CHECKING:
    from numabench.graph import Edge, Graph

_LONGEST_ATTRIBUTE = 200


def _graph(source: str, settings: list[str] | None, stage: str | None) -> "Graph":
    from numabench.experiment.graph_source import GraphSource

    return GraphSource.parse(source, settings or ()).graph(stage)


def order(
    source: GraphArgument,
    stage: GraphStage = None,
    settings: GraphOverrides = None,
    as_json: Json = False,
) -> None:
    """List the nodes so that each comes after its inputs."""
    from numabench.graph import topological_order

    graph = _graph(source, settings, stage)
    names = topological_order(graph)
    if as_json:
        print_json(names)
    else:
        print_line("\n".join(f"{name}  {graph[name].op}" for name in names))


def node(
    source: GraphArgument,
    name: Annotated[str, Argument(metavar="NODE")],
    stage: GraphStage = None,
    settings: GraphOverrides = None,
    as_json: Json = False,
) -> None:
    """Show a node with its inputs, outputs and attributes."""
    graph = _graph(source, settings, stage)
    from numabench.graph.proto import attr_text

    found = graph.node(name)
    inputs, outputs = graph.inputs(name), graph.outputs(name)
    attrs = {key: attr_text(value)[:_LONGEST_ATTRIBUTE] for key, value in found.attrs.items()}
    if as_json:
        facts = {"name": found.name, "op": found.op, "device": found.device, "attrs": attrs}
        print_json(facts | {"inputs": [*map(_edge, inputs)], "outputs": [*map(_edge, outputs)]})
        return
    print_line(f"{found.name}  {found.op}  {found.device}".rstrip(), "bold")
    for edge in inputs:
        print_line(
            f"  {_port('input', edge.target_port)} <- {_end(graph, edge.source, edge.source_port)}"
        )
    for edge in outputs:
        print_line(
            f"  {_port('output', edge.source_port)} -> {_end(graph, edge.target, edge.target_port)}"
        )
    for key, text in attrs.items():
        print_line(f"  {key} = {text}")


def _edge(edge: "Edge") -> dict[str, object]:
    return edge._asdict()


def _port(side: str, port: int | None) -> str:
    return "control" if port is None else f"{side} {port}"


def _end(graph: "Graph", name: str, port: int | None) -> str:
    return f"{name}{'' if port is None else f':{port}'}  {graph[name].op}"


def draw(
    source: GraphArgument,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="An .svg, .png, .pdf or .dot.")
    ] = Path("graph.svg"),
    scope: Annotated[str, Option(metavar="PREFIX", help="Draw only the names that start so.")] = "",
    boxes: Annotated[int, Option(min=1, metavar="N", help="Collapse scopes down to so many.")] = 40,
    stage: GraphStage = None,
    settings: GraphOverrides = None,
    as_json: Json = False,
) -> None:
    """Draw the graph with Graphviz, its name scopes collapsed."""
    from numabench.graph.scopes import outline
    from numabench.report import graph_drawing

    graph_drawing.format_of(output)
    graph = _graph(source, settings, stage)
    drawn = outline(graph, boxes, scope.removesuffix("*"))
    if not drawn.boxes:
        known = [box.scope for box in outline(graph, boxes).boxes]
        raise NumabenchError(f"--scope: {unknown('scope', scope, known)}")
    written = graph_drawing.draw(drawn, output)
    if written != output:
        warn("Graphviz is missing, so this is DOT text; run: sudo apt-get install graphviz")
    if as_json:
        print_json({"file": str(written), **asdict(drawn)})
    else:
        print_line(str(written))
