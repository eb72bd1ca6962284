"""From a matplotlib figure to the files and pages that show it."""

import io
import logging
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVarTuple

import matplotlib.style
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from numabench.report.plots.style import STYLE
from numabench.store.folder import write_whole

_Arguments = TypeVarTuple("_Arguments")
# A font for Chinese often has no bold face, which matplotlib would remark on in every run.
logging.getLogger("matplotlib.font_manager").addFilter(lambda log: "font weight" not in log.msg)


@dataclass(frozen=True)
class Plot:
    name: str
    """The name of its files, without the suffix."""
    title: str
    caption: str
    png: bytes
    svg: bytes
    continued: bool = False
    """Whether it holds more rows of the plot before it."""


def draw(
    name: str, make: Callable[[*_Arguments], Figure | None], *arguments: *_Arguments
) -> Plot | None:
    """Call `make` under the shared style, and render its figure, unless it returns `None`."""
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        # The SVG holds text as text, which a browser finds a font for.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = make(*arguments)
        if figure is None:
            return None
        ConstrainedLayoutEngine().execute(figure)
        figure.set_layout_engine(None)  # Or each file would take a layout and a draw more.
        png, svg = io.BytesIO(), io.BytesIO()
        figure.savefig(png, format="png", metadata={"Software": None})
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Type")))
    caption = str(figure.get_label())
    return Plot(name, figure.get_suptitle().strip(), caption, png.getvalue(), svg.getvalue())


def save_plots(plots: Iterable[Plot], folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for plot in plots:
        write_whole(folder / f"{plot.name}.png", plot.png)
        write_whole(folder / f"{plot.name}.svg", plot.svg)
