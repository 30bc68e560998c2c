"""Pictures of an access to a shared-memory tile: where each warp request falls on the tile, and on the banks."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cutlass_nb import analysis
from cutlass_nb.analysis import Conflicts, Solution
from cutlass_nb.analysis.tile import Tile
from cutlass_nb.hardware import BANKS, IDLE
from cutlass_nb.layout import parse
from cutlass_nb.layout.base import ceil_div
from cutlass_nb.views.explorer import Control, Explorer
from cutlass_nb.views.pictures.banks import SharedRequest
from cutlass_nb.views.scene import Axis, Grid, Scene

_WINDOW = (16, 64)  # of a larger tile, the rows and columns of cells that are drawn around a request


def conflict_scene(result: Conflicts, number: int, step: int = 0) -> Scene:
    """Draws warp request `number` of an access: its lanes, the elements of the tile that they move, and their banks.
    Steps from 1 on each highlight one wavefront.
    """
    warp = SharedRequest(result.addresses[number], result.width, result.op, step)
    tile, memory = _tile_grid(result, number, warp), warp.banks()
    note = f"Request {number} of {len(result.addresses):,}, counted from 0: {warp.verdict()}."
    title = f"{result.access} on {result.layout}: {result.summary()}"
    rows = [[warp.lanes()], *tile_and_memory_rows(tile, memory)]
    return Scene(title, rows, warp.palette, [note, *result.layout.warnings], warp.cost + 1)


def tile_and_memory_rows(tile: Grid, memory: Grid) -> list[list[Grid]]:
    """Rows of grids for a tile and its memory: side by side if their labels stay legible, else one above the other."""
    if (columns := tile.shape[1] + memory.shape[1]) > 2 * BANKS:
        return [[tile], [memory]]
    return [[replace(grid, cell_aspect=min(1, max(0.45, columns / 46))) for grid in (tile, memory)]]


def _tile_grid(result: Conflicts, number: int, warp: SharedRequest) -> Grid:
    """A grid of the part of the tile around warp request `number`, with each cell labelled by the lane that accesses
    it. A cell is one lane's whole vector if all the vectors are aligned, and otherwise a part of one.
    """
    tile = Tile.of(result.layout, result.element_bits)
    extent, active, firsts = result.layout.extent, warp.wavefront_of_lane != IDLE, result.coordinates[number]
    vector = tile.elements_in(result.width)
    unit = math.gcd(vector, extent[tile.contiguous], *firsts[active, tile.contiguous].tolist())
    names, axes, masks, cropped = getattr(result.layout, "axes", ("row", "column")), [], [], False
    for axis, window in zip((1 - tile.row_axis, tile.row_axis), _WINDOW, strict=True):
        step, length = (unit, vector) if axis == tile.contiguous else (1, 1)
        block, starts = window * step, firsts[:, axis]
        low, high = int(starts[active].min()) // block * block, ceil_div(int(starts.max()) + length, block) * block
        past = np.arange(low, min(high, extent[axis]), step)[:, None] - starts
        axes.append(Axis(names[axis], step, low))
        masks.append((past >= 0) & (past < length))
        cropped |= low > 0 or high < extent[axis]
    title = f"{'Part of the' if cropped else 'The'} tile{', in vectors' * (unit > 1)}."
    tooltip = f"{axes[0].name} {{y}}, {axes[1].name} {{x}}\n"
    return warp.grid(title, axes[0], axes[1], masks[0][:, None] & masks[1], tooltip)


def conflicts(layout: Any = (32, 32), access: Any = "column", dtype: Any = None) -> Explorer:
    """Shows the bank conflicts of an access to a tile, request by request and wavefront by wavefront.

    Parameters
    ----------
    layout : Layout, str or (int, int)
        The tile's layout, its text, or the extent of a row-major tile.
    access : str or Access
        How warps go through the tile, such as "column" or "ldmatrix.x4". See `cn.analysis.conflicts`.
    dtype : optional
        The element type, or its width in bits. The default is the layout's own, or else 32 bits.

    Examples
    --------
    >>> view = cn.views.conflicts("(8,64):(64,1)", "ldmatrix.x1", "half")
    >>> view.scene().title
    'ldmatrix.x1 on (8,64):(64,1): 8-way bank conflict, 64 wavefronts (ideal 8)'
    """
    known = dtype is not None or getattr(parse(layout) if isinstance(layout, str) else layout, "element_bits", None)
    return conflicts_view(analysis.conflicts(layout, access, dtype if known else 32))


def conflicts_view(*results: Conflicts, notes: Sequence[str] = ()) -> Explorer:
    """The view of what `cn.analysis.conflicts` returns. Several results get a menu, which opens at the worst."""
    named = by_name(results)
    worst = max(reversed(named), key=lambda name: named[name].ways)

    def build(step: int, access: str = worst, request: int = 0) -> Scene:
        scene = conflict_scene(named[access], min(request, len(named[access].addresses) - 1), step)
        return replace(scene, notes=[*scene.notes, *notes])

    return Explorer(build, access_controls(named, worst, named[worst].worst), playable=True)


def solution_view(solution: Solution) -> Explorer:
    """The view of what `cn.analysis.solve` returns: the banks that each access hits in the swizzled or padded layout
    that it found, with that layout's C++ declaration underneath.
    """
    return conflicts_view(*solution.conflicts, notes=[f"  {solution.cpp}"])


def by_name(results: Sequence[Conflicts]) -> dict[str, Conflicts]:
    """The results keyed by the names of their accesses, for a menu. They are numbered if two have the same name."""
    named = {str(each.access): each for each in results}
    return named if len(named) == len(results) else {f"{i}: {each.access}": each for i, each in enumerate(results)}


def access_controls(results: Mapping[str, Conflicts], access: str, request: int) -> dict[str, Control]:
    """The controls "access", a menu of the names in `results`, and "request", a slider over the chosen access's warp
    requests. They start at `access` and `request`. The slider is left out if no access has more than one request.
    """
    requests = {name: range(len(each.addresses)) for name, each in results.items()}
    slider = Control(max(requests.values(), key=len), request, narrow=lambda values: requests[values["access"]])
    return {"access": Control(list(results), access)} | ({"request": slider} if len(slider.options or ()) > 1 else {})
