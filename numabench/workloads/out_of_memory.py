"""Recognising, in the words of an error, which memory has run out."""

from __future__ import annotations

import re
from enum import Enum

_ALLOCATION_FAILED = re.compile(
    r"ResourceExhaustedError|RESOURCE_EXHAUSTED|OutOfMemoryError|OOM when allocating"
    r"|Dst tensor is not initialized|SameWorkerRecvDone unable to allocate"
    r"|CUDA error: out of memory|CUDA_ERROR_OUT_OF_MEMORY|cudaErrorMemoryAllocation"
    r"|CU(BLAS|DNN)_STATUS_\w*ALLOC(ATION)?_FAILED"
)
# cuDNN and cuBLAS allocate outside the framework's pool, and do not say why they could not start.
_LIBRARY_DID_NOT_START = re.compile(
    r"DNN library initialization failed|without BLAS support|No (DNN|BLAS|Blas) support"
    r"|CU(BLAS|DNN)_STATUS_NOT_INITIALIZED"
)
_WRONG_LIBRARY = re.compile(r"Loaded runtime CuDNN library")
_PINNED = re.compile(
    r"gpu_host_bfc|(not|to) allocate .*pinned host memory"
    r"|SameWorkerRecvDone unable to allocate.*device:GPU:\d+;\w+;[^;]*device:CPU"
)
_HOST = re.compile(r"by allocator (cpu|mklcpu)|\bMemoryError")


class Shortage(Enum):
    HOST = "host"
    PINNED = "pinned"
    CARD = "card"
    PERHAPS_CARD = "perhaps card"


def shortage_in(words: str) -> Shortage | None:
    if _PINNED.search(words):
        return Shortage.PINNED
    if _HOST.search(words):
        return Shortage.HOST
    if _ALLOCATION_FAILED.search(words):
        return Shortage.CARD
    if _LIBRARY_DID_NOT_START.search(words) and not _WRONG_LIBRARY.search(words):
        return Shortage.PERHAPS_CARD
    return None
