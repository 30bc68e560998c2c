"""Picking, regrouping and slicing the modes of a CuTe layout, and taking a block's or a thread's share of it.

None stands for CuTe's `_` in a coordinate, and for its `X` in a projection.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from cutlass_nb.errors import Error
from cutlass_nb.layout.algebra import as_operand, as_plain, coalesce, under_swizzles, zipped_divide
from cutlass_nb.layout.base import integers
from cutlass_nb.layout.cute import CuteLayout, make_layout
from cutlass_nb.layout.int_tuples import MAX_DEPTH, MAX_LEAVES, int_tuple, inverted, leaves, nested_like, notation, wrap
from cutlass_nb.layout.swizzle import shifted


@under_swizzles
def mode(layout: CuteLayout, *path: int) -> CuteLayout:
    """Returns the mode at a path of indices, as CuTe's `layout<1, 0>(L)` and `get<1, 0>(L)` do."""
    for index in path:
        layout = select(layout, index).modes[0]
    return layout


@under_swizzles
def select(layout: CuteLayout, *modes: Any) -> CuteLayout:
    """Returns the layout that has the chosen modes, in the order given. This is CuTe's `select<1, 0>(layout)`.

    Parameters
    ----------
    layout : Layout or str
    *modes : int
        The index of each mode to keep. They may also come as one list.

    Examples
    --------
    >>> print(cn.layout.select("(2,3,5):(1,2,6)", 2, 0))
    (5,2):(6,1)
    """
    indices = leaves(int_tuple("A list of modes", modes))
    if missing := [index for index in indices if not 0 <= index < layout.rank]:
        raise Error(f"{layout} has no mode {missing[0]}. Its modes are numbered from 0 to {layout.rank - 1}.")
    return make_layout(*(layout.modes[index] for index in indices))


@under_swizzles
def take(layout: CuteLayout, begin: int, end: int) -> CuteLayout:
    """Returns the layout that has a range of modes. This is CuTe's `take<begin, end>(layout)`.

    Parameters
    ----------
    layout : Layout or str
    begin, end : int
        The first mode, and the one after the last.

    Examples
    --------
    >>> print(cn.layout.take("(2,3,5):(1,2,6)", 1, 3))
    (3,5):(2,6)
    """
    begin, end = integers("A range of modes", (begin, end), 2)
    if not begin < end <= layout.rank:
        raise Error(f"The modes from {begin} up to {end} are not a range of the {layout.rank} modes of {layout}.")
    return make_layout(*layout.modes[begin:end])


@under_swizzles
def group_modes(layout: CuteLayout, begin: int, end: int) -> CuteLayout:
    """Returns the layout with a range of its modes nested into one. This is CuTe's `group` and `group_modes`.

    Parameters
    ----------
    layout : Layout or str
    begin, end : int
        The first mode of the group, and the one after its last.

    Examples
    --------
    >>> print(cn.layout.group_modes("(2,3,5):(1,2,6)", 0, 2))
    ((2,3),5):((1,2),6)
    """
    group = take(layout, begin, end)
    return make_layout(*layout.modes[:begin], group, *layout.modes[end:])


@under_swizzles
def flatten(layout: CuteLayout) -> CuteLayout:
    """Returns the layout with no nested modes: each size in its shape becomes a mode of its own.

    Parameters
    ----------
    layout : Layout or str

    Examples
    --------
    >>> print(cn.layout.flatten("((2,3),5):((1,2),6)"))
    (2,3,5):(1,2,6)
    """
    return CuteLayout(leaves(layout.shape), leaves(layout.stride)) if isinstance(layout.shape, tuple) else layout


