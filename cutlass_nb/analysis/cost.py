"""What an access to a tile costs in shared-memory wavefronts and global-memory sectors, and which lanes collide."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cutlass_nb.analysis.accesses import WarpRequests, as_access
from cutlass_nb.analysis.tile import Tile
from cutlass_nb.hardware import banks, coalescing
from cutlass_nb.hardware.banks import BANK_BYTES, BANKS
from cutlass_nb.hardware.lanes import IDLE, WARP_SIZE
from cutlass_nb.layout.base import Layout, checked_index, integers

_COLLISIONS_SHOWN = 4


class Collision(NamedTuple):
    """Lanes that the hardware serves together, but that need different words of the same bank.

    Attributes
    ----------
    bank : int
        The contested bank. For accesses wider than 4 bytes, the first of the banks that each lane needs.
    lanes : tuple of int
        The lanes that access it.
    ways : int
        The number of different words that they need, each of which takes a wavefront.

    Examples
    --------
    >>> cn.analysis.conflicts((16, 32), "ldmatrix.x1", "half").collisions[0]
    Collision(bank=0, lanes=(0, 2, 4, 6), ways=4)
    """

    bank: int
    lanes: tuple[int, ...]
    ways: int


class Conflicts:
    """The cost of one access to a whole tile, as `cn.analysis.conflicts` returns it.

    Attributes
    ----------
    wavefronts, ideal : int
        The shared-memory wavefronts of all the requests, and what they would take with no bank conflict.
    ways, worst : int
        The n of the worst n-way conflict (1 if there is none), and the first request that has it.
    coordinates, addresses : arrays shaped [request, lane, 2] and [request, lane]
        Where each lane's vector starts in the tile, and its byte address; -1 for an idle lane.
    layout, access, op, width, element_bits
        What was analysed. `width` is the bytes that a lane moves.

    Examples
    --------
    >>> cost = cn.analysis.conflicts((16, 64), "ldmatrix.x4", "half")
    >>> cost.ways, cost.wavefronts, cost.ideal
    (8, 128, 16)
    """

    def __init__(self, made: WarpRequests, layout: Layout, offsets: np.ndarray) -> None:
        self.layout, self.tile, self.element_bits = layout, made.tile, made.tile.bits
        self.access, self.op, self.width = made.access, made.access.op, made.width
        self.coordinates, self.addresses = made.elements[:, :, 0], made.addresses(offsets)
        costs = banks.group_costs(self.addresses, self.width, self.op)
        self.wavefronts, self.ideal = int(costs.sum()), int(np.count_nonzero(costs))
        self.ways, self.worst = int(costs.max()), int(costs.max(axis=-1).argmax())

    @cached_property
    def sectors(self) -> int:
        """The 32-byte sectors that the same requests would touch if the tile were in global memory."""
        return int(np.sum(coalescing.sectors(self.addresses, self.width)))

    @cached_property
    def ideal_sectors(self) -> int:
        """The sectors that the requests would touch if each were perfectly coalesced."""
        return int(np.sum(coalescing.ideal_sectors(self.addresses, self.width)))

    @cached_property
    def wavefront_of_lane(self) -> np.ndarray:
        """Which of its request's wavefronts serves each lane, or -1 if the lane is idle: [request, lane]."""
        return banks.wavefront_of_lane(self.addresses, self.width, self.op)

    @property
    def collisions(self) -> list[Collision]:
        """The contested banks of the worst request, each with the lanes that collide in it."""
        return self.collisions_of(self.worst)

    def collisions_of(self, request: int) -> list[Collision]:
        """The contested banks of the request with this number, each with the lanes that collide in it."""
        (request,) = integers("request", request, 1)
        addresses = self.addresses[checked_index(request, len(self.addresses))]
        groups = banks.group_of_lane(addresses, self.width, self.op).tolist()
        words = (addresses // BANK_BYTES).tolist()
        queues: dict[tuple[int, int], list[int]] = {}
        for lane in range(WARP_SIZE):
            if groups[lane] != IDLE:
                queues.setdefault((groups[lane], words[lane] % BANKS), []).append(lane)
        found = (Collision(bank, tuple(lanes), len({words[i] for i in lanes})) for (_, bank), lanes in queues.items())
        return [collision for collision in found if collision.ways > 1]

    def summary(self) -> str:
        """The worst conflict and the total of wavefronts, in one line."""
        verdict = "no bank conflicts" if self.ways == 1 else f"{self.ways}-way bank conflict"
        return f"{verdict}, {self.wavefronts:,} wavefronts (ideal {self.ideal:,})"

    def __repr__(self) -> str:
        rows, columns = self.layout.extent
        lines = [f"{self.access} on {self.layout}, {rows}×{columns} of {self.element_bits} bits: {self.summary()}"]
        if collisions := self.collisions:
            lines.append(f"  in request {self.worst} of {len(self.addresses):,}:")
            lines += [f"    {self._describe(collision)}" for collision in collisions[:_COLLISIONS_SHOWN]]
            if len(collisions) > _COLLISIONS_SHOWN:
                lines.append(f"    and {len(collisions) - _COLLISIONS_SHOWN} more")
        if self.op in ("load", "store"):
            lines.append(f"  in global memory: {self.sectors:,} sectors (ideal {self.ideal_sectors:,})")
        if collisions:
            lines += self.layout._other_reading(self.element_bits)
        return "\n".join(lines)

    def _describe(self, collision: Collision) -> str:
        """A collision in words, such as "lanes 0-7 collide in banks 0-3"."""
        bank, lanes, _ = collision
        where = f"bank {bank}" if self.width <= BANK_BYTES else f"banks {bank}-{bank + self.width // BANK_BYTES - 1}"
        unbroken = len(lanes) > 2 and lanes[-1] - lanes[0] == len(lanes) - 1
        return f"lanes {f'{lanes[0]}-{lanes[-1]}' if unbroken else ', '.join(map(str, lanes))} collide in {where}"


def conflicts(layout: Any, access: Any, dtype: Any = None) -> Conflicts:
    """The bank conflicts and sectors of an access to a whole tile.

    `layout` is a rank-2 layout, its text, or the extent of a row-major tile. `dtype` is an element type or a number of
    bits; a layout that knows its elements' width needs none.
    """
    tile = Tile.of(layout, dtype)
    return Conflicts(WarpRequests(as_access(access), tile), tile.layout, tile.offsets)
