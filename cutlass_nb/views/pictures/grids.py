"""Helpers that several pictures share: the grid of a tile, the grid of linear memory, and placing grids on the page."""

import math
from collections.abc import Sequence
from dataclasses import replace
from string import Formatter
from typing import Any

import numpy as np

from cutlass_nb.errors import Error
from cutlass_nb.layout.base import ceil_div
from cutlass_nb.views.scene import AXIS_MARGIN, MAX_CELLS, WIDTH, Axis, Grid

_HEIGHT, _CAPTION = 420, 56  # pixels for all the grids of a scene, and for the title and ticks above each
_LEGIBLE = 28  # pixels; a cell this large has room for its label


def arranged(*grids: Grid) -> list[list[Grid]]:
    """Places grids as the rows of a `Scene`: side by side, or one above another if that makes small cells larger."""
    rows, columns = np.array([(grid.shape[0] * grid.cell_aspect, grid.shape[1]) for grid in grids]).T
    beside = min((WIDTH - AXIS_MARGIN[0] * len(grids)) / columns.sum(), (_HEIGHT - _CAPTION) / rows.max())
    above = min((WIDTH - AXIS_MARGIN[0]) / columns.max(), (_HEIGHT - _CAPTION * len(grids)) / rows.sum())
    return [list(grids)] if beside >= min(above, _LEGIBLE) else [[grid] for grid in grids]


def tile_grid(title: str, extent: Sequence[int], names: Sequence[str] | None = None) -> Grid:
    """An unlabelled grid with a cell for each element of a tensor, whose tooltip gives the element's coordinate.

    `names` are those of the tensor's axes. A 1-D tensor is wrapped into rows; with three axes or more, all but the last
    run down the page. The fields are "axis0", "axis1" and so on, and "element", the column-major index.
    """
    require_drawable("The tile", size := math.prod(extent))
    names = [name.translate({ord("{"): "(", ord("}"): ")"}) for name in names or ()] or (
        ["row", "column"] if len(extent) == 2 else [f"dim{axis}" for axis in range(len(extent))]
    )
    if len(extent) == 1:
        width = min(size, max(32, 2 ** (size.bit_length() // 2)))
        y, x = Axis(names[0], step=width), Axis("plus")
    else:
        width = extent[-1]
        y, x = Axis(", ".join(names[:-1]), rule=extent[-2] * (len(extent) > 2)), Axis(names[-1])
    cell = np.arange(ceil_div(size, width) * width).reshape(-1, width)
    coordinate = np.unravel_index(cell % size, extent)
    fields = {f"axis{axis}": part for axis, part in enumerate(coordinate)}
    fields["element"] = np.ravel_multi_index(coordinate, extent, order="F")
    tooltip = ", ".join(f"{name} {{axis{axis}}}" for axis, name in enumerate(names))
    return Grid(title, y, x, np.zeros_like(cell), fields, tooltip=tooltip, link="element", empty=cell >= size)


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
    return rearranged(replace(matrix, cell_aspect=1), owner, title, y, Axis("plus", rule=rule), **changes)


def rearranged(grid: Grid, cells: np.ndarray, title: str, y: Axis, x: Axis, **changes: Any) -> Grid:
    """A new grid that shows the cells of `grid` in another order, with their colours, labels and tooltips.

    `cells` gives, for each cell of the new grid, the row-major index of the one that it shows, or -1 to leave it empty.
    `changes` replace attributes of the result, such as its label.
    """

    def moved(values: Any) -> np.ndarray:
        return np.broadcast_to(values, grid.shape).ravel()[cells] if np.ndim(values) else values

    texts = replace(grid, **changes)
    needed = {"offset", texts.link, *(part[1] for part in Formatter().parse(texts.label + texts.tooltip))}
    fields = {name: moved(values) for name, values in grid.fields.items() if name in needed}
    empty = moved(grid.empty) | (cells < 0)
    flags: dict[str, Any] = {"empty": empty, "faded": moved(grid.faded), "marked": moved(grid.marked) & ~empty}
    return replace(grid, title=title, y=y, x=x, colour=moved(grid.colour), fields=fields, **flags | changes)


def require_drawable(what: str, cells: int) -> None:
    """Raises `cn.Error` if `cells` is more than a grid may have. `what` names the culprit, such as "The tile"."""
    if cells > MAX_CELLS:
        raise Error(f"{what} has {cells:,} values, and at most {MAX_CELLS:,} are drawn. Show a smaller tile.")


def times(sizes: Sequence[int]) -> str:
    """Writes sizes as in "128×64"."""
    return "×".join(map(str, sizes))
