"""Walks on large graphs, and what graphs and answers cost a run."""

import random
import timeit
from pathlib import Path

from benchmarks.harness import parser_for
from numabench import graph as g
from numabench.store.reading import read_run


def layered(size):
    """Each node reads two of the fifty before it, and every tenth waits on a third."""
    pick = random.Random(0)

    def near(number):
        return f"block{(other := pick.randrange(max(0, number - 50), number)) // 100}/n{other}"

    nodes = [g.Node("block0/n0", "Const")]
    for number in range(1, size):
        inputs = [f"block{(number - 1) // 100}/n{number - 1}", f"{near(number)}:1"]
        inputs += [f"^{near(number)}"] * (number % 10 == 0)
        nodes.append(g.Node(f"block{number // 100}/n{number}", "Add", tuple(inputs)))
    return nodes


def walks(nodes):
    graph = g.Graph(nodes)
    order = g.topological_order(graph)
    assert len(g.traverse(graph, order[:1])) == len(nodes)


def main():
    parser = parser_for(__doc__)
    parser.add_argument("runs", nargs="*", metavar="RUN")
    options = parser.parse_args()
    size = 100 if options.tiny else 10_000
    small, large = layered(size), layered(10 * size)
    pairs = [
        [timeit.timeit(lambda nodes=nodes: walks(nodes), number=1) for nodes in (small, large)]
        for _ in range(7)
    ]
    small_s, large_s = map(min, zip(*pairs, strict=True))
    print(f"{len(large):,} nodes: {large_s:.2f} s, {large_s / small_s:.1f} times {size:,}")
    for folder in options.runs:
        run = read_run(Path(folder))
        spans = [span for group in run.groups for trial in group.trials for span in trial.spans]
        checks = [trial.answer_check for group in run.groups for trial in group.trials]
        spent_s = {
            doing: sum(span.end_s - span.start_s for span in spans if span.doing == doing)
            for doing in ("graph", "answer")
        }
        spent_s["answer"] += sum(check.seconds for check in checks if check)
        for doing, seconds in spent_s.items():
            print(f"{folder}: {doing}s took {seconds:.1f} of {run.elapsed_s:.0f} s")


if __name__ == "__main__":
    main()
