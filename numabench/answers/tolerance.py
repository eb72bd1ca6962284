"""How far rounding may move an answer."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from numabench.scenario.settings import Settings

BLIND = 0.5
"""A tolerance above this share of the signal is so wide that passing it proves nothing."""
_JITTERS = 3
_PRECISIONS = {
    # The share of the signal in inference and in training, and the share of the output itself.
    "float32": (1e-3, 2e-2, 2e-6),
    "float16": (2e-2, 0.2, 5e-4),
    "bfloat16": (0.1, 0.4, 4e-3),
    "int8": (0.25, 0.4, 4e-3),
}
_FINEST = _PRECISIONS["float32"]
_MIXED = {
    "auto_mixed_precision": "float16",
    "auto_mixed_precision_mkl": "bfloat16",
    "auto_mixed_precision_onednn_bfloat16": "bfloat16",
}


class Tolerance(NamedTuple):
    """How far two answers may differ, given the coarsest precision on either side."""

    precision: str
    training: bool

    @classmethod
    def between(
        cls, ours: Settings, theirs: Settings, file: str = "float32", *, one_model: bool = True
    ) -> "Tolerance":
        """The tolerance for two variants. `file` is the type that their model computes in.

        The sides of a gate need not be `one_model`. Within a runtime, a file repeats its own
        rounding, so its coarse type is no excuse for a change between them.
        """
        from_file = [file] * (one_model or ours.runtime != theirs.runtime)
        precision = coarsest([*precisions_of(ours), *precisions_of(theirs), *from_file])
        return cls(precision, ours.mode == "training")

    def at_least(self, *precisions: str) -> "Tolerance":
        return self._replace(precision=coarsest([self.precision, *precisions]))

    def distance(self, signal: float, size: float, jitter: float | None = None) -> float:
        """The distance allowed from values of this `size`, which inputs move by `signal`.

        Only weights have a `jitter`. They stay float32, but a model may magnify the rounding of
        their update, which then costs a multiple of what the jitter has shown.
        """
        share, rounding = _PRECISIONS[self.precision][self.training], _PRECISIONS[self.precision][2]
        if jitter is None:
            return share * signal + rounding * size
        magnified = _JITTERS * max(0, jitter - _FINEST[2] * size) * rounding / _FINEST[2]
        return share * signal + _FINEST[2] * size + magnified

    def flips(self, labels: int) -> int:
        """How many of `labels` integers, booleans or strings may differ through near ties."""
        expected = _PRECISIONS[self.precision][0] * labels
        # Ties in float32 are so rare that a small sample has none.
        return (
            int(expected) if self.precision == "float32" else min(math.ceil(expected), labels // 2)
        )


def coarsest(types: Iterable[str]) -> str:
    """The least precise of these types. Unlisted ones, such as float64, count as float32."""
    return max(["float32", *filter(_PRECISIONS.__contains__, types)], key=_PRECISIONS.__getitem__)


def precisions_of(settings: Settings) -> list[str]:
    """The types that a variant's settings make it compute in."""
    passes = settings.grappler if isinstance(settings.grappler, dict) else {}
    mixed = [precision for name, precision in _MIXED.items() if passes.get(name)]
    # A GPU multiplies float32 as TensorFloat-32, which has the digits of float16.
    return [settings.precision, *mixed, *(["float16"] if settings.on_gpu else [])]
