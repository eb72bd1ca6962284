"""What NVML says of a trial's cards. It is asked between turns, never during a step that counts.

The driver averages utilisation and power over up to a second, and a turn is far shorter. So those
are read in a stretch of their own, in which the trial keeps its cards busy and nothing is timed.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from statistics import fmean

from numabench.machine.gpus.nvml import Card, Reading, mean_of_known
from numabench.machine.topology import Gpu
from numabench.readback.background import repeating
from numabench.store.records import GpuLoad, GpuUse

STRETCH_S = 2.0
_SETTLING_S = 1.0
_SAMPLE_EVERY_S = 0.02
_MEMORY_EVERY_S = 0.05

Samples = list[tuple[float, Reading]]


class GpuMeter:
    """Watches one card, from before a trial starts."""

    def __init__(self, gpu: Gpu, *, alone: bool) -> None:
        """Begin to watch. `alone` says that no other trial starts meanwhile."""
        self._card = Card(gpu.uuid)
        self._free_mib = self._card.free_mib() if alone else None
        self._own_mib = self._taken_mib = 0.0
        self._throttles: list[frozenset[str]] = []
        self.load: GpuLoad | None = None

    @property
    def driver_mib(self) -> float | None:
        return self._own_mib or (None if self._free_mib is None else self._taken_mib)

    def read_memory(self, pids: Iterable[int]) -> None:
        held = self._card.processes()
        self._own_mib = max(self._own_mib, sum(held.get(pid) or 0 for pid in pids))

    def read_taken(self) -> None:
        """Note how far free memory has shrunk, since in a container NVML may use other pids."""
        if self._free_mib is not None and (free_mib := self._card.free_mib()) is not None:
            self._taken_mib = max(self._taken_mib, self._free_mib - free_mib)

    def after_turn(self) -> None:
        self._throttles.append(self._card.throttles())

    def sample(self) -> tuple[float, Reading]:
        reading = self._card.read()
        self._throttles.append(reading.throttles)
        return time.monotonic(), reading

    def record(self) -> GpuUse:
        return GpuUse(
            driver_mib=self.driver_mib,
            throttles=tuple(sorted(frozenset().union(*self._throttles))),
            throttled_share=fmean(map(bool, self._throttles or [frozenset()])),
            load=self.load,
        )


@contextmanager
def watching_memory(meters: Sequence[GpuMeter], pids: Callable[[], list[int]]) -> Iterator[None]:
    """Sample memory while a trial starts, since a whole command has left the card by its end."""
    if not meters:
        yield
        return

    def read() -> None:
        own = pids()
        for meter in meters:
            meter.read_memory(own)
            meter.read_taken()

    with repeating(read, _MEMORY_EVERY_S):
        yield
    read()


@contextmanager
def sampling(meters: Sequence[GpuMeter]) -> Iterator[list[Samples]]:
    samples: list[Samples] = [[] for _ in meters]

    def sample() -> None:
        for meter, own in zip(meters, samples, strict=True):
            own.append(meter.sample())

    with repeating(sample, _SAMPLE_EVERY_S):
        yield samples
    sample()


def load_of(samples: Samples, steps_per_s: float, *, whole: bool) -> GpuLoad:
    """A card's mean figures, without the idle start of the stretch, unless the step is `whole`."""
    if samples and not whole:
        began, ended = samples[0][0], samples[-1][0]
        settled = began + min(_SETTLING_S, (ended - began) / 2)
        samples = [sample for sample in samples if sample[0] >= settled]
    readings = [reading for _, reading in samples]
    return GpuLoad(
        utilisation=mean_of_known(reading.utilisation for reading in readings),
        clock_mhz=mean_of_known(reading.clock_mhz for reading in readings),
        power_w=_metered_w(samples) or mean_of_known(reading.power_w for reading in readings),
        steps_per_s=steps_per_s,
    )


def _metered_w(samples: Samples) -> float | None:
    """The mean power by the energy counter, from its first jump to its last."""
    counts = [(at, reading.energy_j) for at, reading in samples if reading.energy_j is not None]
    jumps = [now for before, now in pairwise(counts) if now[1] != before[1]]
    if len(jumps) < 2:
        return None
    (began, first_j), (ended, last_j) = jumps[0], jumps[-1]
    return (last_j - first_j) / (ended - began)
