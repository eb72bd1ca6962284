"""What a backend is given, and what it gives back."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Protocol

from numabench.errors import NumabenchError
from numabench.workloads.answers.cases import About
from numabench.workloads.work import UncountedError, Work

if TYPE_CHECKING:
    from pathlib import Path

    from numabench.workloads.answers.recorder import Recorder
    from numabench.workloads.exporting import Exported
    from numabench.workloads.inputs.pool import Batch, Pool

SEED = 0
LogProgress = Callable[[str], None]
Fields = dict[str, Any]
"""The fields of one of the records in `store.records`, which a trial cannot import."""
OpTimes = list[tuple[str, str, float]]
"""The name, type and milliseconds of each op."""


class UnsupportedError(Exception):
    """The runtime cannot do what the variant asks. The message is the reason for the skip."""


class Spec(SimpleNamespace):
    """Every setting of a variant, under its own name, and what the plan has made of them."""

    source: str
    replicas: int
    ranks: int
    rank: int
    """This process's number among the `ranks` of one training job."""
    step_code: str
    """The recipe's code that defines `compile_step`, or `load_model` for another runtime."""
    converted: str | None
    """The folder of the model that was converted for this backend."""
    threads: int | None
    prepared_sizes: list[int]
    """The numbers of requests for which steps are built."""
    first_row = 0
    """The row of an `.npz` or `.jsonl` file at which the pool begins."""

    def changed(self, **settings: Any) -> Spec:
        return Spec(**{**vars(self), **settings})


class Workload:
    """What a trial steps. Each backend overrides what its runtime can show."""

    items: float | None = None
    """Items in a step, where that is not the batch."""
    unit = "items"
    unused: Sequence[str] = ()
    """Settings that cannot reach this workload."""
    has_own_step = False
    note: str | None = None
    """What numabench chose on the user's behalf."""
    first_calls_s = 0.0
    """Time already spent calling the model, which belongs with the first step."""
    tensorflow_on_import = False
    """Whether a user's file had loaded TensorFlow before its function was called."""
    pool: Pool | None = None
    """The batches that the step cycles through, if numabench has made them."""
    about_answer = About()
    calibration_rows: Collection[str] = ()
    """The digest of each row that its quantiser has seen."""

    def __init__(self, step: Callable[[], Any]) -> None:
        self.step = step

    def add_note(self, note: str | None) -> None:
        self.note = "; ".join(filter(None, [self.note, note])) or None

    def resized(self, spec: Spec) -> Workload:
        """The same model for as many merged requests as fill the batch of `spec`.

        It shares the weights if the runtime can.
        """
        raise NumabenchError("its step has only one size")

    def on_other_rows(self, spec: Spec) -> Workload:
        """The same model, with a pool of the `inputs` of `spec` from its `first_row` on."""
        return self.resized(spec)

    def runtime_effect(self) -> Fields | None:
        """What took effect in a runtime other than TensorFlow's."""
        return None

    def compute(self, batch: Batch) -> list[Any]:
        """Each replica's result for a batch like those of `pool`."""
        raise NotImplementedError

    def named_outputs(self, batch: Batch) -> dict[str, Any]:
        """The result for such a batch, under the names that its outputs have in every runtime."""
        raise NotImplementedError

    def prepare_answer(self) -> None:
        """Get ready, before the first step, for a call of `record_answer` after it."""

    def record_answer(self, recorder: Recorder, first_result: Any) -> None:
        """Record what it computes, before any step is timed."""
        if self.pool:
            recorder.sample_pool(self.pool, self.compute, self.about_answer)

    def record_merged(self, recorder: Recorder, size: int, merged: Workload) -> None:
        """Record what its `resized` form computes for `size` requests at once."""
        if self.pool and merged.pool:
            recorder.sample_merged(size, (merged.pool, merged.compute), (self.pool, self.compute))

    def record_late_answer(self, recorder: Recorder) -> None:
        """Record what it computes now, after all its turns."""
        if self.pool:
            recorder.write(self.about_answer._replace(pool=len(self.pool)))
            recorder.add("late", self.compute(self.pool.batch(0)))

    def export(self, folder: Path, *, merges: bool) -> Exported:
        """Write the model as numabench's server loads it, with an open batch if that `merges`."""
        raise NumabenchError("it has no model file that runs without numabench")

    def capture_graph(self, paths: list[str], xla: bool, weights: bool) -> Fields | None:
        """Save the graph before and after optimisation, if there is one, and describe it."""
        return None

    def profile(self, steps: int) -> OpTimes:
        """The time that each op takes in a step, over this many."""
        raise NumabenchError("it runs no op in TensorFlow's runtime, so there is none to profile")

    def count_work(self) -> Work:
        """Count what one step computes and reads."""
        raise UncountedError("its step is not a model's graph, so its ops are not counted")


class Backend(Protocol):
    """A module that loads and steps models in one runtime."""

    def load(self, spec: Spec) -> Workload: ...
