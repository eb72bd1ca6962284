"""Filling the templates that all pages are made of. Values are escaped unless they are `Markup`."""

import base64
from dataclasses import asdict, dataclass
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from numabench.errors import counted
from numabench.machine.ids import format_list
from numabench.report.text import names, words
from numabench.report.text.recipe import recipe_steps
from numabench.report.text.tones import Tone


@dataclass(frozen=True)
class Cell:
    """A cell of the `table` macro, where plain text is not enough."""

    text: str
    tone: Tone = ""
    order: float | None = None
    """What it sorts by, if not the number that its text starts with."""
    link: str = ""
    """The id of a part of the same page."""


def render(template: str, **values: object) -> Markup:
    """A page or a part of one, from `templates/`. A page extends `base.html`."""
    return Markup(_environment().get_template(template).render(values))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("numabench.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "as_dict": asdict,
        "base64": lambda content: base64.b64encode(content).decode(),
        "cell": lambda value: value if isinstance(value, Cell) else Cell(str(value)),
        "counted": counted,
        "ids": format_list,
        "listed": names.listed,
        "number": words.number,
        "ratio": words.ratio,
        "recipe_steps": recipe_steps,
        "seconds": words.seconds,
    }
    return environment
