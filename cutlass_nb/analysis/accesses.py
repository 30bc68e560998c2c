"""The ways in which warps go through a tile."""

import math
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from cutlass_nb.analysis.tile import MAX_ELEMENTS, Tile
from cutlass_nb.errors import Error
from cutlass_nb.hardware import IDLE, WARP_SIZE
from cutlass_nb.hardware.banks import matrix_count
from cutlass_nb.hardware.lanes import ACCESS_WIDTHS
from cutlass_nb.layout.base import ceil_div
from cutlass_nb.tiling.thread_maps import ThreadMap

_MATRIX_ROWS = 8
_MATRIX_ROW_BYTES = 16
_PLAIN = ("load", "store")
_LINES = re.compile(r"(row|column)(?:\.(load|store))?(?:\.(\d{1,3})b)?")
_MATRICES = re.compile(r"(ld|st)matrix((?:\.(?:sync|aligned|m8n8|x\d|trans|shared(?:::cta)?|b16))*)")


class BrokenVector(Error):
    """A layout splits or misaligns what a lane moves in one piece."""


@dataclass(frozen=True, eq=False)
class Requests:
    """An access spelt out for one tile: [request, lane, 2] coordinates, -1 where a lane is idle."""

    access: "Access"
    tile: Tile
    coordinates: np.ndarray
    width: int

    @cached_property
    def _active(self) -> np.ndarray:
        return self.coordinates[..., 0] != IDLE

    @cached_property
    def _elements(self) -> np.ndarray:
        """[element of the vector, active lane]: indices into the flattened tile."""
        firsts, extent, axis = self.coordinates[self._active], self.tile.layout.extent, self.tile.contiguous
        vector, steps = self.tile.elements_in(self.width), (extent[1], 1)
        if (outside := (firsts >= extent).any(axis=1) | (firsts[:, axis] + vector > extent[axis])).any():
            raise Error(
                f"{self.access} moves {vector} element(s) from {tuple(firsts[outside][0].tolist())}, which goes "
                f"outside the extent {extent}. Mark an idle lane with -1."
            )
        return np.arange(vector)[:, None] * steps[axis] + firsts @ steps

    def addresses(self, offsets: np.ndarray) -> np.ndarray:
        """[request, lane]: the byte addresses, if the tile's elements lie at `offsets`."""
        vectors = offsets.take(self._elements)
        split = (vectors[1:] - vectors[:-1] != 1).any(axis=0)
        if (broken := split | (vectors[0] % len(vectors) != 0)).any():
            first = broken.argmax()
            start = tuple(self.coordinates[self._active][first].tolist())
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
    """A way to go through a whole tile, in as many warp requests as that takes."""

    op: str

    @abstractmethod
    def _requests(self, tile: Tile) -> Requests: ...


@dataclass(frozen=True)
class _Lines(Access):
    width: int | None = None
    op: str = "load"

    along_row: ClassVar[bool]

    def __post_init__(self) -> None:
        object.__setattr__(self, "width", _checked_width(self.width))
        if self.op not in _PLAIN:
            raise Error(f'{type(self).__name__}\'s op is "load" or "store", not {self.op!r}.')

    def _requests(self, tile: Tile) -> Requests:
        width = self.width or ceil_div(tile.bits, 8)
        grid = tile.grid(tile.elements_in(width))
        along_lines = self.along_row == (tile.row_axis == tile.contiguous)
        order = grid if along_lines else grid.swapaxes(0, 1)
        return Requests(self, tile, _dealt(order.reshape(1, -1, 2)), width)

    def __str__(self) -> str:
        return f"{type(self).__name__.lower()}.{self.op}" + (f".{self.width}B" if self.width else "")


class Row(_Lines):
    """Lanes go along a row, then the next. Each moves `width` bytes along the contiguous axis, or else one element."""

    along_row = True


class Column(_Lines):
    """Lanes go down a column, then the next. Each moves `width` bytes along the contiguous axis, or one element."""

    along_row = False


@dataclass(frozen=True)
class _Matrices(Access):
    count: int = 4
    trans: bool = False

    def __post_init__(self) -> None:
        if np.ndim(self.count) or self.count not in (1, 2, 4):
            raise Error(f"{type(self).__name__} moves 1, 2 or 4 matrices, not {self.count!r}.")
        object.__setattr__(self, "count", int(self.count))
        object.__setattr__(self, "op", f"{type(self).__name__.lower()}.x{self.count}" + ".trans" * bool(self.trans))

    def _requests(self, tile: Tile) -> Requests:
        grid = tile.grid(tile.elements_in(_MATRIX_ROW_BYTES))
        if len(grid) % _MATRIX_ROWS:
            raise Error(f"{self} takes 8 lines at a time, but {tile.layout} has {len(grid)}. Round the tile up.")
        bands = np.split(grid, range(2 * _MATRIX_ROWS, len(grid), 2 * _MATRIX_ROWS))
        order = np.concatenate([band.swapaxes(0, 1).reshape(1, -1, 2) for band in bands], axis=1)
        return Requests(self, tile, _dealt(order, _MATRIX_ROWS * self.count), _MATRIX_ROW_BYTES)

    def __str__(self) -> str:
        return self.op


class Ldmatrix(_Matrices):
    """Loads `count` matrices of 8 lines by 16 bytes at a time: two down, then across, as for an operand A."""


class Stmatrix(_Matrices):
    """Stores `count` matrices of 8 lines by 16 bytes at a time, in the order of `Ldmatrix`."""


