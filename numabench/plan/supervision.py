"""Shell lines that start several processes, and leave none of them running."""

from collections.abc import Sequence


def supervised(launches: Sequence[str], *, cleanup: str = "") -> list[str]:
    """If one fails, or the shell is interrupted, the others are ended and the shell fails too."""
    ending = "; ".join(filter(None, ["kill $(jobs -p) 2>/dev/null", "wait", cleanup]))
    return [
        f"trap '{ending}' EXIT",
        *(f"{launch} &" for launch in launches),
        f"for _ in {{1..{len(launches)}}}; do wait -n || exit; done",
    ]
