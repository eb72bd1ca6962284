"""Answers in a form that is small enough to store, for comparing trials of different groups."""

import hashlib
import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import zip_longest

import numpy as np

from numabench.answers.answer import Answer, Array, Parts, array_of, is_float, joined
from numabench.answers.matching import OutputVerdict, its, match_of, off_by
from numabench.answers.tolerance import BLIND, Tolerance, coarsest
from numabench.store.records import Match, Output
from numabench.workloads.answers.parts import TEXT, Part, parts_of
from numabench.workloads.answers.sketch import sketch

Sketches = dict[str, Output]
_VERSION = 3
"""The version of sketches. Raise it when the sums, made-up batches or built-in weights change."""
_SUMS = 127
"""The length of a sketch. This many sums keep a distance to within about 6%."""
_GROWTH = 4
_MOST_OUTPUTS = 32
"""The most outputs that get their own sketch. The rest share one, so a record stays small."""
_MIXERS = (0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
"""The multipliers of SplitMix64's finaliser."""


def sketches_of(answer: Answer) -> Sketches:
    """A sketch of each output over all sampled batches, and over the first few of them."""
    precision = answer.precision
    answer = Answer(answer.about, [c._replace(parts=_few(c.parts)) for c in answer.cases])
    total, found = len(answer.sample), {}
    counts = {total, answer.about.least, *(_GROWTH**n for n in range(total.bit_length()))}
    for name in answer.scales:
        stages = [
            replace(_sketch_of(answer, name, parts), batches=count, precision=precision)
            for count in sorted(count for count in counts if count <= total)
            if (parts := [one[name] for one in answer.sample[:count] if name in one])
        ]
        found[name] = replace(stages[-1], shorter=tuple(stages[:-1]))
    return found


def _few(parts: Parts) -> Parts:
    """The first outputs as they are, and the floats, labels and shapes of the rest as three."""
    named = list(parts.items())
    few, further = dict(named[:_MOST_OUTPUTS]), [part for _, part in named[_MOST_OUTPUTS:]]
    for name, dtype, floats in (("floats", "float64", True), ("labels", "uint64", False)):
        if arrays := [array_of(one).ravel() for one in further if is_float(one) == floats]:
            values = np.concatenate(arrays, dtype=dtype, casting="unsafe")
            few[f"remainder of {name}"] = Part(dtype, values.shape, values.tobytes())
    shapes = [(name, part.shape) for name, part in named[_MOST_OUTPUTS:]]
    return few | parts_of(repr(shapes) if shapes else None, "remainder of shapes")


def _sketch_of(answer: Answer, name: str, parts: list[Part]) -> Output:
    values, continuous = joined(parts), answer.is_continuous(parts)
    sums = sketch([values if continuous else _scrambled(values)], _SUMS)
    finite = bool(np.isfinite(sums).all())
    form = repr([(part.shape, part.dtype == TEXT) for part in parts])
    jitter = answer.jitter_of(name)
    return Output(
        sketch=np.trim_zeros(sums, "b").tolist() if finite else [],
        signal=float(np.nan_to_num(answer.scales[name].signal.rms * math.sqrt(values.size))),
        finite=finite,
        rounded=jitter is None,
        jitter=jitter or 0,
        input_version=_VERSION,
        form=hashlib.sha256(form.encode()).hexdigest()[:16],
        labels=0 if continuous else values.size,
        model_precision=answer.about.precision,
    )


def _scrambled(labels: Array) -> Array:
    """A number of unit variance for each label, so that all unequal labels are as far apart."""
    bits = labels.astype(np.uint64)
    for mixer in _MIXERS:
        bits = (bits ^ bits >> np.uint64(30)) * np.uint64(mixer)
    return math.sqrt(12) * (bits / 2.0**64 - 0.5)


def are_of_one_release(*answers: Sketches) -> bool:
    return len({part.input_version for answer in answers for part in answer.values()}) <= 1


def model_precision(answer: Sketches) -> str:
    return coarsest(part.model_precision for part in answer.values())


def compare_sketches(answer: Sketches, reference: Sketches, tolerance: Tolerance) -> Match:
    """How an answer matches a reference. The match is empty if their versions differ."""
    if not are_of_one_release(answer, reference):
        return Match()
    return match_of(
        v for name in reference | answer for v in _compare(name, answer, reference, tolerance)
    )


def _compare(
    name: str, answer: Sketches, reference: Sketches, tolerance: Tolerance
) -> Iterator[OutputVerdict]:
    if name not in answer or name not in reference:
        yield OutputVerdict(name, 1, fault="it has other outputs than its baseline")
        return
    ours, theirs = (
        {s.batches: s for s in (*one[name].shorter, one[name])} for one in (answer, reference)
    )
    if not (shared := ours.keys() & theirs.keys()):  # Only some of their steps have this output.
        return
    got, wanted = ours[max(shared)], theirs[max(shared)]
    tolerance = tolerance.at_least(got.precision, wanted.precision)
    distance = math.hypot(*(a - b for a, b in zip_longest(got.sketch, wanted.sketch, fillvalue=0)))
    if (got.form, got.labels) != (wanted.form, wanted.labels):
        yield OutputVerdict(name, 1, fault=f"{its(name, 'has')} another shape or type")
    elif wanted.labels:
        flips, allowed = (
            min(math.ceil(distance**2 / 2), wanted.labels),
            tolerance.flips(wanted.labels),
        )
        fault = f"{its(name, 'differs')} in about {flips:,} of {wanted.labels:,} values"
        if flips > allowed:
            yield OutputVerdict(name, flips / wanted.labels, allowed / wanted.labels, fault)
        elif wanted.signal:
            yield OutputVerdict(name, flips=flips)
    else:
        size, jitter = math.hypot(*wanted.sketch), None if wanted.rounded else wanted.jitter
        limit, unit = tolerance.distance(wanted.signal, size, jitter), wanted.signal or size or 1
        shares = distance / unit, limit / unit
        if distance > limit:
            yield OutputVerdict(name, *shares, off_by(name, *shares))
        elif limit < BLIND * wanted.signal:
            yield OutputVerdict(name, *shares)
