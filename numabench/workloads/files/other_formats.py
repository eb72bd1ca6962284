"""Model files that no runtime here loads, and the way to measure each."""

from __future__ import annotations

from pathlib import Path

_FORMATS = {
    **dict.fromkeys((".pt", ".pth", ".pt2", ".ptl"), "a PyTorch file"),
    **dict.fromkeys((".safetensors", ".bin", ".msgpack"), "a file of weights"),
    **dict.fromkeys((".pkl", ".pickle", ".joblib"), "a pickled model"),
    ".gguf": "a GGUF file",
}


def way_in_for(path: Path) -> str | None:
    """What to do instead, if the file's name shows such a format."""
    kind = _FORMATS.get(path.suffix.lower())
    if kind is None or path.is_dir():
        return None
    return (
        f"{kind} is measured through a function; write one that loads it and returns a callable "
        "which runs one step, and give that as net.py:build, or export the model to .onnx"
    )
