"""Shell lines that start several processes, and leave none of them running."""

from collections.abc import Sequence

END_OF_LAUNCH = "LAUNCH"
"""The line that ends a launch's here-document. It must not be indented."""


def in_own_shell(lines: Sequence[str], prefix: Sequence[str] = ()) -> str:
    """Wrap lines in a shell of their own, so that pasting them leaves no trap and exits none."""
    return "\n".join([" ".join([*prefix, f"bash <<'{END_OF_LAUNCH}'"]), *lines, END_OF_LAUNCH])


def supervised(launches: Sequence[str], *, cleanup: str = "") -> list[str]:
    """Lines that start these launches, and end all of them if one fails or on an interrupt."""
    ending = "; ".join(filter(None, ["kill $(jobs -p) 2>/dev/null", "wait", cleanup]))
    return [
        f"trap '{ending}' EXIT",
        *(f"{launch} &" for launch in launches),
        f"for _ in {{1..{len(launches)}}}; do wait -n || exit 1; done",
    ]
