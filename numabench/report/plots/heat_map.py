"""A table of figures in shades of one colour."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from numabench.report.plots.style import WINNER

_MOST_ANNOTATED = 8
_MOST_TICKS = 16


@dataclass(frozen=True)
class Cell:
    value: float
    text: str
    is_winner: bool = False


def heat_map(
    axes: Axes,
    cells: Mapping[tuple[str, str], Cell],
    rows: Sequence[str],
    columns: Sequence[str],
    colours: str = "Blues",
    unit: str = "",
) -> None:
    values = np.full((len(rows), len(columns)), np.nan)
    for (row, column), cell in cells.items():
        values[rows.index(row), columns.index(column)] = cell.value
    # Shades from the least to the most would make a difference of 1% look like any other.
    most = np.nanmax(values)
    least = min(np.nanmin(values), 0.7 * most)
    margin = 0.15 * (most - least)
    image = axes.imshow(values, colours, vmin=least - margin, vmax=most + margin, aspect="auto")
    every = -(-max(values.shape) // _MOST_TICKS)
    axes.set_xticks(range(len(columns))[::every], columns[::every])
    axes.set_yticks(range(len(rows))[::every], rows[::every])
    annotated = max(values.shape) <= _MOST_ANNOTATED
    if not annotated:
        axes.figure.colorbar(image, shrink=0.7, label=unit)
    size = 9 if len(columns) < 7 else 7.5
    for (row, column), cell in cells.items():
        x, y = columns.index(column), rows.index(row)
        if cell.is_winner:
            outline = Rectangle((x - 0.5, y - 0.5), 1, 1, fill=False, ec=WINNER, lw=3, zorder=3)
            axes.add_patch(outline).set_clip_on(False)
        if annotated:
            ink = "white" if sum(image.to_rgba(np.array(cell.value))[:3]) < 1.7 else "black"
            axes.text(x, y, cell.text, ha="center", va="center", color=ink, size=size)
