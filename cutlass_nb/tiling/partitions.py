"""What tiled copies and tiled MMAs share: reading their arguments, and slicing one thread's partition out of a tile."""

from typing import Any

from cutlass_nb.errors import Error
from cutlass_nb.layout.algebra import as_plain
from cutlass_nb.layout.base import integers, parsed, read_text
from cutlass_nb.layout.cute import CuteLayout
from cutlass_nb.layout.modes import slice_


def parts_of(given: Any) -> tuple:
    """Returns a CuTe tiler as a tuple, with one size or layout for each mode of the tile.

    `given` is a tuple or list, text such as "Tile<_32,_32,_16>", or a single size or layout, which gives a 1-tuple.
    """
    tiler = read_text(given, parser="reading:read") if isinstance(given, str) else given
    return tuple(tiler) if isinstance(tiler, tuple | list) else (tiler,)


def tile_layout(given: Any) -> Any:
    """Returns the layout of a tile to partition, parsing it if it is text. Raises unless it has a known extent."""
    tile = parsed(given)
    if not hasattr(tile, "rank") or getattr(tile, "extent_is_guessed", False):
        raise Error(f'A tile is a layout with an extent and strides, such as "(128,64):(64,1)", not {given!r:.80}.')
    return tile


def shape_or_layout(given: Any, role: str) -> CuteLayout:
    """Converts a layout, its text, or a shape (taken as column-major) to a shape:stride layout.

    `role` names the argument in the error, as in "The thread layout".
    """
    return CuteLayout(given) if isinstance(given, tuple | list) else as_plain(parsed(given), role)


def thread_index(thread: Any, threads: int) -> int:
    """`thread` as an integer, after checking that a block of `threads` threads has it."""
    if (index := integers("A thread's index", thread, 1)[0]) >= threads:
        raise Error(f"There is no thread {index}: the {threads} threads are numbered from 0.")
    return index


def share_of(shares: Any, index: int) -> Any:
    """Returns thread `index`'s partition of a tile, `shares(index, _, _, ...)` in CuTe's notation.

    `shares` is the layout of all threads' partitions, whose first mode is the thread.
    """
    return slice_(shares, (index, *[None] * (shares.rank - 1)))
