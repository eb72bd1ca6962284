"""Shell lines that start several processes, and leave none of them running."""

from collections.abc import Sequence

END_OF_LAUNCH = "LAUNCH"
"""This line ends a here-document, and must not be indented."""


def in_own_shell(lines: Sequence[str], prefix: Sequence[str] = ()) -> str:
    """Lines that are pasted into a terminal must leave no trap there, and must not exit from it."""
    return "\n".join([" ".join([*prefix, f"bash <<'{END_OF_LAUNCH}'"]), *lines, END_OF_LAUNCH])


def supervised(launches: Sequence[str], *, cleanup: str = "") -> list[str]:
    """If one fails, or the shell is interrupted, the others are ended and the shell fails too."""
    ending = "; ".join(filter(None, ["kill $(jobs -p) 2>/dev/null", "wait", cleanup]))
    return [
        f"trap '{ending}' EXIT",
        *(f"{launch} &" for launch in launches),
        f"for _ in {{1..{len(launches)}}}; do wait -n || exit 1; done",
    ]
