"""The plan of one side of a check or a bisection, made from that side's own scenario and files."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from numabench.errors import NumabenchError
from numabench.machine.discovery.tools import LocalTools
from numabench.machine.topology import Topology
from numabench.plan.files import tree_of
from numabench.plan.planner import Plan, make_plan
from numabench.plan.records import Planned, Tree
from numabench.scenario.reading import Scenario
from numabench.scenario.starter import is_workload, read_bare
from numabench.sides.side import Side


@dataclass(frozen=True)
class SidePlanner:
    source: str
    """The scenario's file, or a bare model, as the user gave it."""
    today: Scenario
    topology: Topology

    def file_in(self, side: Side) -> Path | None:
        """Where the side has the scenario's file, unless that is no part of the repository."""
        path = Path(self.source).parent.resolve() / Path(self.source).name
        if is_workload(self.source) or not path.is_relative_to(side.repository):
            return None
        return side.place_of(path)

    def plan(
        self, side: Side, overrides: Sequence[str], only: Sequence[str], file: Path | None
    ) -> Plan:
        """Build the side and plan in it. Without a `file`, it follows today's scenario."""
        try:
            scenario = read_bare(str(file) if file else self.source, overrides)
        except NumabenchError as error:
            raise NumabenchError(str(error).replace(f"{side.root}/", "")) from None
        # A side from before the scenario had these keys needs them all the same.
        gate, today = scenario.gate, self.today.gate
        shared = today.shared + tuple(filter(self._is_there, gate.shared))
        tree = replace(tree_of(scenario), build=gate.build or today.build, shared=shared)
        side.furnish(tree)
        in_side = replace(scenario, directory=side.directory)
        try:
            plan = make_plan(in_side, self.topology, LocalTools(self.topology), only)
        except NumabenchError as error:
            raise NumabenchError(side.explained(str(error))) from None
        return replace(plan, variants=tuple(_in(side, tree, one) for one in plan.variants))

    def _is_there(self, name: str) -> bool:
        return (self.today.directory / Path(name).expanduser()).exists()


def _in(side: Side, tree: Tree, variant: Planned) -> Planned:
    revision = variant.settings.revision or side.commit
    settings = variant.settings.model_copy(update={"revision": revision})
    reason = variant.reason and variant.reason.replace(f"{side.root}/", f"{side.repository}/")
    return replace(variant, settings=settings, tree=tree, reason=reason)
