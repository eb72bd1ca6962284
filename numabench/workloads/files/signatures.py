"""Which signature of a SavedModel or a `.tflite` file is measured."""

from __future__ import annotations

from collections.abc import Sequence

from numabench.errors import NumabenchError

DEFAULT_SIGNATURE = "serving_default"


def choose_signature(names: Sequence[str], stated: str | None) -> str:
    """The stated signature, or else the default one, or else the only one."""
    name = stated or (DEFAULT_SIGNATURE if len(names) > 1 else names[0])
    if name not in names:
        raise NumabenchError(
            f"there is no signature '{name}'; set 'signature' to one of {', '.join(names)}"
        )
    return name
