"""Comparing results value by value."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from numabench.answers.answer import Answer, Extent, Parts, Scale, array_of, is_float, joined
from numabench.answers.ties import explained_flips
from numabench.answers.tolerance import BLIND, Tolerance
from numabench.store.records import Match
from numabench.workloads.answers.cases import WEIGHTS
from numabench.workloads.answers.parts import TEXT, UNREAD, Part

_PLURALS = {"is": "are", "has": "have", "differs": "differ"}
_ONE_VALUE = 5
"""How many times the tolerance a single value may be off, since rounding errors have a tail."""
_DRIFTING = 0.01
"""An error of this share of the tolerance may outgrow it in one training step."""


class ResultPair(NamedTuple):
    """Two results that should be the same."""

    got: Parts
    wanted: Parts


class OutputVerdict(NamedTuple):
    """How one output compares. The error and the tolerance are shares of its signal."""

    name: str
    error: float = 0
    tolerance: float = 0
    fault: str | None = None
    flips: int = 0


def match_of(verdicts: Iterable[OutputVerdict]) -> Match:
    ranked = sorted(verdicts, key=lambda one: (one.fault is None, -one.error))
    if not ranked:
        return Match()
    differing: dict[str, str] = {}
    for verdict in ranked:
        if verdict.fault:
            differing.setdefault(verdict.name, verdict.fault)
    worst = ranked[0]
    return Match(worst.error, worst.tolerance, differing, sum(one.flips for one in ranked))


def its(name: str, verb: str) -> str:
    """The start of a sentence about an output, as in "its loss is" and "its weights are"."""
    return f"its {name} {_PLURALS[verb] if name == WEIGHTS else verb}"


def off_by(name: str, error: float, tolerance: float, *, one_value: bool = False) -> str:
    subject = f"a value of its {name} is" if one_value else its(name, "is")
    scale = "a step changes them" if name == WEIGHTS else "it varies with the input"
    return (
        f"{subject} off by {100 * error:,.2f}% of how much {scale}, where "
        f"{100 * tolerance:,.2f}% is allowed"
    )


def compare(
    pairs: list[ResultPair], reference: Answer, tolerance: Tolerance, *, spot_check: bool = False
) -> list[OutputVerdict]:
    """A verdict for each output that is wrong, or in which an error would show.

    `reference` gives the scale of each output. A `spot_check` has too few batches for an average
    to mean much, so it is held only to what the whole sample allows any one batch.
    """
    verdicts, alike = [], defaultdict(list)
    for pair in pairs:
        for name in pair.wanted | pair.got:
            if fault := _other_form(name, pair.got.get(name), pair.wanted.get(name)):
                verdicts.append(OutputVerdict(name, 1, fault=fault))
            elif pair.wanted[name].data:
                alike[name].append(pair)
    for name, own in alike.items():
        scale = reference.scales.get(name) or reference.scale_of(name, [own[0].wanted[name]])
        if reference.is_continuous(pair.wanted[name] for pair in own):
            jitter = reference.jitter_of(name)
            verdicts += _compare_floats(name, own, scale, tolerance, jitter, spot_check)
        else:
            verdicts += _compare_labels(name, own, scale, tolerance, reference, spot_check)
    return verdicts


def before_drift(
    pairs: list[ResultPair], reference: Answer, tolerance: Tolerance
) -> list[ResultPair]:
    """The successive steps up to where rounding has grown too large to tell from a fault.

    A step that trains magnifies the rounding of those before it. A fault comes all at once.
    """
    drifting = False
    for position, pair in enumerate(pairs):
        verdicts = compare([pair], reference, tolerance)
        if any(verdict.fault for verdict in verdicts):
            return pairs[:position] if drifting else pairs
        drifting = any(one.error > _DRIFTING * one.tolerance for one in verdicts)
    return pairs


def _other_form(name: str, got: Part | None, wanted: Part | None) -> str | None:
    if got is None:
        return f"{its(name, 'is')} missing"
    if wanted is None:
        return f"{its(name, 'is')} not in the baseline's answer"
    if _kind(got) != _kind(wanted):
        return f"{its(name, 'is')} {_kind(got)} in place of {_kind(wanted)}"
    if array_of(got).shape != array_of(wanted).shape:
        return f"{its(name, 'has')} the shape {list(got.shape)} in place of {list(wanted.shape)}"
    return None


def _kind(part: Part) -> str:
    return {TEXT: "text", UNREAD: "an unknown object"}.get(part.dtype, "numbers")


def _compare_floats(
    name: str,
    pairs: list[ResultPair],
    scale: Scale,
    tolerance: Tolerance,
    jitter: float | None,
    spot_check: bool,
) -> Iterator[OutputVerdict]:
    """Compare an output's RMS error, and then its largest single error, with the tolerance."""
    got, wanted = (joined(pair[side][name] for pair in pairs) for side in (0, 1))
    error = Extent.of(np.subtract(got, wanted, dtype=float))
    jitter = jitter and jitter / math.sqrt(scale.values)
    allowed = tolerance.distance(scale.signal.rms, scale.size.rms, jitter)
    allowed_peak = _ONE_VALUE * tolerance.distance(scale.signal.peak, scale.size.peak, jitter)
    unit, peak_unit = (
        signal or size or 1 for signal, size in zip(scale.signal, scale.size, strict=True)
    )
    shares = error.rms / unit, allowed / unit
    if error.rms > allowed and not spot_check:
        yield OutputVerdict(name, *shares, off_by(name, *shares))
    elif error.peak > allowed_peak:
        shares = error.peak / peak_unit, allowed_peak / peak_unit
        yield OutputVerdict(name, *shares, off_by(name, *shares, one_value=True))
    elif allowed < BLIND * scale.signal.rms:
        yield OutputVerdict(name, *shares)


def _compare_labels(
    name: str,
    pairs: list[ResultPair],
    scale: Scale,
    tolerance: Tolerance,
    reference: Answer,
    spot_check: bool,
) -> Iterator[OutputVerdict]:
    """Compare integers, booleans or text, which may differ only where a near tie has flipped."""
    count = flips = unexplained = 0
    may_be_rounding = True
    for got, wanted in pairs:
        flipped = array_of(got[name]) != array_of(wanted[name])
        count += flipped.size
        if flipped.any():
            scores = [
                (got[key], part)
                for key, part in wanted.items()
                if is_float(part) and not _other_form(key, got.get(key), part)
            ]
            # Floats that agree to the last bit show that no rounding came between the two.
            may_be_rounding &= not scores or any(ours != theirs for ours, theirs in scores)
            flips += int(flipped.sum())
            unexplained += int((flipped & ~explained_flips(flipped.shape, scores)).sum())
    allowed = tolerance.flips(max(count, scale.values) if spot_check else count) * may_be_rounding
    if unexplained > allowed:
        fault = f"{its(name, 'differs')} in {flips:,} of {count:,} values"
        yield OutputVerdict(name, flips / count, allowed / count, fault)
    elif scale.signal.peak or not reference.contrast:
        yield OutputVerdict(name, flips=flips)
