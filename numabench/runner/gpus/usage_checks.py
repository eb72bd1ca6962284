"""Checks on the cards: that a trial uses those it was given, and that nobody else does."""

import time
from collections.abc import Iterable, Sequence

from numabench.machine.gpus.nvml import Card
from numabench.machine.topology import Gpu
from numabench.plan.records import Notice
from numabench.runner.processes.failures import TrialError, UnavailableError
from numabench.store.records import Effect

_RELEASE_S = 1


def confirm_use(gpus: Sequence[Gpu], effect: Effect | None, *, whole: bool) -> None:
    """Fail a trial that left a card unused. For a `whole` command, NVML checks that later."""
    unused = [gpu for gpu in gpus if not effect or not effect.on(gpu)]
    if not unused:
        return
    if effect and not effect.gpus and effect.tensorflow and effect.tensorflow.gpu_fault:
        raise UnavailableError(effect.tensorflow.gpu_fault)
    if not whole:
        raise TrialError(
            f"its first step did not use gpu:{unused[0].index} ({unused[0].pci}); move the "
            "workload's tensors there, or correct 'device'"
        )


def other_processes_warning(gpus: Iterable[Gpu]) -> Notice | None:
    """Warn of other processes on these cards. No trial may be alive, or it would count too."""
    for gpu in gpus:
        card = Card(gpu.uuid)
        if not card.processes():
            continue
        time.sleep(_RELEASE_S)  # The driver may still be clearing up after the last trial.
        if held := card.processes():
            held_mib = sum(filter(None, held.values()))
            return Notice(
                "gpu-shared",
                None,
                f"other processes are on gpu:{gpu.index} (id {', '.join(map(str, held))}, holding "
                f"{held_mib:.0f} MiB), and their work counts in its times and power; use a free "
                "card, which nvidia-smi shows",
            )
    return None
