"""What a training step computed: its loss, and how it moved the weights."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from numabench.workloads.answers.cases import WEIGHTS, About, Case
from numabench.workloads.answers.parts import parts_of
from numabench.workloads.answers.recorder import Recorder
from numabench.workloads.answers.sketch import sketch
from numabench.workloads.spec import SEED

_SUMS = 251
"""How many sums stand for the weights, which are too many to hand over."""


class TrainingAnswer:
    """Records the first training step. In an untrained ResNet-50, a second has 80× the rounding."""

    def __init__(self, owner: Any, optimizer: Any, step: Callable[[], object]) -> None:
        self._weights = list(owner.trainable_variables)
        self._state = [*getattr(owner, "variables", self._weights), *_variables_of(optimizer)]
        self._step = step
        self._start: list[Any] = []

    def prepare(self) -> None:
        self._start = [variable.numpy() for variable in self._state]

    def record(self, recorder: Recorder, loss: Any, pool: int) -> None:
        after = self._sketch()
        for variable in self._state:
            variable.assign(self._start.pop(0))
        before = self._sketch()
        self._nudge()
        self._step()
        jitter = float(np.nan_to_num(np.linalg.norm(self._sketch() - after)))
        recorder.write(About(pool=pool, jitter=jitter))
        recorder.write(Case("contrast", parts_of(0.0, "loss") | parts_of(before, WEIGHTS)))
        recorder.write(Case("sample", parts_of(loss, "loss") | parts_of(after, WEIGHTS)))

    def record_late(self, recorder: Recorder) -> None:
        recorder.write(Case("late", parts_of(self._step(), "loss")))

    def _nudge(self) -> None:
        """Change the last bit of each weight, as any other order of summing would."""
        random = np.random.default_rng(SEED)
        for variable in self._weights:
            value = variable.numpy()
            if value.dtype == np.float32:
                signs = 2 * random.integers(0, 2, value.shape, np.int8) - 1
                variable.assign(value + np.float32(2**-23) * value * signs)

    def _sketch(self) -> Any:
        return sketch((variable.numpy() for variable in self._weights), _SUMS)


def _variables_of(optimizer: Any) -> Any:
    """An optimizer's variables. Keras 2's older ones have a method in place of the list."""
    return optimizer.variables if isinstance(optimizer.variables, list) else optimizer.variables()