@under_swizzles
def append(layout: CuteLayout, mode: Any = None, rank: int | None = None) -> CuteLayout:
    """Returns the layout with a mode added after its last, such as one for the stages of a pipeline.

    Parameters
    ----------
    layout : Layout or str
    mode : Layout or str, optional
        The mode to add; `1:0` by default.
    rank : int, optional
        Add copies of the mode until the layout has this rank, as `append<rank>(layout)` does. By default, add one.

    Examples
    --------
    >>> print(cn.layout.append("(8,64):(64,1)", "3:512"))
    (8,64,3):(64,1,512)
    """
    added = _added_modes(layout, mode, rank)
    return make_layout(*layout.modes, *added) if added else layout


@under_swizzles
def prepend(layout: CuteLayout, mode: Any = None, rank: int | None = None) -> CuteLayout:
    """Returns the layout with a mode added before its first.

    Parameters
    ----------
    layout : Layout or str
    mode, rank : optional
        As for `append`.

    Examples
    --------
    >>> print(cn.layout.prepend("(8,64):(64,1)", rank=3))
    (1,8,64):(0,64,1)
    """
    added = _added_modes(layout, mode, rank)
    return make_layout(*added, *layout.modes) if added else layout


def _added_modes(layout: CuteLayout, mode: Any, rank: int | None) -> list[CuteLayout]:
    """Returns the copies of `mode` (by default `1:0`) that bring the layout up to `rank`; one if `rank` is None."""
    (rank,) = integers("The rank", layout.rank + 1 if rank is None else rank, 1, least=layout.rank)
    return [as_plain(1 if mode is None else mode, "A mode to add")] * min(rank - layout.rank, MAX_LEAVES + 1)


@under_swizzles
def filter_zeros(layout: CuteLayout) -> CuteLayout:
    """Returns the layout with a size of 1 wherever its stride is 0, so that broadcast elements count once."""
    return replace(layout, shape=nested_like(layout.shape, (size if step else 1 for size, step in layout._leaves)))


def filtered(layout: Any, profile: Any = 1) -> Any:
    """Returns the layout without its broadcast (stride 0) modes, coalesced. This is CuTe's `filter`.

    An integer `profile` coalesces the whole layout. A tuple, such as (1, 1), coalesces each mode by itself.
    """
    return coalesce(filter_zeros(layout), profile)


def slice_and_offset(layout: Any, coordinate: Any) -> tuple[Any, int]:
    """Returns the modes at which a coordinate has None (CuTe's `_`), and the offset at which that slice starts.

    `layout(None, 3)` gives the slice alone. A swizzled layout keeps the offset beneath its swizzle, and a layout with
    basis strides adds it to its origin, so for those the offset that is returned is 0.

    Parameters
    ----------
    layout : Layout or str
    coordinate : tuple
        An index or None for each mode. It may be nested as the shape is.

    Examples
    --------
    >>> cn.layout.slice_and_offset("(4,(2,4)):(8,(1,2))", (3, (None, None)))
    (CuteLayout((2, 4), (1, 2)), 24)
    """
    if isinstance(operand := as_operand(layout), tuple | None):
        raise Error(f"Only a layout can be sliced, not {layout!r:.80}.")
    return operand._sliced(_as_tuples(coordinate))


def slice_(layout: Any, coordinate: Any) -> Any:
    """Returns the modes at which `coordinate` has None, with the slice's starting offset added to every offset.

    This is what slicing a CuTe tensor does; slicing a CuTe layout drops that offset.
    """
    return shifted(*slice_and_offset(layout, coordinate))


def local_tile(layout: Any, tiler: Any, coordinate: Any, projection: Any = None) -> Any:
    """Cuts a layout into tiles and returns one of them: a thread block's share of a matrix.

    The result's offsets count from the start of the whole layout.

    Parameters
    ----------
    layout : Layout or str
    tiler : tuple, Layout or int
        The tile's size in each mode, or any other tiler that `logical_divide` takes.
    coordinate : tuple or int
        Which tile. None keeps all the tiles along a mode, as a further mode of the result.
    projection : tuple, optional
        Keeps the parts of `tiler` and `coordinate` at which it has 1, and drops those at which it has None (CuTe's
        `X`). So one (M, N, K) tiler serves for A, B and C.

    Examples
    --------
    >>> tile = cn.layout.local_tile("(8,8):(8,1)", (4, 2, 4), (1, 0, None), (1, None, 1))
    >>> print(tile)
    32 o (4,4,2):(8,1,4)
    >>> tile(0, 0, 1)
    36
    """
    tiler, coordinate = _as_tuples(tiler), _as_tuples(coordinate)
    if projection is not None:
        tiler, coordinate = (_projected(value, _as_tuples(projection)) for value in (tiler, coordinate))
    tiles = zipped_divide(layout, tiler)
    return slice_(tiles, (_keep_all(tiles.shape[0]), _extended(coordinate, tiles.shape[1])))