@dataclass(frozen=True, eq=False, repr=False)
class Threads(Access):
    """A thread map, repeated to cover the tile, or any [step, thread, 2] coordinates, with -1 for an idle thread.

    `width` is in bytes. Without it a thread moves what the map or a matrix `op` says, or else one element.
    """

    source: Any
    op: str = "load"
    width: int | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "width", _checked_width(self.width))
        if self.op not in _PLAIN:
            matrix_count(self.op, self.width or _MATRIX_ROW_BYTES)
            object.__setattr__(self, "width", _MATRIX_ROW_BYTES)
        if not isinstance(self.source, ThreadMap):
            object.__setattr__(self, "source", _checked_coordinates(self.source))

    def _requests(self, tile: Tile) -> Requests:
        steps, bits = self.source, max(8, tile.bits)
        if isinstance(self.source, ThreadMap):
            steps, bits = _repeated(self.source, tile), self.source.elements_per_access * tile.bits
            if bits / 8 not in ([self.width] if self.width else ACCESS_WIDTHS):
                wanted = self.width or "1, 2, 4, 8 or 16"
                raise Error(f"{self.source} moves {bits / 8:g} bytes a thread, not {wanted}. Change its access size.")
        coordinates = _dealt(steps)
        if self.op not in _PLAIN:
            coordinates[:, _MATRIX_ROWS * matrix_count(self.op, _MATRIX_ROW_BYTES) :] = IDLE
        coordinates = coordinates[(coordinates != IDLE).any(axis=(1, 2))]
        if not len(coordinates):
            raise Error(f"Every thread of {self} is idle. Give at least one a coordinate.")
        return Requests(self, tile, coordinates, self.width or bits // 8)

    def __repr__(self) -> str:
        source = self.source if isinstance(self.source, ThreadMap) else f"<{list(self.source.shape)} coordinates>"
        return f"Threads({source}, {self.op!r}" + (f", width={self.width})" if self.width else ")")


def requests(access: Any, tile: Tile) -> Requests:
    """What an access, its name, a thread map or an array of coordinates comes to on a tile."""
    return _as_access(access)._requests(tile)


def _as_access(given: Any) -> Access:
    if isinstance(given, Access):
        return given
    if isinstance(given, ThreadMap | np.ndarray):
        return Threads(given)
    text = given.strip().lower() if isinstance(given, str) else ""
    if match := _LINES.fullmatch(text):
        return (Row if match[1] == "row" else Column)(int(match[3]) if match[3] else None, match[2] or "load")
    if match := _MATRICES.fullmatch(text):
        count = re.search(r"\.x(\d)", match[2])
        return (Ldmatrix if match[1] == "ld" else Stmatrix)(int(count[1]) if count else 4, "trans" in match[2])
    raise Error(
        f"{given!r:.80} is not an access. Use Row, Column, Ldmatrix, Stmatrix or Threads, or a name such as "
        '"row", "column", "row.store.16B", "ldmatrix.x4.trans" or "stmatrix.x2".'
    )


def _dealt(steps: np.ndarray, lanes: int = WARP_SIZE) -> np.ndarray:
    """Each step's threads cut into requests that use the first `lanes` lanes of a warp."""
    whole = np.pad(steps, [(0, 0), (0, -steps.shape[1] % lanes), (0, 0)], constant_values=IDLE)
    return np.pad(whole.reshape(-1, lanes, 2), [(0, 0), (0, WARP_SIZE - lanes), (0, 0)], constant_values=IDLE)


def _repeated(thread_map: ThreadMap, tile: Tile) -> np.ndarray:
    """[step, thread, 2] in the layout's order. A thread that would leave the map's shape or the tile is idle."""
    extent, shape = tile.from_pitch_linear(np.array(tile.layout.extent)), np.array(thread_map.shape)
    if (shape > extent).any():
        raise Error(
            f"{thread_map} is larger than the tile, whose (contiguous, strided) extent is {tuple(extent.tolist())}. "
            "A thread map's shape puts the contiguous axis first."
        )
    across, down = ceil_div(extent, shape)
    once = thread_map.coordinates
    _require_few(across * down * len(once), thread_map.threads)
    origins = np.stack(np.meshgrid(np.arange(across), np.arange(down)), axis=-1).reshape(-1, 1, 1, 2) * shape
    inside = ((once < shape) & (origins + once < extent)).all(axis=-1, keepdims=True)
    return tile.from_pitch_linear(np.where(inside, origins + once, IDLE).reshape(-1, thread_map.threads, 2))


def _checked_width(width: Any) -> int | None:
    if width is not None and (not isinstance(width, int | np.integer) or width not in ACCESS_WIDTHS):
        raise Error(f"A lane moves 1, 2, 4, 8 or 16 bytes, not {width!r}. Give the width in bytes.")
    return None if width is None else int(width)


def _checked_coordinates(given: Any) -> np.ndarray:
    try:
        array = np.asarray(given)
    except ValueError:
        raise Error("The steps have different numbers of threads. Fill them up with (-1, -1).") from None
    if array.dtype.kind not in "iu" or array.ndim < 2 or array.shape[-1] != 2 or not array.size:
        raise Error(
            f"Threads takes a thread map, or integer coordinates shaped [step, thread, 2] or [thread, 2], "
            f"not {array.dtype} shaped {list(array.shape)}."
        )
    _require_few(math.prod(array.shape[:-2]), array.shape[-2])
    array = array.astype(np.int64).reshape(-1, *array.shape[-2:])
    if array.min() < IDLE:
        raise Error(f"Coordinate {array.min()} is negative. Only -1, an idle thread, may be.")
    return np.where((array == IDLE).any(axis=-1, keepdims=True), IDLE, array)


def _require_few(steps: int, threads: int) -> None:
    count, limit = steps * ceil_div(threads, WARP_SIZE), MAX_ELEMENTS // WARP_SIZE
    if count > limit:
        raise Error(f"This access makes {count:,} warp requests, and the limit is {limit:,}. Use a smaller tile.")
