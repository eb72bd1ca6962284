"""What every step in TensorFlow's runtime can show: its graph, and its time by op."""

from __future__ import annotations

from typing import Any

from numabench.graph import Graph
from numabench.workloads.inputs.pool import Batch
from numabench.workloads.spec import Fields, OpTimes, Workload
from numabench.workloads.tensorflow import exporting
from numabench.workloads.tensorflow.graphs import capture
from numabench.workloads.tensorflow.profiles import ops


class TensorFlowStep(Workload):
    def named_outputs(self, batch: Batch) -> dict[str, Any]:
        return exporting.named(self.compute(batch)[0])

    def capture_graph(self, paths: list[str], xla: bool, weights: bool) -> Fields | None:
        kernels = capture.count_xla_kernels(self.step) if xla else None
        traced, ran = self._graphs()
        if not ran:
            return None
        facts = capture.save(capture.as_one(traced, weights=weights), ran, paths, kernels)
        return facts | self._further_facts(ran)

    def _graphs(self) -> tuple[list[Any], Graph]:
        traced, ran = capture.graphs_of(self.step)
        return traced, capture.as_one(ran)

    def _further_facts(self, ran: Graph) -> Fields:
        return {}

    def profile(self, steps: int) -> OpTimes:
        self.step()  # The first step after a pause has cold caches.
        return ops.time_ops(self.step, steps)
