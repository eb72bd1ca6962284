"""The CUDA contexts that a workload has opened, whichever framework opened them.

Nothing here loads or starts CUDA. TensorFlow, PyTorch, JAX and CuPy all work in a device's primary
context, so waiting for that is waiting for every stream of theirs.
"""

from __future__ import annotations

import ctypes
import os
from ctypes import byref, c_int, c_void_p
from typing import Any, NamedTuple


class Context(NamedTuple):
    ordinal: int
    """The device's number among those that this process sees."""
    uuid: str
    """32 hexadecimal digits."""
    handle: c_void_p


class Cuda:
    def __init__(self, library: Any, count: int) -> None:
        self._library = library
        self.contexts = [context for context in map(self._context, range(count)) if context]

    def _context(self, ordinal: int) -> Context | None:
        device, flags, active, handle = c_int(), c_int(), c_int(), c_void_p()
        self._call("cuDeviceGet", byref(device), ordinal)
        self._call("cuDevicePrimaryCtxGetState", device, byref(flags), byref(active))
        if not active:
            return None
        uuid = ctypes.create_string_buffer(16)
        self._call("cuDeviceGetUuid_v2", uuid, device)  # The first version hides a MIG slice.
        self._call("cuDevicePrimaryCtxRetain", byref(handle), device)
        return Context(ordinal, uuid.raw.hex(), handle)

    def wait(self) -> None:
        """Wait until the devices have finished all that they were given."""
        for context in self.contexts:
            self._call("cuCtxPushCurrent_v2", context.handle)
            self._call("cuCtxSynchronize")
            self._call("cuCtxPopCurrent_v2", byref(c_void_p()))

    def _call(self, function: str, *arguments: object) -> None:
        if status := getattr(self._library, function)(*arguments):
            name = ctypes.c_char_p()
            self._library.cuGetErrorName(status, byref(name))
            raise RuntimeError(f"{function}: {(name.value or b'%d' % status).decode()}")


def started() -> Cuda | None:
    """CUDA, if something in this process has started it."""
    try:
        library = ctypes.CDLL("libcuda.so.1", mode=os.RTLD_NOLOAD)
    except OSError:
        return None
    count = c_int()
    return None if library.cuDeviceGetCount(byref(count)) else Cuda(library, count.value)
