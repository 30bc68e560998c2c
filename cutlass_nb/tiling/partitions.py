"""What tiled copies and tiled MMAs share: reading their arguments, and slicing one thread's partition out of a tile."""

from typing import Any

from cutlass_nb.errors import Error
from cutlass_nb.layout.algebra import as_plain
from cutlass_nb.layout.base import integers, read_text
from cutlass_nb.layout.cute import CuteLayout
from cutlass_nb.layout.modes import slice_


def parsed(given: Any) -> Any:
    """The object that `given` spells if it is text, or else `given` itself."""
    return read_text(given) if isinstance(given, str) else given


def tile_layout(given: Any) -> Any:
    """The layout that is to be partitioned, given as such or as text. It must have strides and an extent of its own."""
    tile = parsed(given)
    if not hasattr(tile, "rank") or getattr(tile, "extent_is_guessed", False):
        raise Error(f'A tile is a layout with an extent and strides, such as "(128,64):(64,1)", not {given!r:.80}.')
    return tile


def shape_or_layout(given: Any, role: str) -> CuteLayout:
    """A shape:stride layout from a layout, its text, or a shape, which stands for the column-major layout."""
    return CuteLayout(given) if isinstance(given, tuple | list) else as_plain(parsed(given), role)


def thread_index(thread: Any, threads: int) -> int:
    """`thread` as an integer, after checking that a block of `threads` threads has it."""
    if (index := integers("A thread's index", thread, 1)[0]) >= threads:
        raise Error(f"There is no thread {index}: the {threads} threads are numbered from 0.")
    return index


def share_of(shares: Any, index: int) -> Any:
    """Fixes the first mode of a layout, which counts threads, at `index`. The rest is that thread's partition."""
    return slice_(shares, (index, *[None] * (shares.rank - 1)))
