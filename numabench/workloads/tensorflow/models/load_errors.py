"""What to tell a user whose model did not load."""

from __future__ import annotations

import re

from numabench.errors import quoted
from numabench.workloads.files.keras_file import HOLDS_CODE

_MISSING_CLASS = re.compile(r"(?:Could not (?:locate|deserialize) \w+|Unknown [\w ]+:) '([^']+)'")
_MISSING_OP = re.compile(r"Op type not registered '([^']+)'")
_LONGEST_CAUSE = 400


def explain(error: Exception) -> str:
    return _known_fix(str(error)) or (
        f"this version of TensorFlow could not load it: {cause_of(error)}; to try the version that "
        "saved it, name its interpreter in 'python'"
    )


def _known_fix(said: str) -> str | None:
    if "safe_mode" in said or "unsafe_deserialization" in said:
        return HOLDS_CODE
    if missing := _MISSING_CLASS.findall(said):
        return (
            f"cannot find '{missing[-1]}'; name the module or .py file that defines it in "
            "'imports', and install what that needs"
        )
    if missing := _MISSING_OP.findall(said):
        return (
            f"it uses the op '{missing[0]}', which is not part of TensorFlow; name the module that "
            "registers it in 'imports', as in 'imports: [tensorflow_text]'"
        )
    return None


def cause_of(error: Exception) -> str:
    """The cause in an error, without the layer's configuration that Keras quotes first."""
    cause = str(error).rpartition("Exception encountered:")[2]
    return quoted(cause, _LONGEST_CAUSE).rstrip(".")
