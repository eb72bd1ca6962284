"""Which builds of TensorFlow are installed, and what each needs for a GPU. None is imported."""

from __future__ import annotations

import platform
from importlib import metadata

_BUILDS = (
    *("tensorflow", "tensorflow-cpu", "tensorflow-rocm", "tensorflow-aarch64"),
    *("tf-nightly", "tf-nightly-cpu", "intel-tensorflow", "intel-tensorflow-avx512"),
)
"""The packages that each write the same `tensorflow` folder."""


def installed_builds() -> dict[str, str]:
    """The version of each build that is installed, by the name of its package."""
    return {name: one.version for name in _BUILDS for one in metadata.distributions(name=name)}


def gpu_advice(*, built_with_cuda: bool) -> str:
    """Why TensorFlow cannot use a card that NVML shows, and what would change that."""
    builds = installed_builds()
    if not built_with_cuda and platform.machine() != "x86_64":
        return (
            f"PyPI's TensorFlow has no CUDA on {platform.machine()}; use NVIDIA's container or "
            "another build with CUDA, and name its interpreter in 'python'"
        )
    if not built_with_cuda:
        removal = f"pip uninstall {' '.join(builds)} && " if builds else ""
        return (
            f"this TensorFlow was built without CUDA; run: {removal}"
            "pip install 'tensorflow[and-cuda]'"
        )
    if builds.get("tensorflow") == "2.16.1":
        return (
            "TensorFlow 2.16.1 does not find the CUDA libraries that pip installs; run: "
            "pip install 'tensorflow[and-cuda]>=2.17'"
        )
    if _has_cuda_libraries():
        return (
            "TensorFlow cannot open the GPU, though its CUDA libraries are installed; check that "
            "the driver is new enough for them, and that LD_LIBRARY_PATH holds no others"
        )
    build = next(iter(builds), "tensorflow")
    return (
        "TensorFlow cannot open the GPU, most likely for want of the CUDA libraries; run: "
        f"pip install '{build}[and-cuda]'"
    )


def _has_cuda_libraries() -> bool:
    return any(
        one for cuda in (12, 13) for one in metadata.distributions(name=f"nvidia-cudnn-cu{cuda}")
    )
