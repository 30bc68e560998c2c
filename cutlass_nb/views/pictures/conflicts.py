"""An access to a tile: each of its requests on the tile, and over the banks."""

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
from cutlass_nb.layout.base import ceil_div, checked_index
from cutlass_nb.views.explorer import Control, Explorer, default_view
from cutlass_nb.views.pictures.banks import Request, played, request_control
from cutlass_nb.views.scene import Axis, Grid, Scene

_WINDOW = (16, 64)  # of a larger tile, the rows and columns of cells that are drawn around a request


def conflict_scene(result: Conflicts, request: int | None = None, wavefront: int | None = None) -> Scene:
    """One request of an access, the worst unless another is named: on its tile, and over the banks."""
    number = result.worst if request is None else int(checked_index(request, len(result.addresses)))
    warp = Request(result.addresses[number], result.width, result.op, wavefront)
    tile, memory = _tile_grid(result, number, warp), warp.banks()
    notes = [
        f"Request {number} of {len(result.addresses):,}, counted from 0: {warp.verdict()}.",
        *result.layout.warnings,
    ]
    title = f"{result.access} on {result.layout}: {result.summary()}"
    return Scene(title, [[warp.lanes()], *arranged(tile, memory)], warp.palette, notes)


def arranged(tile: Grid, memory: Grid) -> list[list[Grid]]:
    """Side by side in rows of about 17 pixels, if their cells stay legible; else one above the other."""
    if (columns := tile.shape[1] + memory.shape[1]) > 2 * BANKS:
        return [[tile], [memory]]
    return [[replace(grid, cell_aspect=min(1, max(0.45, columns / 46))) for grid in (tile, memory)]]


def _tile_grid(result: Conflicts, number: int, warp: Request) -> Grid:
    """The part of the tile around a request. A cell is one lane's vector, where those line up."""
    tile = Tile.of(result.layout, result.element_bits)
    extent, active, firsts = result.layout.extent, warp.turns != IDLE, result.coordinates[number]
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
    """An access to a tile, as `cn.analysis.conflicts` takes them. Elements have 32 bits unless something says not."""
    known = dtype is not None or getattr(parse(layout) if isinstance(layout, str) else layout, "element_bits", None)
    return _conflicts_view(analysis.conflicts(layout, access, dtype if known else 32))


def _conflict_frame(result: Conflicts, request: int, step: int) -> Scene:
    access = (result.addresses[request], result.width, result.op)
    return played(lambda wavefront: conflict_scene(result, request, wavefront), *access, step)


@default_view.register(Conflicts)
def _conflicts_view(result: Conflicts) -> Explorer:
    controls = request_control(len(result.addresses), result.worst)
    return Explorer(lambda step, request=0: _conflict_frame(result, request, step), controls, playable=True)


def by_name(results: Sequence[Conflicts]) -> dict[str, Conflicts]:
    """For a menu of accesses. They are numbered if two have one name."""
    named = {str(each.access): each for each in results}
    return named if len(named) == len(results) else {f"{i}: {each.access}": each for i, each in enumerate(results)}


def access_controls(results: Mapping[str, Conflicts], access: str, request: int) -> dict[str, Control]:
    """A menu of accesses, and a slider over the requests of the chosen one."""
    requests = {name: range(len(each.addresses)) for name, each in results.items()}
    slider = Control(max(requests.values(), key=len), request, narrow=lambda values: requests[values["access"]])
    return {"access": Control(list(results), access)} | ({"request": slider} if len(slider.options or ()) > 1 else {})


@default_view.register(Solution)
def _solution_view(solution: Solution) -> Explorer:
    results = by_name(solution.conflicts)

    def build(step: int, access: str, request: int = 0) -> Scene:
        result = results[access]
        scene = _conflict_frame(result, min(request, len(result.addresses) - 1), step)
        return replace(scene, notes=[*scene.notes, f"  {solution.cpp}"])

    shown = max(reversed(results), key=lambda name: results[name].ways)
    return Explorer(build, access_controls(results, shown, results[shown].worst), playable=True)
