"""What a training step computed: its loss, and how it moved the weights."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from numabench.workloads.answer import output, sketch
from numabench.workloads.spec import SEED


class TrainingAnswer:
    """Only one step counts: in an untrained ResNet-50, a second magnifies rounding 80 times."""

    def __init__(self, owner: Any, optimizer: Any, step: Callable[[], object]) -> None:
        self._weights = list(owner.trainable_variables)
        self._state = [*getattr(owner, "variables", self._weights), *_variables_of(optimizer)]
        self._step = step
        self._start: list[Any] = []

    def prepare(self) -> None:
        self._start = [variable.numpy() for variable in self._state]

    def __call__(self, loss: Any) -> dict[str, Any]:
        after = self._sketch()
        for variable in self._state:
            variable.assign(self._start.pop(0))
        before = self._sketch()
        self._nudge()
        self._step()
        jitter = float(np.nan_to_num(np.linalg.norm(self._sketch() - after)))
        weights = output(after, before, rounded=False) | {"jitter": jitter}
        return {"loss": output(sketch([loss]), 0), "weights": weights}

    def _nudge(self) -> None:
        """Change the last bit of each weight, as any other order of summing would."""
        random = np.random.default_rng(SEED)
        for variable in self._weights:
            value = variable.numpy()
            if value.dtype == np.float32:
                signs = 2 * random.integers(0, 2, value.shape, np.int8) - 1
                variable.assign(value + np.float32(2**-23) * value * signs)

    def _sketch(self) -> Any:
        return sketch(variable.numpy() for variable in self._weights)


def _variables_of(optimizer: Any) -> Any:
    """Keras 2's older optimizers have a method in place of the list."""
    return optimizer.variables if isinstance(optimizer.variables, list) else optimizer.variables()
