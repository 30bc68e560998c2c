"""Triton's layouts of shared memory, built as CuTe layouts."""

import math
from dataclasses import replace

from cutlass_nb.errors import Error
from cutlass_nb.layout.cute import CuteLayout, flat_layout, make_layout, make_ordered_layout
from cutlass_nb.layout.swizzle import GMMA_BASE, GMMA_SHIFT, ComposedLayout, Swizzle

Shape = tuple[int, ...]

SWIZZLE_WIDTHS = (0, 32, 64, 128)  # in bytes; a width's index in this tuple is the B of its Swizzle<B, 4, 3>
_MAX_BOX = 256  # elements along any axis of one TMA copy


def swizzled_shared(
    vec: int, per_phase: int, max_phase: int, order: Shape, shape: Shape
) -> CuteLayout | ComposedLayout:
    """Returns `#ttg.swizzled_shared` for a tile of this shape.

    Rows run along the axis `order[0]` and are cut into vectors of `vec` elements. In row r, the number of each vector
    is XORed with (r // per_phase) % max_phase.
    """
    tile = make_ordered_layout(shape, tuple(map(order.index, range(len(order)))))
    columns, rows = shape[order[0]], shape[order[1]] if len(order) > 1 else 1
    phases = min(max_phase, columns // vec, 1 << ((rows - 1) // per_phase).bit_length())
    if phases <= 1:
        return tile
    if any(each.bit_count() != 1 for each in (vec, per_phase, max_phase, columns, rows if len(order) > 2 else 1)):
        raise Error(f"Triton swizzles powers of two only, which {vec, per_phase, max_phase} and {shape} are not all.")
    bits, base, source = (each.bit_length() - 1 for each in (phases, vec, columns * per_phase))
    return ComposedLayout(Swizzle(bits, base, source - base), 0, tile)


def nvmma_shared(width: int, bits: int, transposed: bool, padded: bool, shape: Shape) -> CuteLayout | ComposedLayout:
    """Returns `#ttg.nvmma_shared`, which TMA writes and `wgmma` reads, for a tile of `bits`-bit elements.

    The tile is stored as one TMA box after another. `width` is the swizzle's width and the length of a box's rows, in
    bytes, or 0 for no swizzle. Rows lie along the last axis or, if `transposed`, the first. `padded` leaves 8 bytes
    empty after every 8, as Blackwell's 4-bit types need.
    """
    if width not in SWIZZLE_WIDTHS or bits not in (8, 16, 32, 64):
        raise Error(f"nvmma_shared has a swizzle width in {SWIZZLE_WIDTHS} and 8 to 64 bits, not {width} and {bits}.")
    if (transposed and (len(shape) != 2 or not width)) or (padded and (width, bits) != (128, 8)):
        raise Error("A transposed nvmma_shared must be a swizzled matrix, and a padded one 8-bit and 128 bytes wide.")
    order = [0, 1] if transposed else list(range(len(shape)))[::-1]
    box = [min(size, _MAX_BOX) for size in shape]
    box[order[0]] = 8 * width // bits // (1 + padded) or box[order[0]]
    if any(map(int.__mod__, shape, box)) or (width and math.prod(box) % (8 * box[order[0]])):
        raise Error(
            f"With a {width}-byte swizzle a tile is whole groups of 8 rows of {box[order[0]]}, and {shape} is not."
        )

    pieces: list[tuple[int | None, int]] = [(axis, box[axis]) for axis in order]  # an axis and a count, fastest first
    if padded:
        pieces[:1] = [(order[0], 8), (None, 2), (order[0], box[order[0]] // 8)]
    pieces += [(axis, size // box[axis]) for axis, size in enumerate(shape)]
    strides = [math.prod(count for _, count in pieces[:place]) for place in range(len(pieces))]
    leaves = [(axis, (count, step)) for (axis, count), step in zip(pieces, strides, strict=True) if count > 1]
    modes = (flat_layout([leaf for each, leaf in leaves if each == axis]) for axis in range(len(shape)))
    tile = replace(make_layout(*modes), element_bits=bits)
    swizzle = Swizzle(SWIZZLE_WIDTHS.index(width), GMMA_BASE, GMMA_SHIFT)
    return ComposedLayout(swizzle, 0, tile, on_bytes=True) if width else tile


def stacked(tile: CuteLayout | ComposedLayout, count: int, stride: int) -> CuteLayout | ComposedLayout:
    """Returns `count` copies of a tile, `stride` elements apart, with the number of the copy as the first mode."""
    if isinstance(tile, CuteLayout):
        return replace(make_layout(CuteLayout(count, stride), *tile.modes), element_bits=tile.element_bits)
    if stride % tile.on_elements().outer.size or not isinstance(tile.inner, CuteLayout | ComposedLayout):
        raise Error(f"Buffers of {stride} elements would not each start at the beginning of the swizzle's pattern.")
    return replace(tile, inner=stacked(tile.inner, count, stride))
