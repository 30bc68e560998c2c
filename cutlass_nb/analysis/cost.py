"""What an access to a layout costs, and which lanes are to blame."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cutlass_nb import hardware
from cutlass_nb.analysis.accesses import Requests, requests
from cutlass_nb.analysis.tile import Tile
from cutlass_nb.hardware import BANK_BYTES, BANKS, IDLE, WARP_SIZE
from cutlass_nb.hardware.banks import conflict_ways, group_of_lane
from cutlass_nb.layout import Layout
from cutlass_nb.layout.base import checked_index, integers

_COLLISIONS_SHOWN = 4


class Collision(NamedTuple):
    """Lanes that are served together but need `ways` different words of one bank; for a vector, of its first bank."""

    bank: int
    lanes: tuple[int, ...]
    ways: int


class Conflicts:
    """The cost of one access to a whole tile. `wavefronts`, `ideal`, `sectors` and `ideal_sectors` are totals.

    `coordinates` [request, lane, 2] and `addresses` [request, lane], in bytes, hold -1 where a lane is idle.
    """

    def __init__(self, made: Requests, layout: Layout, offsets: np.ndarray) -> None:
        self.layout, self.element_bits = layout, made.tile.bits
        self.access, self.op, self.width = made.access, made.access.op, made.width
        self.coordinates, self.addresses = made.coordinates, made.addresses(offsets)

    @cached_property
    def wavefronts(self) -> int:
        return int(np.sum(hardware.wavefronts(self.addresses, self.width, self.op)))

    @cached_property
    def ideal(self) -> int:
        return int(np.sum(hardware.ideal_wavefronts(self.addresses, self.width, self.op)))

    @cached_property
    def sectors(self) -> int:
        """The sectors that the same requests would touch, were the tile in global memory."""
        return int(np.sum(hardware.sectors(self.addresses, self.width)))

    @cached_property
    def ideal_sectors(self) -> int:
        return int(np.sum(hardware.ideal_sectors(self.addresses, self.width)))

    @cached_property
    def _ways(self) -> np.ndarray:
        return np.asarray(conflict_ways(self.addresses, self.width, self.op))

    @property
    def ways(self) -> int:
        """The n of the worst n-way conflict, and 1 if there is none."""
        return int(self._ways.max())

    @property
    def worst(self) -> int:
        """The first request that has a conflict of `ways`."""
        return int(self._ways.argmax())

    @cached_property
    def wavefront_of_lane(self) -> np.ndarray:
        """[request, lane]: which of its request's wavefronts serves each lane, or -1 if it is idle."""
        return hardware.wavefront_of_lane(self.addresses, self.width, self.op)

    @property
    def collisions(self) -> list[Collision]:
        """The collisions of the worst request."""
        return self.collisions_of(self.worst)

    def collisions_of(self, request: int) -> list[Collision]:
        (request,) = integers("request", request, 1)
        addresses = self.addresses[checked_index(request, len(self.addresses))]
        groups, words = group_of_lane(addresses, self.width, self.op).tolist(), (addresses // BANK_BYTES).tolist()
        queues: dict[tuple[int, int], list[int]] = {}
        for lane in range(WARP_SIZE):
            if groups[lane] != IDLE:
                queues.setdefault((groups[lane], words[lane] % BANKS), []).append(lane)
        found = (Collision(bank, tuple(lanes), len({words[i] for i in lanes})) for (_, bank), lanes in queues.items())
        return [collision for collision in found if collision.ways > 1]

    def summary(self) -> str:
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
        bank, lanes, _ = collision
        banks = f"bank {bank}" if self.width <= BANK_BYTES else f"banks {bank}-{bank + self.width // BANK_BYTES - 1}"
        unbroken = len(lanes) > 2 and lanes[-1] - lanes[0] == len(lanes) - 1
        return f"lanes {f'{lanes[0]}-{lanes[-1]}' if unbroken else ', '.join(map(str, lanes))} collide in {banks}"


def conflicts(layout: Any, access: Any, dtype: Any = None) -> Conflicts:
    """The bank conflicts and sectors of an access to a whole tile.

    `layout` is a rank-2 layout, its text, or the extent of a row-major tile. `dtype` is an element type or a number of
    bits; a layout that knows its elements' width needs none.
    """
    tile = Tile.of(layout, dtype)
    return Conflicts(requests(access, tile), tile.layout, tile.offsets)
