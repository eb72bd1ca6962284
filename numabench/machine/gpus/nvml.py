"""What NVIDIA's management library says of the cards. Asking it starts no CUDA context."""

import ctypes
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from statistics import fmean
from typing import Any

_LIBRARY = "libnvidia-ml.so.1"
_MIB = 2**20
_SM_CLOCK = 1
# Of NVML's reasons for a lower clock, those that hold a busy card back.
_THROTTLES = {
    "power cap": 0x4,
    "hardware slowdown": 0x8,
    "temperature": 0x20 | 0x40,
    "power brake": 0x80,
}


class NoDriverError(Exception):
    """NVML cannot be used. The message says what is wrong with the driver."""


@dataclass(frozen=True)
class Device:
    """A card, or one MIG slice of a card."""

    pci: str
    uuid: str | None = None
    name: str | None = None
    memory_mib: int | None = None
    aliases: tuple[str, ...] = ()
    """The other names that CUDA_VISIBLE_DEVICES may use for a MIG slice."""


@dataclass(frozen=True)
class Reading:
    """A card's figures at one moment. Those that it does not support are `None`."""

    utilisation: float | None
    clock_mhz: float | None
    power_w: float | None
    energy_j: float | None
    throttles: frozenset[str]


@cache
def _nvml() -> Any:
    try:
        ctypes.CDLL(_LIBRARY)  # A host without it is spared the import.
    except OSError:
        raise NoDriverError(f"{_LIBRARY} is not installed") from None
    import pynvml

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError as error:
        raise NoDriverError(f"NVML says: {error}") from None
    return pynvml


def _ask(what: str, *arguments: object, then: Callable[[Any], Any] = lambda answer: answer) -> Any:
    nvml = _nvml()
    function = getattr(nvml, f"nvmlDeviceGet{what}", None)
    try:
        return then(function(*arguments)) if function else None
    except nvml.NVMLError:
        return None


def list_devices() -> list[Device]:
    """The devices that this job may open, in the order of their PCI addresses."""
    handles = (_ask("HandleByIndex", index) for index in range(_ask("Count") or 0))
    devices = [device for handle in handles if handle for device in _devices_of(handle)]
    return sorted(devices, key=lambda device: device.pci)


def _devices_of(card: Any) -> Iterator[Device]:
    # NVML pads the domain to eight digits, and sysfs to four.
    pci = _ask("PciInfo", card, then=lambda at: f"{at.domain:04x}:{at.bus:02x}:{at.device:02x}.0")
    whole = _describe(card, pci or "")
    if not _ask("MigMode", card, then=lambda modes: modes[0]):
        yield whole
        return
    for index in range(_ask("MaxMigDeviceCount", card) or 0):
        if part := _ask("MigDeviceHandleByIndex", card, index):
            path = f"{_ask('GpuInstanceId', part)}/{_ask('ComputeInstanceId', part)}"
            aliases = (f"MIG-{whole.uuid}/{path}", f"{whole.uuid}")
            yield replace(_describe(part, whole.pci), aliases=aliases)


def _describe(handle: Any, pci: str) -> Device:
    memory_mib = _ask("MemoryInfo", handle, then=lambda memory: memory.total // _MIB)
    return Device(pci, _ask("UUID", handle), _ask("Name", handle), memory_mib)


class Card:
    """The live figures of one device."""

    def __init__(self, uuid: str | None) -> None:
        try:
            self._handle = _ask("HandleByUUID", uuid)
        except NoDriverError:  # The plan was made on another host; its trial will say so.
            self._handle = None

    def _ask(self, what: str, *arguments: object, then: Callable[[Any], Any]) -> Any:
        return _ask(what, self._handle, *arguments, then=then) if self._handle else None

    def free_mib(self) -> float | None:
        free_mib: float | None = self._ask("MemoryInfo", then=lambda memory: memory.free / _MIB)
        return free_mib

    def takes_one_process(self) -> bool:
        return bool(self._ask("ComputeMode", then=bool))

    def processes(self) -> dict[int, float | None]:
        """The MiB that each process holds, by pid. In a container, pids may be the host's."""
        return {
            process.pid: process.usedGpuMemory and process.usedGpuMemory / _MIB
            for process in self._ask("ComputeRunningProcesses", then=list) or ()
        }

    def throttles(self) -> frozenset[str]:
        mask = self._ask("CurrentClocksEventReasons", then=int)
        if mask is None:  # Drivers before 535 have only the name that CUDA 14 is to remove.
            mask = self._ask("CurrentClocksThrottleReasons", then=int) or 0
        return frozenset(name for name, bits in _THROTTLES.items() if mask & bits)

    def read(self) -> Reading:
        return Reading(
            utilisation=self._ask("UtilizationRates", then=lambda rates: rates.gpu / 100),
            clock_mhz=self._ask("ClockInfo", _SM_CLOCK, then=float),
            power_w=self._ask("PowerUsage", then=lambda milliwatts: milliwatts / 1e3),
            energy_j=self._ask("TotalEnergyConsumption", then=lambda mj: mj / 1e3),
            throttles=self.throttles(),
        )


def mean_of_known(values: Iterable[float | None]) -> float | None:
    """The mean of the readings that are not `None`, if there are any."""
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
