"""Splitting an access to a tile into requests, one for each instruction of each warp, and finding their addresses."""

import copy
from functools import cached_property
from typing import Any

import numpy as np

from cutlass_nb.analysis.tile import MAX_ELEMENTS, Tile
from cutlass_nb.errors import Error
from cutlass_nb.hardware.banks import MATRIX_ROWS, matrix_count
from cutlass_nb.hardware.lanes import IDLE, WARP_SIZE, by_warp
from cutlass_nb.layout.base import ceil_div

_MAX_REQUESTS = MAX_ELEMENTS // WARP_SIZE


class BrokenVector(Error):
    """Raised when a layout splits or misaligns the elements that a lane must move with one instruction."""


class WarpRequests:
    """An access to one tile, split into requests: one for each memory instruction that a warp executes.

    It holds coordinates only, so the same requests can be evaluated on many layouts of the tile. `elements` is shaped
    [request, lane, element of the lane's vector, 2], with -1 where a lane is idle; `width` is the bytes in a vector. If
    the access fixes no width, its vectors are as long as its coordinates allow, up to `longest` elements.
    """

    def __init__(self, access: Any, tile: Tile, longest: int | None = None) -> None:
        self.access, self.tile = access, tile
        threads = access._thread_values(tile)
        self._auto_vectorised = threads.vector is None
        longest = longest or access._vector_bits // tile.bits
        vector = threads.vector or _longest_vector(threads.coordinates, tile, longest)
        steps = threads.coordinates.reshape(threads.threads, -1, vector, 2).swapaxes(0, 1)
        if (count := len(steps) * ceil_div(threads.threads, WARP_SIZE)) > _MAX_REQUESTS:
            raise Error(
                f"This access makes {count:,} warp requests; the limit is {_MAX_REQUESTS:,}. Use a smaller tile."
            )
        elements = by_warp(steps).reshape(count, WARP_SIZE, vector, 2)
        self.width = ceil_div(vector * tile.bits, 8)
        if access.op not in ("load", "store"):  # only the first lanes give the address of a row
            elements[:, MATRIX_ROWS * matrix_count(access.op, self.width) :] = IDLE
        self.elements = elements[(elements != IDLE).any(axis=(1, 2, 3))]
        self._active = self.elements[..., 0, 0] != IDLE
        if not len(moved := self.elements[self._active]):
            raise Error(f"Every thread of {access} is idle. Give at least one a coordinate.")
        if (outside := ((moved < 0) | (moved >= tile.layout.extent)).any(axis=(1, 2))).any():
            raise Error(
                f"{access} moves {vector} element(s) from {tuple(moved[outside][0, 0].tolist())}, which goes "
                f"outside the extent {tile.layout.extent}. Mark an idle lane with -1."
            )
        self._indices = (moved @ (tile.layout.extent[1], 1)).T.copy()  # [element, active lane], into the flat tile

    def on(self, tile: Tile) -> "WarpRequests":
        """Returns a copy of these requests for `tile`: another stage or another layout of the same matrix."""
        moved = copy.copy(self)
        moved.tile = tile
        return moved

    def addressed(self, offsets: np.ndarray) -> tuple["WarpRequests", np.ndarray]:
        """Returns (requests, each lane's byte address shaped [request, lane]), with -1 for an idle lane.

        `offsets[row, column]` is the offset of each of the tile's elements, counted in elements. The requests are
        `self`, unless the offsets split or misalign a vector. An access that fixes no width then returns requests with
        shorter vectors; any other raises `BrokenVector`.
        """
        vectors = offsets.take(self._indices)
        split = (vectors[1:] - vectors[:-1] != 1).any(axis=0)
        if (broken := split | (vectors[0] % len(vectors) != 0)).any():
            if self._auto_vectorised:
                return self._halved.addressed(offsets)
            first = broken.argmax()
            start = tuple(self.elements[self._active][first, 0].tolist())
            fault = (
                f"splits the one at {start}, putting its elements at offsets {vectors[:, first].tolist()}"
                if split[first]
                else f"misaligns the one at {start}, starting it at offset {vectors[0, first]}"
            )
            raise BrokenVector(
                f"{self.access} moves aligned vectors of {len(vectors)} elements, but {self.tile.layout} {fault}. "
                + self._remedy(self.elements[self._active][first])
            )
        addresses = np.full(self._active.shape, IDLE, np.int64)
        addresses[self._active] = vectors[0] * self.tile.bits // 8
        return self, addresses

    @cached_property
    def _halved(self) -> "WarpRequests":
        return WarpRequests(self.access, self.tile, len(self._indices) // 2)

    def _remedy(self, vector: np.ndarray) -> str:
        """A sentence of advice for the error about a split or misaligned vector, given its [element, 2] coordinates."""
        if not np.ptp(vector[:, 1 - self.tile.contiguous]):
            return f"Pad and swizzle in whole units of {len(vector)} elements, or use a narrower access."
        cause = f"The vector does not lie along axis {self.tile.contiguous}, which is the contiguous one."
        if self.access.op in ("load", "store"):
            return f"{cause} Transpose the tile, or each thread's values."
        if self.tile.bits != 16:
            return f"{cause} Transpose the tile: with .trans, the instruction transposes 16-bit items only."
        return f"{cause} Use the instruction {'without' if 'trans' in self.access.op else 'with'} .trans."


def _longest_vector(coordinates: np.ndarray, tile: Tile, longest: int) -> int:
    """The most elements that every thread can move with one instruction: a power of two, up to `longest`.

    `coordinates`, shaped [thread, value, 2], lists each thread's elements in order. Each run of that many must be
    consecutive along the tile's contiguous axis, or else all idle (-1).
    """
    along = np.arange(2) == tile.contiguous
    for vector in (longest >> halvings for halvings in range(longest.bit_length() - 1)):
        if coordinates.shape[1] % vector == 0:
            runs = coordinates.reshape(-1, vector, 2)
            contiguous = (np.diff(runs, axis=1) == along).all(axis=(1, 2))
            if (contiguous | (runs == IDLE).all(axis=(1, 2))).all():
                return vector
    return 1
