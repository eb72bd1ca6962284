"""How each verdict is emphasised, in the terminal and on the page."""

from typing import Literal

Tone = Literal["", "good", "bad", "doubtful", "faint"]

TONES: dict[str, Tone] = {
    "faster": "good",
    "slower": "bad",
    "wrong": "bad",
    "failed": "bad",
    "overloaded": "bad",
    "errors": "bad",
    "did not hold": "bad",
    "over limit": "bad",
    "loses quality": "bad",
    "quality unclear": "doubtful",
    "unscored": "doubtful",
    "misplaced": "doubtful",
    "not synced": "doubtful",
    "slowing": "doubtful",
    "unsettled": "doubtful",
    "unfinished": "doubtful",
    "leaking": "doubtful",
    "implausible": "doubtful",
    "unclear": "faint",
    "no gain": "faint",
    "ruled out": "faint",
    "no effect": "faint",
    "unchecked": "faint",
}
