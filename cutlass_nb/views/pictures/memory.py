"""Draws linear memory as a grid, by wrapping it into rows of equal length."""

from string import Formatter
from typing import Any

import numpy as np

from cutlass_nb.errors import Error
from cutlass_nb.layout.base import ceil_div
from cutlass_nb.views.scene import MAX_CELLS, Axis, Grid


def memory_grid(matrix: Grid, title: str, line: int, size: int, rule: int = 0, **changes: Any) -> Grid:
    """Rearranges the cells of `matrix` into memory order, putting each at the position in its field "offset".

    The grid has `line` cells to a row and at least `size` in all, with a heavy rule every `rule` cells. If most rows
    would be empty, they are left out. `changes` replace attributes of the grid, such as its label.
    """
    filled = ~matrix.mask("empty")
    lines, places = divmod(np.broadcast_to(matrix.fields["offset"], matrix.shape)[filled], line)
    first = min(0, int(lines.min()))
    count = max(ceil_div(size, line), int(lines.max()) + 1) - first
    y, rows = Axis("offset", step=line, start=first * line), lines - first
    if count > 64 and count * line > 4 * lines.size and 4 * (used := np.unique(lines)).size < count:
        y, rows = Axis("offset", names=[str(each) for each in used * line]), np.searchsorted(used, lines)
        title, count = f"{title} Empty rows are left out.", used.size
    if count * line > 4 * MAX_CELLS:
        raise Error(f"These offsets are scattered over {count:,} rows of memory, too many to draw. Show a corner.")
    owner = np.full((count, line), -1)
    owner[rows[::-1], places[::-1]] = np.flatnonzero(filled)[::-1]  # of several elements at one offset, the first

    def moved(values: Any) -> np.ndarray:
        return np.broadcast_to(values, matrix.shape).ravel()[owner] if np.ndim(values) else values

    details: dict[str, Any] = {"label": matrix.label, "tooltip": matrix.tooltip, "link": matrix.link} | changes
    details.setdefault("faded", moved(matrix.faded))
    details.setdefault("marked", moved(matrix.marked) & (owner >= 0))
    needed = {
        "offset",
        details["link"],
        *(part[1] for part in Formatter().parse(details["label"] + details["tooltip"])),
    }
    fields = {name: moved(values) for name, values in matrix.fields.items() if name in needed}
    return Grid(title, y, Axis("plus", rule=rule), moved(matrix.colour), fields, empty=owner < 0, **details)
