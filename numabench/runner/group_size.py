"""How many trials can be resident together."""

import math
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from numabench.machine.conditions.free_resources import FreeResources
from numabench.machine.topology import Gpu
from numabench.plan.records import Planned

MOST_TRIALS = 12
_USABLE = 0.85
_FILES_OF_INSTANCE = 2
"""The runner's open files for each instance: a socket to it, and one to its parent."""
_FILES_OF_RUNNER = 32


@dataclass(frozen=True)
class ResourceNeed:
    """What one instance takes."""

    memory_mib: float
    threads: int
    gpu_mib: float = 0
    """What all instances together take on each of their cards."""


def fits(members: list[Planned], needs: dict[str, ResourceNeed], free: FreeResources) -> bool:
    """Whether these fit together. One that has not run yet counts as the largest that has."""
    guess = max(needs.values(), key=lambda need: need.memory_mib, default=ResourceNeed(0, 0))
    memory_mib = threads = 0.0
    bound: Counter[int] = Counter()
    for variant in members:
        searched = variant.largest and ResourceNeed(variant.largest.peak_mib, guess.threads)
        need = needs.get(variant.name, searched or guess)
        for instance in variant.instances:
            memory_mib += need.memory_mib
            threads += need.threads
            for node in instance.memory.nodes:
                bound[node] += round(need.memory_mib / len(instance.memory.nodes))
    # Trials without a policy may sit on any node, and take their share of the bound ones' room.
    loose_mib = (memory_mib - bound.total()) / max(1, sum(map(bool, free.node_mib.values())))
    return (
        len(members) <= MOST_TRIALS + 1
        and memory_mib <= _USABLE * free.memory_mib
        and files_needed(members) <= free.files
        and threads <= _USABLE * free.threads
        and all(mib + loose_mib <= _USABLE * free.node_mib[node] for node, mib in bound.items())
    )


def files_needed(variants: list[Planned]) -> int:
    return _FILES_OF_RUNNER + _FILES_OF_INSTANCE * sum(len(one.instances) for one in variants)


def fits_on_cards(
    members: list[Planned],
    needs: dict[str, ResourceNeed],
    room_mib: dict[Gpu, float],
    solitary: Collection[str],
) -> bool:
    """Whether these fit on the cards that they share. The `solitary` ones can share none."""
    guess_mib = max((needs[v.name].gpu_mib for v in members if v.name in needs), default=0)

    def need_mib(variant: Planned) -> float:
        if variant.largest or variant.name in solitary:
            return math.inf
        return needs[variant.name].gpu_mib if variant.name in needs else guess_mib

    for gpu, free_mib in room_mib.items():
        sharing = [need_mib(variant) for variant in members if gpu in variant.gpus]
        if len(sharing) > 1 and not sum(sharing) < _USABLE * free_mib:
            return False
    return True


def even_size(variants: int) -> int:
    """How many variants go into each group, so that the last group is not left with a few."""
    groups = -(-variants // MOST_TRIALS)
    return -(-variants // groups) if variants else 0