def local_partition(layout: Any, threads: Any, index: int, projection: Any = None) -> Any:
    """Deals a layout's elements out to threads and returns one thread's share: its element of every tile.

    The result's offsets count from the start of the whole layout.

    Parameters
    ----------
    layout : Layout or str
    threads : Layout or str
        Maps a position in a tile to the index of the thread that owns it.
    index : int
        The thread.
    projection : tuple, optional
        Keeps the modes of `threads` at which it has 1, and drops those at which it has None (CuTe's `X`).

    Examples
    --------
    >>> cn.layout.local_partition("(4,8):(8,1)", "(2,4):(4,1)", 5).offsets().tolist()
    [[9, 13], [25, 29]]
    """
    threads, (index,) = as_plain(threads, "The layout of threads"), integers("A thread's index", index, 1)
    if index >= threads.capacity:
        raise Error(f"There is no thread {index}: {threads} numbers its threads from 0 to {threads.capacity - 1}.")
    if projection is not None:
        threads = threads(inverted(_as_tuples(projection)))
    if any(size > 1 and step < 1 for size, step in threads._leaves):
        raise Error(f"{threads} does not give each position a thread of its own: its strides must be positive.")
    position = nested_like(threads.shape, (index // max(step, 1) % size for size, step in threads._leaves))
    flat = [CuteLayout((shape,))((part,)) for shape, part in zip(wrap(threads.shape), wrap(position), strict=True)]
    return outer_partition(layout, threads.extent, tuple(flat))


def outer_partition(layout: Any, tiler: Any, coordinate: Any) -> Any:
    """Cuts a layout into tiles of the shape `tiler`, and picks the element at `coordinate` from every tile.

    The result maps a tile's index to that element's offset in the whole layout.
    """
    tiles = zipped_divide(layout, tiler)
    return slice_(tiles, (_extended(_as_tuples(coordinate), tiles.shape[0]), _keep_all(tiles.shape[1])))


def _as_tuples(value: Any, depth: int = 0) -> Any:
    """Returns `value` with its lists and arrays turned into tuples."""
    if depth > MAX_DEPTH:
        raise Error(f"A coordinate may be nested {MAX_DEPTH} deep, and no more.")
    is_sequence = isinstance(value, tuple | list | np.ndarray) and np.iterable(value)
    return tuple(_as_tuples(part, depth + 1) for part in value) if is_sequence else value


def _projected(value: Any, projection: Any) -> tuple:
    """Returns the top-level parts of `value` at which `projection` is not None."""
    if len(wrap(value)) != len(wrap(projection)):
        raise Error(f"The projection {notation(projection)} must have a part for each part of {notation(value)}.")
    return tuple(part for part, keep in zip(wrap(value), wrap(projection), strict=True) if keep is not None)


def _keep_all(shape: Any) -> Any:
    """Returns the slicing coordinate that keeps all of `shape`: None (CuTe's `_`) for each of its modes."""
    return (None,) * len(shape) if len(wrap(shape)) > 1 else None


def _extended(coordinate: Any, shape: Any) -> Any:
    """Returns a tuple `coordinate` with None added for the modes of `shape` that it leaves out."""
    if not isinstance(coordinate, tuple):
        return coordinate
    return coordinate + (None,) * (len(wrap(shape)) - len(coordinate))
