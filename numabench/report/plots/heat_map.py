"""A table of figures in shades of one colour."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes

from numabench.analysis.stats.intervals import Interval
from numabench.report.text.words import number

_MOST_ANNOTATED = 8
_MOST_TICKS = 16


def heat_map(
    axes: Axes,
    cells: Mapping[tuple[str, str], Interval],
    rows: Sequence[str],
    columns: Sequence[str],
    colours: str = "Blues",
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
    if max(values.shape) > _MOST_ANNOTATED:
        axes.figure.colorbar(image, shrink=0.7)
        return
    for (row, column), cell in cells.items():
        text = number(cell.value).removesuffix(".0")
        text += f"\n±{cell.high / cell.value - 1:.1%}" if cell.high else ""
        ink = "white" if sum(image.to_rgba(np.array(cell.value))[:3]) < 1.7 else "black"
        x, y = columns.index(column), rows.index(row)
        axes.text(x, y, text, ha="center", va="center", color=ink, size=7 + 2 * (len(columns) < 6))
