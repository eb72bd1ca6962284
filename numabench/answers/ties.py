"""Finding the labels that rounding can have flipped, from the scores that come with them."""

import numpy as np

from numabench.answers.answer import Array, array_of
from numabench.workloads.answers.parts import Part


def explained_flips(shape: tuple[int, ...], scores: list[tuple[Part, Part]]) -> Array:
    """For labels of this shape, where two ranked scores are nearer than rounding has moved them.

    `scores` has each float output of the two sides. It ranks along its last axis, and the labels
    name either its best entry or its best few.
    """
    explained = np.zeros(shape, bool)
    for ours, theirs in scores:
        got, wanted = array_of(ours).astype(float), array_of(theirs).astype(float)
        if not wanted.ndim or wanted.shape[-1] < 2:
            continue
        moved = np.abs(got - wanted).max(axis=-1, keepdims=True)
        gaps = np.diff(np.sort(wanted))[..., ::-1]
        tied = (gaps <= 2 * moved) & (moved > 0)
        never = np.zeros_like(moved, bool)
        near = np.concatenate([tied, never], -1) | np.concatenate([never, tied], -1)
        if wanted.shape[:-1] == shape:
            explained |= near[..., 0]
        elif shape and wanted.shape[:-1] == shape[:-1] and shape[-1] <= wanted.shape[-1]:
            explained |= near[..., : shape[-1]]
    return explained
