"""Which devices CUDA shows this job, and in what order."""

import re
import subprocess
import sys
from collections.abc import Sequence

from numabench.machine.gpus.nvml import Device

# In a process of its own: one that has started CUDA cannot fork a child that uses it.
_ASK_CUDA = """
import ctypes, uuid
cuda, count, device = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.c_int()
cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(count))
for ordinal in range(count.value):
    name = ctypes.create_string_buffer(16)
    cuda.cuDeviceGet(ctypes.byref(device), ordinal)
    cuda.cuDeviceGetUuid_v2(name, device)
    print(uuid.UUID(bytes=name.raw))
"""


def visible_by_rule(devices: Sequence[Device], variable: str | None) -> list[Device]:
    """Read CUDA_VISIBLE_DEVICES as CUDA does, where its numbers follow the PCI addresses."""
    if variable is None:
        return list(devices)
    shown: list[Device] = []
    for word in variable.split(","):
        device = _named(word.strip(), devices)
        if device is None:  # A word that names no device ends the list.
            break
        if device in shown:  # And one that is named twice spoils it.
            return []
        shown.append(device)
    return shown


def _named(word: str, devices: Sequence[Device]) -> Device | None:
    """The device that one word of CUDA_VISIBLE_DEVICES names; for a MIG card, its first slice."""
    if number := re.match(r"\+?\d{1,9}", word):
        cards = sorted({device.pci for device in devices})[int(number[0]) :]
        return next((device for device in devices if [device.pci] == cards[:1]), None)
    if not word.startswith(("GPU-", "MIG-")):
        return None
    matches: dict[str, Device] = {}
    for device in devices:
        for name in filter(None, (device.uuid, *device.aliases)):
            if name.lower().startswith(word.lower()):
                matches.setdefault(name, device)
    return next(iter(matches.values())) if len(matches) == 1 else None


def visible_to_cuda(devices: Sequence[Device]) -> list[Device]:
    """The devices in the order that CUDA itself reports. Asking it takes a second."""
    asked = subprocess.run([sys.executable, "-I", "-c", _ASK_CUDA], capture_output=True, text=True)
    return [
        device
        for uuid in asked.stdout.split()
        for device in devices
        if device.uuid and device.uuid.endswith(uuid)
    ]
