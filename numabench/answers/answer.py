"""What one instance computed, as arrays."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from numabench.answers.tolerance import coarsest
from numabench.workloads.answers.cases import WEIGHTS, About, Case
from numabench.workloads.answers.parts import TEXT, UNREAD, Part

Array = NDArray[Any]
Parts = dict[str, Part]
_HELD_AS = {TEXT: "uint64", UNREAD: "float32", "bfloat16": "float32"}


def array_of(part: Part) -> Array:
    """The values of one output as an array. Complex numbers become pairs along a new axis."""
    values = np.frombuffer(part.data, _HELD_AS.get(part.dtype, part.dtype))
    if values.dtype.kind == "c":
        return values.view(values.real.dtype).reshape(*part.shape, 2)
    return values.reshape(part.shape)


def joined(parts: Iterable[Part]) -> Array:
    return np.concatenate([array_of(part).ravel() for part in parts])


def is_float(part: Part) -> bool:
    return "float" in part.dtype or "complex" in part.dtype


def first_not_finite(cases: Iterable[Case]) -> tuple[Case, str] | None:
    for case in cases:
        for name, part in case.parts.items():
            if is_float(part) and not np.isfinite(array_of(part)).all():
                return case, name
    return None


class Extent(NamedTuple):
    """How large some values are: their root mean square, and the largest in size."""

    rms: float
    peak: float

    @classmethod
    def of(cls, values: Array) -> "Extent":
        peak = float(np.abs(values).max(initial=0))
        return cls(peak * float(np.sqrt(np.mean(np.square(values / peak)))) if peak else 0, peak)


class Scale(NamedTuple):
    """What the errors in one output are measured against."""

    size: Extent
    signal: Extent
    """How far the output's values are from a trivial answer."""
    values: int


@dataclass
class Answer:
    about: About
    cases: list[Case]

    @classmethod
    def of(cls, records: Iterable[About | Case]) -> "Answer":
        records = list(records)
        about = next((one for one in records if isinstance(one, About)), About())
        return cls(about, [one for one in records if isinstance(one, Case)])

    def in_role(self, *roles: str) -> list[Case]:
        return [case for case in self.cases if case.role in roles]

    @cached_property
    def by_batch(self) -> dict[tuple[int, int], Parts]:
        """The first replica's outputs by merged size and batch, in the order computed."""
        found: dict[tuple[int, int], Parts] = {}
        for case in self.in_role("sample", "merged"):
            found.setdefault((case.size, case.batch), case.parts)
        return found

    @cached_property
    def sample(self) -> list[Parts]:
        return [parts for (size, _), parts in self.by_batch.items() if size == 1]

    @cached_property
    def contrast(self) -> Parts:
        return next((case.parts for case in self.in_role("contrast")), {})

    @cached_property
    def precision(self) -> str:
        """The coarsest type of the floats in this answer."""
        return coarsest(p.dtype for parts in self.sample for p in parts.values() if is_float(p))

    @cached_property
    def scales(self) -> dict[str, Scale]:
        outputs: dict[str, list[Part]] = defaultdict(list)
        for parts in self.sample:
            for name, part in parts.items():
                outputs[name].append(part)
        return {name: self.scale_of(name, parts) for name, parts in outputs.items()}

    def scale_of(self, name: str, parts: list[Part]) -> Scale:
        with np.errstate(all="ignore"):  # An answer that is not finite is sketched all the same.
            values = joined(parts).astype(float)
            origins = np.concatenate([self._origin(name, part) for part in parts])
            return Scale(Extent.of(values), Extent.of(values - origins), values.size)

    def _origin(self, name: str, part: Part) -> Array:
        """A trivial answer: the output for other inputs, or else the mean, or 0 for one value."""
        other, values = self.contrast.get(name), array_of(part).ravel()
        if other and other.shape == part.shape and np.isfinite(array_of(other)).all():
            return array_of(other).ravel()
        return np.full(values.size, values.mean(dtype=float) if values.size > 1 else 0)

    def jitter_of(self, name: str) -> float | None:
        return self.about.jitter if name == WEIGHTS else None

    def is_continuous(self, parts: Iterable[Part]) -> bool:
        """Whether these outputs are scores and not labels. A quantised model's bytes are."""
        is_quantised = self.about.precision == "int8"
        return any(is_float(one) or (is_quantised and one.dtype.endswith("int8")) for one in parts)

    def named_like(self, reference: "Answer") -> "Answer":
        """This answer under the reference's names, by position, since conversion loses names."""
        if (self.about.named and reference.about.named) or not reference.sample:
            return self
        names = list(reference.sample[0])
        cases = [
            case._replace(parts=dict(zip(names, case.parts.values(), strict=True)))
            if len(case.parts) == len(names)
            else case
            for case in self.cases
        ]
        return Answer(self.about, cases)
