"""Which thread holds each element of a matrix: for a tensor-core instruction, or for any (thread, value) layout."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cutlass_nb import hardware
from cutlass_nb.errors import Error
from cutlass_nb.hardware import WARP_SIZE, Mma
from cutlass_nb.layout import CuteLayout, Layout, complement
from cutlass_nb.layout.base import ceil_div, integers
from cutlass_nb.views.colours import Palette
from cutlass_nb.views.explorer import Control, Explorer, accepted
from cutlass_nb.views.pictures.layouts import as_layout
from cutlass_nb.views.scene import MAX_CELLS, Axis, Grid, Scene, count

_DEFAULT_MMA = "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
_DEFAULT_LAYOUT = "((4,8),(2,2,2)):((32,1),(16,8,128))"
_AXES = {"a": (0, 2), "b": (2, 1), "c": (0, 1), "d": (0, 1)}  # which of m, n and k run down and across
_QUAD_PAIR = CuteLayout((4, 2), (1, 16))  # the lanes of one of Volta's products
_WARPGROUP, _MAX_THREADS = 128, 1024
_TWO_LINE_ROWS = 24  # in a taller matrix, a label has room for only one line
_OTHERS = Control(["faded", "bright"], "faded")  # what the threads that are not chosen hold


def fragments(
    mma: Mma | str | None = None, atoms: Sequence[int] = (1, 1, 1), tile: Sequence[int] | None = None
) -> Explorer:
    """The thread and register that hold each element of A, B and C. With no `mma`, a menu of them all.

    As in CuTe's TiledMMA, `atoms` (m, n, k) sets copies of the instruction side by side, each on threads of its own,
    and these repeat their work until they have covered `tile` (m, n, k).
    """
    given = mma if isinstance(mma, Mma | None) else hardware.mma(mma)
    copies = integers("atoms (m, n, k)", atoms, 3, least=1)
    extent = None if tile is None else integers("tile (m, n, k)", tile, 3, least=1)

    def build(colour: str, thread: int, others: str, instruction: str = "") -> Scene:
        return _singled_out(_mma_scene(given or hardware.mma(instruction), copies, extent, colour, thread), others)

    def threads(values: Mapping[str, Any]) -> range:
        return range(int(_threads(given or hardware.mma(values["instruction"]), copies).max()) + 1)

    controls = {}
    if not given:
        fitting = accepted(hardware.mma_names(), lambda name: _tile_extent(hardware.mma(name), copies, extent))
        controls["instruction"] = Control(hardware.mma_names(), _DEFAULT_MMA, narrow=lambda _: fitting or None)
    every = threads({}) if given else range(min(_WARPGROUP * math.prod(copies), _MAX_THREADS))
    several_warps = given is not None and len(every) > WARP_SIZE
    controls["colour"] = Control(["thread", "register", "warp"], "warp" if several_warps else "thread")
    others = replace(_OTHERS, value="bright") if several_warps else _OTHERS  # there, the warps are the point
    return Explorer(build, controls | {"thread": Control(every, 0, narrow=threads), "others": others})


def _threads(mma: Mma, atoms: Sequence[int]) -> np.ndarray:
    """[atom, thread of the atom]: thread indices, with the atoms counted along m first."""
    size, copies = len(mma.threads), math.prod(atoms)
    if size * copies > _MAX_THREADS:
        raise Error(f"{copies:,} atoms of {size} threads pass a block's limit of {_MAX_THREADS}. Use fewer atoms.")
    team = _QUAD_PAIR if size == _QUAD_PAIR.size else CuteLayout(size)
    return complement(team, _MAX_THREADS)(np.arange(copies))[:, None] + mma.threads


def _tile_extent(mma: Mma, atoms: Sequence[int], tile: Sequence[int] | None) -> Sequence[int]:
    """`tile`, or by default what the atoms cover at once. Refuses one that they cannot cover."""
    _threads(mma, atoms)
    together = [size * copies for size, copies in zip(mma.shape, atoms, strict=True)]
    tile = tile or together
    if any(size % step for size, step in zip(tile, together, strict=True)):
        raise Error(f"The atoms cover {_times(together)} at once, so the tile must be a multiple, not {_times(tile)}.")
    held = max(tile[down] * tile[across] * atoms[3 - down - across] for down, across in _AXES.values())
    _require_drawable(f"An operand of a {_times(tile)} tile", held)
    return tile


def _mma_scene(mma: Mma, atoms: Sequence[int], tile: Sequence[int] | None, colour: str, thread: int) -> Scene:
    threads, tile = _threads(mma, atoms), _tile_extent(mma, atoms, tile)
    grids, holdings = [], []
    for operand in "a" + "b" * (mma.b is not None) + "c" + "d" * (mma.c_type != mma.d_type):
        down, across = _AXES[operand]
        points, bits = _tiled_fragment(mma, operand, atoms, tile), mma.bits(operand)
        axes = [Axis("mnk"[axis], rule=mma.shape[axis]) for axis in (down, across)]
        grid = _holders((tile[down], tile[across]), axes, threads.ravel(), points, thread)
        register, low = divmod(grid.fields["value"] * bits, 32)
        fields = {**grid.fields, "register": register, "low": low, "high": low + bits - 1}
        place = "registers {register} and the next" if bits > 32 else "register {register}, bits {low} to {high}"
        name, values = operand.upper(), points.shape[1]
        title = f"{name}: {_times(grid.shape)} {getattr(mma, f'{operand}_type')}"
        tooltip = f"{name}: {grid.tooltip}\n{place}"
        grids.append(replace(grid, title=title, colour=fields[colour], fields=fields, tooltip=tooltip))
        holdings.append(f"{count(values, 'value')} of {name} in {count(ceil_div(values * bits, 32), 'register')}")

    notes = [f"Each thread holds {', '.join(holdings)}.", *_thread_notes(thread, threads, grids)]
    if atoms[2] > 1:
        notes.append("Atoms along k hold separate partial accumulators of C, which the kernel must add up.")
    if mma.b is None:
        notes.append("B stays in shared memory. So may A; it is drawn as it lies if it comes from registers.")
    if len(mma.threads) == _QUAD_PAIR.size:
        notes.append(
            "An atom is a quad pair: lanes 0-3 and 16-19, or those plus 4, 8 or 12. "
            "One instruction makes four separate products, one on each of a warp's quad pairs."
        )
    issues = math.prod(tile) // math.prod((*mma.shape, *atoms))
    title = f"{mma.name}: {threads.size} threads share a {_times(tile)} product"
    title += f", in {issues} instructions each" * (issues > 1)
    wide = tile[2] >= 2 * tile[0] and sum(grid.shape[1] for grid in grids) > 40
    return Scene(title, [grids[:1], grids[1:]] if wide else [grids], _palette(colour, grids), notes)


def _tiled_fragment(mma: Mma, operand: str, atoms: Sequence[int], tile: Sequence[int]) -> np.ndarray:
    """[thread, value, 2]. A thread's values are one atom's, then the next along m (for B, along n), and so on."""
    axes = list(_AXES[operand])
    shape, copies = np.array(mma.shape)[axes], np.array(atoms)[axes]
    places = np.stack(np.unravel_index(np.arange(math.prod(atoms)), atoms, order="F"), axis=-1)[:, axes]
    repeats = np.array(tile)[axes] // (shape * copies)
    turns = np.stack(np.unravel_index(np.arange(repeats.prod()), repeats, order="C" if operand == "b" else "F"), -1)
    corners = (places[:, None] + turns * copies) * shape  # [atom, turn, 2]
    points = corners[:, None, :, None] + getattr(mma, operand)[:, None]
    return points.reshape(len(places) * len(mma.threads), -1, 2)


def thread_values(layout: Layout | str | None = None, extent: Sequence[int] | None = None) -> Explorer:
    """A CuTe layout from (thread, value) to a column-major index, drawn on the matrix of `extent` that it indexes.

    With no `extent`, a slider offers each number of rows that fits.
    """
    layout = as_layout(_DEFAULT_LAYOUT if layout is None else layout)
    if layout.rank < 2 or not layout.size:
        raise Error(f"{layout} has extent {layout.extent}. A thread-value layout has two modes, as in (32,4):(4,1).")
    _require_drawable(str(layout), layout.size)
    index = layout.offsets().reshape(layout.extent[0], -1, order="F")
    given = None if extent is None else integers("extent (rows, columns)", extent, 2, least=1)
    size = max(int(index.max()) + 1, 1) if given is None else math.prod(given)
    _require_drawable("The matrix", size)
    if index.min() < 0 or index.max() >= size:
        raise Error(
            f"{layout} gives indices from {index.min():,} to {index.max():,}, but the matrix has 0 to {size - 1:,}. "
            "Pass the extent (rows, columns) that the layout was made for."
        )
    threads, values = np.arange(len(index)), np.arange(index.shape[1])

    def build(colour: str, link: str, thread: int, others: str, rows: int = given[0] if given else 0) -> Scene:
        shape, (column, row) = (rows, size // rows), divmod(index, rows)
        matrix = _holders(shape, [Axis("row"), Axis("column")], threads, np.stack([row, column], axis=-1), thread)
        fields = {**matrix.fields, "element": np.arange(size).reshape(shape, order="F")}
        matrix = replace(matrix, title="The matrix.", colour=fields[colour], fields=fields, link=link)
        fields = {"thread": threads[None], "warp": threads[None] // WARP_SIZE, "value": values[:, None]}
        table = Grid(
            "The layout: each (thread, value) gives an index, which counts down the matrix's columns.",
            Axis("value"),
            Axis("thread", rule=WARP_SIZE),
            np.broadcast_to(fields[colour], index.T.shape),
            fields | {"element": index.T, "row": row.T, "column": column.T},
            label="{element}",
            tooltip=f"thread {{x}}, value {{y}}\nindex {{element}} = row {{row}} + {rows} × column {{column}}",
            link=link,
            marked=threads[None] == thread,
        )
        notes = _thread_notes(thread, threads, [matrix])
        if unheld := int(np.sum(matrix.empty)):
            notes.append(f"Grey: {count(unheld, 'element')} that no thread holds.")
        title = f"{layout}: {count(len(threads), 'thread')} × {count(len(values), 'value')} on a {_times(shape)} matrix"
        grids = [matrix, table]
        arranged = [grids] if shape[1] + len(threads) <= 32 else [[matrix], [table]]
        return _singled_out(Scene(title, arranged, _palette(colour, grids), notes), others)

    controls = {
        "colour": Control(["thread", "value", "warp"], "thread"),
        "link": Control(["thread", "element"], "thread"),
        "thread": Control(range(len(threads)), 0),
        "others": _OTHERS,
    }
    if given is None:
        divisors = (np.flatnonzero(size % np.arange(1, size + 1) == 0) + 1).tolist()
        controls["rows"] = Control(divisors, divisors[len(divisors) // 2])
    return Explorer(build, controls)


def _holders(shape: tuple[int, int], axes: list[Axis], threads: np.ndarray, points: np.ndarray, chosen: int) -> Grid:
    """The matrix whose elements `threads` hold at `points` [thread, value, 2], with those of `chosen` outlined.

    An element with several holders is given to `chosen`, or else to a thread of its warp, or else to the lowest.
    """
    order = np.lexsort([threads, threads // WARP_SIZE != chosen // WARP_SIZE, threads != chosen])
    cells = points[order] @ (shape[1], 1)
    held, first = np.unique(cells, return_index=True)
    holder, value = np.full((2, *shape), -1)
    holder.flat[held], value.flat[held] = threads[order][first // cells.shape[1]], first % cells.shape[1]
    copies = np.bincount(cells.ravel(), minlength=holder.size).reshape(shape)
    fields = {"thread": holder, "warp": holder // WARP_SIZE, "lane": holder % WARP_SIZE, "value": value}
    tooltip = f"{axes[0].name} {{y}}, {axes[1].name} {{x}} is value {{value}} of thread {{thread}}"
    tooltip += " (warp {warp}, lane {lane})"
    if copies.max() > 1:
        fields["copies"], tooltip = copies, tooltip + "; copies in all: {copies}"
    marks: dict[str, Any] = {"empty": holder < 0, "marked": holder == chosen}
    label = "T{thread}" + "\nv{value}" * (shape[0] <= _TWO_LINE_ROWS)
    return Grid("", axes[0], axes[1], holder, fields, label, tooltip, "thread", **marks)


def _singled_out(scene: Scene, others: str) -> Scene:
    """An outline alone is lost among eight colours."""
    if others == "bright":
        return scene
    return replace(scene, rows=[[replace(grid, faded=~grid.mask("marked")) for grid in row] for row in scene.rows])


def _thread_notes(chosen: int, threads: np.ndarray, grids: Sequence[Grid]) -> list[str]:
    notes = [f"Outlined: what thread {chosen} holds." if chosen in threads else f"Thread {chosen} holds none of this."]
    if shared := [int(grid.fields["copies"].max()) for grid in grids if "copies" in grid.fields]:
        notes.append(
            f"An element is held up to {max(shared)} times. It is shown as thread {chosen}'s or its warp's "
            "where they hold it, and otherwise as the lowest holder's."
        )
    return notes


def _palette(colour: str, grids: Sequence[Grid]) -> Palette:
    return Palette(colour, max(int(grid.colour.max()) for grid in grids), categorical=True)


def _require_drawable(what: str, cells: int) -> None:
    if cells > MAX_CELLS:
        raise Error(f"{what} has {cells:,} values, and at most {MAX_CELLS:,} are drawn. Show a smaller tile.")


def _times(sizes: Sequence[int]) -> str:
    return "×".join(map(str, sizes))
