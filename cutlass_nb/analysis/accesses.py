"""Accesses: the patterns in which warps read or write a whole tile."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from cutlass_nb.analysis.tile import MAX_ELEMENTS, Tile
from cutlass_nb.errors import Error
from cutlass_nb.hardware.banks import MATRIX_ROW_BYTES, MATRIX_ROWS, matrix_count
from cutlass_nb.hardware.lanes import ACCESS_WIDTHS, IDLE, by_warp, checked_width
from cutlass_nb.hardware.thread_values import ThreadValueMap, vectors_from
from cutlass_nb.layout.base import ceil_div, parsed
from cutlass_nb.layout.cute import CuteLayout
from cutlass_nb.tiling.thread_maps import ThreadMap
from cutlass_nb.tiling.tiled_copies import TiledCopy
from cutlass_nb.tiling.tiled_mmas import MmaAtom, TiledMMA

_PLAIN = ("load", "store")


class Access(ABC):
    """Base class of the patterns in which warps read or write a whole tile, in as many instructions as that takes.

    Wherever an access is expected, its name will do, such as "row.store.16B" or "ldmatrix.x4.trans".

    Attributes
    ----------
    op : str
        "load", "store", or a matrix instruction such as "ldmatrix.x4".

    Examples
    --------
    >>> cn.analysis.conflicts((16, 64), "ldmatrix.x2", "half").access
    Ldmatrix(count=2, trans=False)
    """

    op: str
    _vector_bits = 8 * max(ACCESS_WIDTHS)  # the most that a thread moves at once, if its map leaves that open

    @abstractmethod
    def _thread_values(self, tile: Tile) -> ThreadValueMap:
        """Which elements of the whole tile each thread moves, in the order in which it moves them."""


@dataclass(frozen=True)
class _RowOrColumn(Access):
    """An access in which consecutive lanes take consecutive vectors of a row, or of a column."""

    width: int | None = None
    op: str = "load"
    along_row: ClassVar[bool]

    def __post_init__(self) -> None:
        object.__setattr__(self, "width", None if self.width is None else checked_width(self.width))
        if self.op not in _PLAIN:
            raise Error(f'{type(self).__name__}\'s op is "load" or "store", not {self.op!r}.')

    def _thread_values(self, tile: Tile) -> ThreadValueMap:
        vector = tile.elements_in(self.width or ceil_div(tile.bits, 8))
        starts = tile.vector_starts(vector)
        if self.along_row != (tile.row_axis == tile.contiguous):
            starts = starts.swapaxes(0, 1)
        return vectors_from(by_warp(starts.reshape(1, -1, 2))[0], tile.layout.extent, vector, tile.contiguous)

    def __str__(self) -> str:
        return f"{type(self).__name__.lower()}.{self.op}" + (f".{self.width}B" if self.width else "")


class Row(_RowOrColumn):
    """The access in which consecutive lanes go along a row of the tile, and then along the next.

    Parameters
    ----------
    width : int, optional
        The bytes that each lane moves, as a vector along the tile's contiguous axis. By default, one element.
    op : "load" or "store"
        Whether the tile is read or written.

    Examples
    --------
    >>> cn.analysis.conflicts((32, 32), cn.analysis.Row(16, "store"), "float32").summary()
    'no bank conflicts, 32 wavefronts (ideal 32)'
    """

    along_row = True


class Column(_RowOrColumn):
    """The access in which consecutive lanes go down a column of the tile, and then down the next.

    Parameters
    ----------
    width : int, optional
        The bytes that each lane moves, as a vector along the tile's contiguous axis. By default, one element.
    op : "load" or "store"
        Whether the tile is read or written.

    Examples
    --------
    >>> cn.analysis.conflicts((32, 32), cn.analysis.Column(), "float32").ways
    32
    """

    along_row = False


@dataclass(frozen=True)
class _MatrixAccess(Access):
    """An access by `ldmatrix` or `stmatrix`, in which each of 8, 16 or 32 lanes addresses a row of 16 bytes."""

    count: int = 4
    trans: bool = False

    def __post_init__(self) -> None:
        if np.ndim(self.count) or self.count not in (1, 2, 4):
            raise Error(f"{type(self).__name__} moves 1, 2 or 4 matrices, not {self.count!r}.")
        object.__setattr__(self, "count", int(self.count))
        object.__setattr__(self, "op", f"{type(self).__name__.lower()}.x{self.count}" + ".trans" * bool(self.trans))

    def _thread_values(self, tile: Tile) -> ThreadValueMap:
        _require_transposable(self.op, tile.bits)
        vector = tile.elements_in(MATRIX_ROW_BYTES)
        rows = tile.vector_starts(vector)
        if len(rows) % MATRIX_ROWS:
            raise Error(f"{self} takes 8 rows at a time, but {tile.layout} has {len(rows)}. Round the tile up.")
        bands = np.split(rows, range(2 * MATRIX_ROWS, len(rows), 2 * MATRIX_ROWS))
        starts = np.concatenate([band.swapaxes(0, 1).reshape(1, -1, 2) for band in bands], axis=1)
        return vectors_from(by_warp(starts, MATRIX_ROWS * self.count)[0], tile.layout.extent, vector, tile.contiguous)

    def __str__(self) -> str:
        return self.op


class Ldmatrix(_MatrixAccess):
    """The access that loads the tile with `ldmatrix`, in matrices of 8 rows by 16 bytes.

    As for the A operand of an MMA, the matrices are taken two down, and then across.

    Parameters
    ----------
    count : 1, 2 or 4
        The matrices that one instruction moves.
    trans : bool
        Whether the instruction transposes each matrix, which it can do for 16-bit elements only.

    Examples
    --------
    >>> cn.analysis.conflicts((16, 64), cn.analysis.Ldmatrix(4), "half").ways
    8
    """


class Stmatrix(_MatrixAccess):
    """The access that stores the tile with `stmatrix`, in matrices of 8 rows by 16 bytes: two down, then across.

    Parameters
    ----------
    count : 1, 2 or 4
        The matrices that one instruction moves.
    trans : bool
        Whether the instruction transposes each matrix, which it can do for 16-bit elements only.

    Examples
    --------
    >>> cn.analysis.conflicts((16, 32), cn.analysis.Stmatrix(2), "half").ways
    4
    """


@dataclass(frozen=True, eq=False, repr=False)
class Threads(Access):
    """The access in which you say which thread moves which elements.

    Parameters
    ----------
    source : object
        A thread map, `ThreadValueMap`, tiled copy, tiled MMA or Triton layout, which is repeated to cover the tile; a
        thread-value layout of the whole tile; or the coordinate at which each thread's vector starts, as an array
        shaped [step, thread, 2] with -1 for an idle thread. Text is parsed.
    op : str
        "load", "store", or a matrix instruction such as "ldmatrix.x4". A tiled copy supplies its own.
    width : int, optional
        The bytes that a thread moves at once. By default, what the source or the matrix instruction says. If neither
        does, a map is vectorised as far as the layout allows, and an array moves single elements.

    Examples
    --------
    >>> diagonal = np.stack([np.arange(32), np.arange(32)], axis=-1)
    >>> cn.analysis.conflicts((32, 32), cn.analysis.Threads(diagonal), "float32").ways
    1
    """

    source: Any
    op: str = "load"
    width: int | None = None

    def __post_init__(self) -> None:
        width = None if self.width is None else checked_width(self.width)
        vars(self).update(source=parsed(self.source))
        own = getattr(self.source, "op", "load")  # a copy atom knows its instruction
        if own not in _PLAIN and self.op not in ("load", own):
            raise Error(f"{self.source} uses {own}, so its op cannot be {self.op!r}.")
        if (op := own if self.op == "load" else self.op) not in _PLAIN:
            matrix_count(op, width := width or MATRIX_ROW_BYTES)
        source = self.source if has_threads(self.source) else _checked_coordinates(self.source)
        vars(self).update(source=source, op=op, width=width)
        if isinstance(source, TiledCopy):
            vars(self).update(_vector_bits=source.atom.vector_bits)

    def _thread_values(self, tile: Tile) -> ThreadValueMap:
        if (bits := getattr(self.source, "element_bits", None)) not in (None, tile.bits):
            raise Error(f"{self.source} moves {bits}-bit elements, but the tile's have {tile.bits} bits.")
        if not (bits and bits < 16):  # a tiled copy of narrower elements knows that they move in 16-bit groups
            _require_transposable(self.op, tile.bits)
        if isinstance(self.source, np.ndarray):
            vector = tile.elements_in(self.width or ceil_div(tile.bits, 8))
            return vectors_from(self.source, tile.layout.extent, vector, tile.contiguous)
        one_pass = self._single_pass(tile)
        if one_pass.vector is None:  # a vectorising copy takes a thread's values in the order of memory
            order = np.lexsort(one_pass.coordinates[0].T[:: -1 if tile.contiguous else 1])
            fixed = tile.elements_in(self.width) if self.width else None
            one_pass = ThreadValueMap(one_pass.coordinates[:, order], one_pass.extent, fixed, name=one_pass.name)
        elif (width := max(one_pass.vector * tile.bits / 8, 1)) not in ([self.width] if self.width else ACCESS_WIDTHS):
            wanted = self.width or "1, 2, 4, 8 or 16"
            raise Error(f"{self.source} moves {width:g} bytes a thread, not {wanted}. Change its access size.")
        if isinstance(self.source, ThreadMap) and tile.contiguous:
            return one_pass.transposed().repeated(tile.layout.extent[::-1]).transposed()
        return one_pass.repeated(tile.layout.extent)

    def _single_pass(self, tile: Tile) -> ThreadValueMap:
        """Which elements each thread of `source` moves, as a 2-D map whose axes are in the same order as the tile's.

        The map may cover only a part of the tile, and the caller repeats it over the rest. Raises if it is too large.
        """
        extent = tile.layout.extent
        if isinstance(self.source, CuteLayout):
            if self.source.rank != 2 or self.source.capacity != tile.layout.size:
                raise Error(
                    f"As an access, {self.source} must take (thread, value) to the tile's {tile.layout.size:,} "
                    f"elements. For a smaller tile, give that tile's extent with it: ((rows, columns), {self.source})."
                )
            return ThreadValueMap.from_layout(self.source, extent)
        one_pass = getattr(self.source, "thread_values", self.source)
        if isinstance(self.source, ThreadMap):
            one_pass = one_pass.transposed() if tile.contiguous else one_pass
        elif len(one_pass.extent) != 2:
            one_pass = _with_two_axes(one_pass)
        if np.greater(one_pass.extent, extent).any():
            hint = " A thread map's shape puts the contiguous axis first." * isinstance(self.source, ThreadMap)
            raise Error(f"{self.source} covers {one_pass.extent}, which is larger than the tile's {extent}.{hint}")
        return one_pass

    def __str__(self) -> str:
        if isinstance(self.source, TiledCopy):  # a plain copy does not say whether it loads or stores
            return str(self.source)
        return repr(self) if isinstance(self.source, ThreadMap | np.ndarray) else f"{self.op} by {self._name}"

    @property
    def _name(self) -> str:
        if isinstance(self.source, np.ndarray):
            return f"<{list(self.source.shape)} coordinates>"
        return str(self.source.thread_values if isinstance(self.source, TiledMMA | MmaAtom) else self.source)

    def __repr__(self) -> str:
        return f"Threads({self._name}, {self.op!r}" + (f", width={self.width})" if self.width else ")")


def has_threads(source: Any) -> bool:
    """Whether `source` is a kind of object that assigns elements to threads, such as a thread map or a tiled copy."""
    return isinstance(source, ThreadValueMap | CuteLayout | ThreadMap | TiledCopy | TiledMMA | MmaAtom)


def _require_transposable(op: str, bits: int) -> None:
    """Raises if `op` is `ldmatrix` or `stmatrix` with `.trans`, and `bits`, the width of an element, is not 16."""
    if op.endswith(".trans") and bits != 16:
        element = f"{bits}-bit element"
        effect = f"cut each {element} apart" if bits > 16 else f"keep {16 // bits} {element}s together"
        raise Error(
            f"{op} transposes 16-bit items only, so it would {effect}, whatever the swizzle. Store the tile in the "
            "other order and drop .trans, or use plain loads and stores."
        )


def _with_two_axes(threads: ThreadValueMap) -> ThreadValueMap:
    """Makes a thread-value map two-dimensional: a 1-D map becomes a column, and a larger one drops axes of size 1."""
    if len(threads.extent) == 1:
        points = np.concatenate([threads.coordinates, threads.coordinates.clip(max=0)], axis=-1)
        return ThreadValueMap(points, (*threads.extent, 1), threads.vector, name=threads.name)
    axes = sorted(np.argsort(np.equal(threads.extent, 1), kind="stable")[:2])
    if np.prod(extent := np.take(threads.extent, axes)) < np.prod(threads.extent):
        raise Error(f"{threads} covers {threads.extent}, but an access is to one matrix. Give it two axes.")
    return ThreadValueMap(threads.coordinates[..., axes], tuple(extent), threads.vector, name=threads.name)


def _checked_coordinates(given: Any) -> np.ndarray:
    """A caller's coordinates as an int64 array shaped [step, thread, 2], with (-1, -1) for each idle thread."""
    try:
        array = np.asarray(given)
    except ValueError:
        raise Error("The steps have different numbers of threads. Fill them up with (-1, -1).") from None
    if array.dtype.kind not in "iu" or array.ndim < 2 or array.shape[-1] != 2 or not 0 < array.size <= 2 * MAX_ELEMENTS:
        raise Error(
            f"Threads takes a thread map, or up to {MAX_ELEMENTS:,} integer coordinates shaped [step, thread, 2] or "
            f"[thread, 2], not {array.dtype} shaped {list(array.shape)}."
        )
    array = array.astype(np.int64).reshape(-1, *array.shape[-2:])
    if array.min() < IDLE:
        raise Error(f"Coordinate {array.min()} is negative. Only -1, an idle thread, may be.")
    return np.where((array == IDLE).any(axis=-1, keepdims=True), IDLE, array)
