"""Changing the pitch of a tile's rows, which is how padding is added and removed, while keeping the layout's shape."""

from dataclasses import dataclass, replace

from cutlass_nb.analysis.modes import least_stride
from cutlass_nb.analysis.tile import Tile
from cutlass_nb.errors import Error
from cutlass_nb.layout.base import Layout, ceil_div
from cutlass_nb.layout.cute import CuteLayout
from cutlass_nb.layout.int_tuples import leaves, nested_like
from cutlass_nb.layout.matrix import ColumnMajor, RowMajor
from cutlass_nb.layout.pitch_linear import PitchLinear


@dataclass(frozen=True)
class RowPitch:
    """A layout whose rows start `pitch` elements apart (its leading dimension) and end in `padding` unused elements.

    A row runs along the contiguous axis; in a hierarchical layout, it is a row of the repeated atom. `strides` is the
    same layout in CuTe's form.
    """

    layout: Layout
    strides: CuteLayout
    pitch: int
    padding: int

    @classmethod
    def of(cls, tile: Tile) -> "RowPitch | None":
        """Finds the pitch of a tile. Returns None if the tile is swizzled, has one row, or has rows that overlap."""
        try:
            strides = tile.whole.to_cute()
        except Error:
            return None
        if not isinstance(strides, CuteLayout) or tile.layout.extent[1 - tile.contiguous] == 1:
            return None
        pitch = least_stride((tile.split.regrouped(strides) if tile.split else strides).modes[1 - tile.contiguous])
        steps = zip(leaves(strides.shape), leaves(strides.stride), strict=True)
        length = 1 + sum((size - 1) * abs(stride) for size, stride in steps if stride < pitch)
        is_pitch = length <= pitch <= strides.capacity
        return cls(tile.whole, strides, int(pitch), int(pitch) - length) if is_pitch else None

    def paddings(self, vector: int, period: int) -> list[int]:
        """The numbers of elements worth adding to the pitch: the positive ones, smallest first, then the negative.

        Each keeps rows aligned to `vector` elements. `period` is the number of elements that fill all 32 banks once;
        pitches that differ by that much have the same conflicts, so only one of them is tried in each direction.
        """
        longer = range((self.pitch // vector + 1) * vector, self.pitch + period, vector)
        shorter = range(ceil_div(self.pitch - self.padding, vector) * vector, self.pitch, vector)[: period // vector]
        return [pitch - self.pitch for pitch in (*longer, *shorter)]

    def changed(self, padding: int) -> Layout | None:
        """The layout with `padding` elements added to its pitch, or removed if that is negative.

        Larger strides, such as that between stages, are scaled to match. Returns None if elements would then overlap.
        """
        pitch = self.pitch + padding
        if type(self.layout) in (RowMajor, ColumnMajor, PitchLinear):
            return replace(self.layout, stride=(pitch,))  # type: ignore[type-var]
        steps = (
            ceil_div(step, self.pitch) * pitch if step >= self.pitch else step for step in leaves(self.strides.stride)
        )
        layout = replace(self.strides, stride=nested_like(self.strides.shape, steps))
        return layout if layout.is_injective or not self.strides.is_injective else None
