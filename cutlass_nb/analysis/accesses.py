"""Accesses: the patterns in which warps read or write a whole tile, and the warp requests that each comes to."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from cutlass_nb.analysis.tile import MAX_ELEMENTS, Tile
from cutlass_nb.errors import Error
from cutlass_nb.hardware.banks import matrix_count
from cutlass_nb.hardware.lanes import ACCESS_WIDTHS, IDLE, WARP_SIZE, by_warp, checked_width
from cutlass_nb.hardware.thread_values import ThreadValueMap, vectors_from
from cutlass_nb.layout.base import ceil_div
from cutlass_nb.tiling.thread_maps import ThreadMap

_MATRIX_ROWS = 8
_MATRIX_ROW_BYTES = 16
_PLAIN = ("load", "store")
_SWEEP_NAME = re.compile(r"(row|column)(?:\.(load|store))?(?:\.(\d{1,3})b)?")
_MATRIX_NAME = re.compile(r"(ld|st)matrix((?:\.(?:sync|aligned|m8n8|x\d|trans|shared(?:::cta)?|b16))*)")


class BrokenVector(Error):
    """Raised when a layout splits or misaligns the elements that a lane must move with one instruction."""


class WarpRequests:
    """An access to one tile, cut into the requests that warps make: one for each instruction that a warp executes.

    It holds coordinates only, so the same requests can be priced on many layouts of the tile. `elements` is shaped
    [request, lane, element of the lane's vector, 2], with -1 where a lane is idle.
    """

    def __init__(self, access: "Access", tile: Tile) -> None:
        self.access, self.tile = access, tile
        threads = access._thread_values(tile)
        if (count := len(threads.by_step) * ceil_div(threads.threads, WARP_SIZE)) > (limit := MAX_ELEMENTS // 32):
            raise Error(f"This access makes {count:,} warp requests, and the limit is {limit:,}. Use a smaller tile.")
        elements = by_warp(threads.by_step).reshape(count, WARP_SIZE, -1, 2)
        self.width = ceil_div(elements.shape[2] * tile.bits, 8)
        if access.op not in _PLAIN:  # only the first lanes give the address of a row
            elements[:, _MATRIX_ROWS * matrix_count(access.op, self.width) :] = IDLE
        self.elements = elements[(elements != IDLE).any(axis=(1, 2, 3))]
        self._active = self.elements[..., 0, 0] != IDLE
        if not len(moved := self.elements[self._active]):
            raise Error(f"Every thread of {access} is idle. Give at least one a coordinate.")
        if (outside := (moved >= tile.layout.extent).any(axis=(1, 2))).any():
            raise Error(
                f"{access} moves {moved.shape[1]} element(s) from {tuple(moved[outside][0, 0].tolist())}, which goes "
                f"outside the extent {tile.layout.extent}. Mark an idle lane with -1."
            )
        self._indices = (moved @ (tile.layout.extent[1], 1)).T.copy()  # [element, active lane], into the flat tile

    def addresses(self, offsets: np.ndarray) -> np.ndarray:
        """Each lane's byte address, [request, lane], given the offset of every element of the tile."""
        vectors = offsets.take(self._indices)
        split = (vectors[1:] - vectors[:-1] != 1).any(axis=0)
        if (broken := split | (vectors[0] % len(vectors) != 0)).any():
            first = broken.argmax()
            start = tuple(self.elements[self._active][first, 0].tolist())
            fault = (
                f"splits the one at {start}, putting its elements at offsets {vectors[:, first].tolist()}"
                if split[first]
                else f"misaligns the one at {start}, starting it at offset {vectors[0, first]}"
            )
            raise BrokenVector(
                f"{self.access} moves aligned vectors of {len(vectors)} elements, but {self.tile.layout} {fault}. "
                f"Pad and swizzle in whole units of {len(vectors)} elements, or use a narrower access."
            )
        addresses = np.full(self._active.shape, IDLE, np.int64)
        addresses[self._active] = vectors[0] * self.tile.bits // 8
        return addresses


class Access(ABC):
    """Base class of the patterns in which warps read or write a whole tile, in as many requests as that takes.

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

    @abstractmethod
    def _thread_values(self, tile: Tile) -> ThreadValueMap:
        """Which elements of the whole tile each thread moves, in the order in which it moves them."""


@dataclass(frozen=True)
class _Sweep(Access):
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


class Row(_Sweep):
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


class Column(_Sweep):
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
        vector = tile.elements_in(_MATRIX_ROW_BYTES)
        rows = tile.vector_starts(vector)
        if len(rows) % _MATRIX_ROWS:
            raise Error(f"{self} takes 8 lines at a time, but {tile.layout} has {len(rows)}. Round the tile up.")
        bands = np.split(rows, range(2 * _MATRIX_ROWS, len(rows), 2 * _MATRIX_ROWS))
        starts = np.concatenate([band.swapaxes(0, 1).reshape(1, -1, 2) for band in bands], axis=1)
        return vectors_from(by_warp(starts, _MATRIX_ROWS * self.count)[0], tile.layout.extent, vector, tile.contiguous)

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
    source : ThreadMap or array of int
        A thread map, which is repeated to cover the tile; or the coordinate at which each thread's vector starts,
        shaped [step, thread, 2], with -1 for an idle thread.
    op : str
        "load", "store", or a matrix instruction such as "ldmatrix.x4".
    width : int, optional
        The bytes that a thread moves at once. By default, what the map or the matrix instruction says, or one element.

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
        object.__setattr__(self, "width", None if self.width is None else checked_width(self.width))
        if self.op not in _PLAIN:
            matrix_count(self.op, self.width or _MATRIX_ROW_BYTES)
            object.__setattr__(self, "width", _MATRIX_ROW_BYTES)
        if not isinstance(self.source, ThreadMap):
            object.__setattr__(self, "source", _checked_coordinates(self.source))

    def _thread_values(self, tile: Tile) -> ThreadValueMap:
        if not isinstance(self.source, ThreadMap):
            vector = tile.elements_in(self.width or ceil_div(tile.bits, 8))
            return vectors_from(self.source, tile.layout.extent, vector, tile.contiguous)
        width = self.source.elements_per_access * tile.bits / 8
        if width not in ([self.width] if self.width else ACCESS_WIDTHS):
            wanted = self.width or "1, 2, 4, 8 or 16"
            raise Error(f"{self.source} moves {width:g} bytes a thread, not {wanted}. Change its access size.")
        extent = tile.layout.extent[:: -1 if tile.contiguous else 1]
        if np.greater(self.source.shape, extent).any():
            raise Error(
                f"{self.source} is larger than the tile, whose (contiguous, strided) extent is {extent}. "
                "A thread map's shape puts the contiguous axis first."
            )
        repeated = self.source.thread_values.repeated(extent)
        return repeated.transposed() if tile.contiguous else repeated

    def __repr__(self) -> str:
        source = self.source if isinstance(self.source, ThreadMap) else f"<{list(self.source.shape)} coordinates>"
        return f"Threads({source}, {self.op!r}" + (f", width={self.width})" if self.width else ")")


def as_access(given: Any) -> Access:
    """The `Access` that a caller means by an access, its name, a thread map or an array of coordinates."""
    if isinstance(given, Access):
        return given
    if isinstance(given, ThreadMap | np.ndarray):
        return Threads(given)
    text = given.strip().lower() if isinstance(given, str) else ""
    if match := _SWEEP_NAME.fullmatch(text):
        return (Row if match[1] == "row" else Column)(int(match[3]) if match[3] else None, match[2] or "load")
    if match := _MATRIX_NAME.fullmatch(text):
        count = re.search(r"\.x(\d)", match[2])
        return (Ldmatrix if match[1] == "ld" else Stmatrix)(int(count[1]) if count else 4, "trans" in match[2])
    raise Error(
        f"{given!r:.80} is not an access. Use Row, Column, Ldmatrix, Stmatrix or Threads, or a name such as "
        '"row", "column", "row.store.16B", "ldmatrix.x4.trans" or "stmatrix.x2".'
    )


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
