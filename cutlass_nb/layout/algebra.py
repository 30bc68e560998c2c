"""CuTe's algebra, under CuTe's names. Any layout may be given as text, and a 2.x layout stands for its CuTe form.

A tiler is a layout; an integer n, meaning n:1; or a tuple of tilers, which apply mode by mode.
"""

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from cutlass_nb.errors import Error
from cutlass_nb.layout.base import Layout, ceil_div
from cutlass_nb.layout.cute import Cute, CuteLayout, make_layout, make_ordered_layout
from cutlass_nb.layout.int_tuples import MAX_DEPTH, IntTuple, int_tuple, nested_like, product, wrap
from cutlass_nb.layout.swizzle import ComposedLayout, Swizzle

Leaves = list[tuple[int, int]]  # (size, stride)

MAX_VERIFIED = 2**22  # indices at which a doubtful composition is compared with its definition


def _operand(value: Any, depth: int = 0, stride: int | None = None) -> Any:
    """A CuTe layout, or a tuple of operands. An integer is compact, unless it is given a stride."""
    if isinstance(value, tuple | list | np.ndarray) and np.iterable(value) and len(value) and depth < MAX_DEPTH:
        return tuple(_operand(part, depth + 1, stride) for part in value)
    return value.to_cute() if isinstance(value, Layout) else CuteLayout(value, stride)


def _plain(value: Any, role: str) -> CuteLayout:
    layout = _operand(value)
    if not isinstance(layout, CuteLayout):
        found = "a tuple" if isinstance(layout, tuple) else layout
        raise Error(f"{role} must be one layout of the form shape:stride, not {found}.")
    return layout


def _under_swizzles(operation: Callable[..., CuteLayout]) -> Callable[..., Any]:
    """Lets an operation on plain layouts take any, by working on the layout beneath the swizzles."""

    @functools.wraps(operation)
    def general(layout: Any, *arguments: Any, **options: Any) -> Any:
        layout = _operand(layout)
        if isinstance(layout, Swizzle):
            layout = ComposedLayout(layout, 0, CuteLayout(layout.size))
        if isinstance(layout, ComposedLayout):
            return replace(layout, inner=general(layout.inner, *arguments, **options))
        plain = _plain(layout, f"The first argument of {operation.__name__.lstrip('_')}")
        return replace(operation(plain, *arguments, **options), element_bits=plain.element_bits)

    return general


def _by_mode(operation: Callable[..., CuteLayout], layout: CuteLayout, tiler: tuple[Any, ...]) -> list[CuteLayout]:
    """The operation on as many modes as the tiler has parts, followed by the other modes as they are."""
    if len(tiler) > layout.rank:
        raise Error(f"A tiler of {len(tiler)} modes does not fit {layout}, which has {layout.rank}.")
    return [*map(operation, layout.modes, tiler), *layout.modes[len(tiler) :]]


def _merged(leaves: Iterable[tuple[int, int]]) -> Leaves:
    """Without leaves of size 1, and with each leaf that continues the one before it folded into that."""
    merged: Leaves = []
    for size, stride in leaves:
        if merged and stride == merged[-1][0] * merged[-1][1]:
            merged[-1] = (merged[-1][0] * size, merged[-1][1])
        elif size > 1:
            merged.append((size, stride))
    return merged


def _flat(leaves: Leaves) -> CuteLayout:
    return CuteLayout(*zip(*leaves, strict=True)) if len(leaves) > 1 else CuteLayout(*(leaves or [(1, 0)])[0])


@_under_swizzles
def coalesce(layout: CuteLayout, profile: IntTuple = 1) -> CuteLayout:
    """The same function of a flat index, in the fewest leaves. A profile such as (1, 1) keeps the modes apart."""
    profile = int_tuple("A profile", profile)
    if isinstance(profile, tuple):
        return make_layout(*_by_mode(coalesce, layout, profile))
    return _flat(_merged(layout._leaves))


def composition(a: Any, b: Any) -> Any:
    """The layout whose offsets are `a(b(i))`; an error if there is none. Past its end, `a`'s last leaf carries on."""
    a, b = _operand(a), _operand(b, stride=1)
    if isinstance(a, Swizzle) and isinstance(b, Swizzle):
        return ComposedLayout(a, 0, ComposedLayout(b, 0, CuteLayout(max(a.size, b.size))))
    if isinstance(a, CuteLayout) and isinstance(b, Swizzle):
        indices = a.shape if a.size % b.size == 0 else b.size
        return _swizzle_last(a, b) or ComposedLayout(a, 0, ComposedLayout(b, 0, CuteLayout(indices)))
    if isinstance(a, Cute) and isinstance(b, Swizzle | ComposedLayout):
        return ComposedLayout(a, 0, b)
    return _composition(a, b)


def _swizzle_last(layout: CuteLayout, swizzle: Swizzle) -> Cute | None:
    """`layout(swizzle(i))` as CuTe writes it, with the swizzle moved to where its bits land; None if that differs."""
    source, target = layout._at(swizzle.source_mask), layout._at(swizzle.target_mask)
    if layout.size > MAX_VERIFIED or source.bit_count() != target.bit_count():
        return None
    lowest = [max((mask & -mask).bit_length() - 1, 0) for mask in (source, target)]
    try:
        moved = Swizzle(source.bit_count(), min(lowest), lowest[0] - lowest[1])
    except Error:
        return None
    guess = ComposedLayout(moved, 0, layout) if moved.bits else layout
    indices = np.arange(layout.size)
    swizzled = swizzle(indices)
    return guess if swizzled.max() < layout.size and np.array_equal(guess(indices), layout(swizzled)) else None


@_under_swizzles
def _composition(a: CuteLayout, b: Any) -> CuteLayout:
    if isinstance(b, tuple):
        return make_layout(*_by_mode(composition, a, b)[: len(b)])
    b = _plain(b, "Each part of a tiler")
    last_size, last_stride = a._leaves[-1]
    radix = _merged([*a._leaves[:-1], (max(last_size, 2), last_stride)])

    # Each leaf of b is sent through a on its own, and the results are added up.
    greatest_digits: Counter[int] = Counter()
    try:
        parts = [_flat(_compose_leaf(radix, size, stride, greatest_digits)) for size, stride in b._leaves]
    except Error as cause:
        raise Error(f"CuTe cannot compose {a} with {b}: {cause}") from None
    shapes, strides = [part.shape for part in parts], [part.stride for part in parts]
    result = CuteLayout(nested_like(b.shape, shapes), nested_like(b.shape, strides))

    # That sum is a(b(i)) if adding b's leaves never carries from one digit of a's index into the next.
    if any(greatest >= radix[place][0] for place, greatest in greatest_digits.items()):
        indices = np.arange(min(b.size, MAX_VERIFIED))
        wrong = indices[a._at(b(indices)) != result(indices)]
        if wrong.size or b.size > MAX_VERIFIED:
            i = int(wrong[0]) if wrong.size else 0
            example = f" At index {i}, CuTe's rule gives {result(i)}, but A(B({i})) = A({b(i)}) = {a._at(b(i))}."
            raise Error(
                f"CuTe cannot compose A = {a} with B = {b}: added up, the modes of B spill from one mode of A into the "
                f"next, so they cannot be composed one by one.{example if wrong.size else ''} "
                "ComposedLayout(A, 0, B) evaluates A(B(i)) directly."
            )
    return result


def _compose_leaf(radix: Leaves, size: int, stride: int, greatest_digits: Counter[int]) -> Leaves:
    """The leaves of `size:stride` seen through `radix`. Adds the greatest digit that it uses to each place's total."""
    if stride < 0 and size > 1 and len(radix) > 1:
        raise Error(f"the stride {stride} gives negative indices.")
    found: Leaves = []
    for place, (width, step) in enumerate(radix[:-1]):
        if size == 1 or stride % width == 0:
            stride = ceil_div(stride, width)
            continue
        fitting = min(size, ceil_div(width, stride))
        if fitting < size and width % stride:
            raise Error(f"steps of {stride} do not divide a mode of size {width}, yet run past its end.")
        if size % fitting:
            raise Error(f"{fitting} steps fit in a mode of size {width}, and {fitting} does not divide {size}.")
        found.append((fitting, stride * step))
        greatest_digits[place] += (fitting - 1) * stride
        size, stride = size // fitting, 1
    return found if found and size == 1 else [*found, (size, stride * radix[-1][1])]


def complement(layout: Any, size: IntTuple = None) -> CuteLayout:
    """The offsets at which copies of `layout` fill its gaps and then reach `size`, by default its own capacity."""
    layout = _plain(layout, "The argument of complement")
    target = layout.capacity if size is None else _size(size)
    gaps, covered = [], 1
    for width, stride in sorted(_merged(leaf for leaf in layout._leaves if leaf[1]), key=lambda leaf: leaf[1]):
        if stride < covered:
            raise Error(f"{layout} has no complement: its stride {stride} is negative or starts inside another mode.")
        gaps.append((stride // covered, covered))
        covered = width * stride
    return _flat(_merged([*gaps, (ceil_div(target, covered), covered)]))


def _size(shape: Any) -> int:
    operand = _operand(shape)
    return product(tuple(map(_size, operand))) if isinstance(operand, tuple) else operand.size


def _by_stride(layout: CuteLayout) -> list[tuple[int, int, int]]:
    """(stride, size, step of the flat index) for each leaf that moves, least stride first."""
    leaves = _merged(layout._leaves)
    steps = itertools.accumulate((size for size, _ in leaves), int.__mul__, initial=1)
    moving = [(stride, size, step) for (size, stride), step in zip(leaves, steps, strict=False) if stride]
    return sorted(moving, key=lambda leaf: leaf[0])


def _inverse_of_swizzled(invert: Callable[[Any], Any], layout: Any) -> Any:
    """A swizzle undoes itself."""
    if isinstance(layout, Swizzle):
        return layout
    swizzle, inner = layout._function, invert(layout.inner)
    if not isinstance(swizzle, Swizzle) or layout.offset:
        raise Error(f"The algebra inverts swizzled layouts with offset 0, which {layout} is not. Use its .inverse().")
    if isinstance(inner, CuteLayout) and (found := _swizzle_last(inner, swizzle)):
        return found
    size = inner.size if invert is right_inverse else ceil_div(inner.size, swizzle.size) * swizzle.size
    if size % swizzle.size and (size > MAX_VERIFIED or swizzle(np.arange(size)).max() >= size):
        raise Error(f"{layout} has no right inverse: its swizzle moves offsets out of the first {size}.")
    return ComposedLayout(inner, 0, ComposedLayout(swizzle, 0, CuteLayout(size)))


def right_inverse(layout: Any) -> Any:
    """R with `layout(R(i)) == i`: the indices of offsets 0, 1, 2, ... for as long as whole modes supply them."""
    if isinstance(layout := _operand(layout), Swizzle | ComposedLayout):
        return _inverse_of_swizzled(right_inverse, layout)
    found, covered = [], 1
    for stride, size, step in _by_stride(_plain(layout, "The argument of right_inverse")):
        if stride == covered:
            found.append((size, step))
            covered *= size
    return _flat(_merged(found))


def left_inverse(layout: Any) -> Any:
    """L with `L(layout(i)) == i`. Along a mode of stride 0, L gives coordinate 0."""
    if isinstance(layout := _operand(layout), Swizzle | ComposedLayout):
        return _inverse_of_swizzled(left_inverse, layout)
    found, below = [], (1, 1, 0)
    for leaf in _by_stride(_plain(layout, "The argument of left_inverse")):
        (stride, size, step), above = below, leaf[0]
        if above % stride or above < stride * size:
            raise Error(
                f"{layout} has no left inverse in CuTe: the stride {above} must be a multiple of the next smaller, "
                f"{stride}, and at least {stride * size}. Use its .inverse()."
            )
        found.append((above // stride, step))
        below = leaf
    return _flat(_merged([*found, below[1:]]))


@_under_swizzles
def logical_divide(layout: CuteLayout, tiler: Any) -> CuteLayout:
    """(within a tile, which tile); with a tuple as tiler, each mode is split so. A ragged last tile counts as whole."""
    if isinstance(tiler := _operand(tiler), tuple):
        return make_layout(*_by_mode(logical_divide, layout, tiler))
    tile = _plain(tiler, "A tiler")
    return composition(layout, make_layout(tile, complement(tile, layout.size)))


@_under_swizzles
def logical_product(block: CuteLayout, tiler: Any) -> CuteLayout:
    """(within a block, which block), with the blocks arranged as the tiler arranges single elements."""
    if isinstance(tiler := _operand(tiler), tuple):
        return make_layout(*_by_mode(logical_product, block, tiler))
    tiler = _plain(tiler, "A tiler")
    return make_layout(block, composition(complement(block, block.size * tiler.capacity), tiler))


def _unzip(split: CuteLayout, tiler: Any) -> tuple[CuteLayout, ...]:
    """The first halves of all the modes that the tiler split, and everything else."""
    if not isinstance(tiler, tuple):
        return split.modes
    firsts, seconds = zip(*map(_unzip, split.modes, tiler), strict=True)
    return make_layout(*firsts), make_layout(*seconds, *split.modes[len(tiler) :])


def _regrouping(name: str, split: Callable[..., Any], opened: int, doc: str) -> Callable[..., Any]:
    """`split`, with its result gathered into two groups, of which the last `opened` are then spelled out."""

    def regrouped(layout: CuteLayout, tiler: Any) -> CuteLayout:
        groups = _unzip(split(layout, tiler), _operand(tiler))
        spelled = (group.modes if group.rank > 1 else [group] for group in groups[2 - opened :])  # as in C++
        return make_layout(*groups[: 2 - opened], *itertools.chain(*spelled))

    regrouped.__name__ = regrouped.__qualname__ = name
    regrouped.__doc__ = f"`{split.__name__}`, regrouped as {doc}."
    return _under_swizzles(regrouped)


zipped_divide = _regrouping("zipped_divide", logical_divide, 0, "((tile m, tile n), (rest m, rest n, ...))")
tiled_divide = _regrouping("tiled_divide", logical_divide, 1, "((tile m, tile n), rest m, rest n, ...)")
flat_divide = _regrouping("flat_divide", logical_divide, 2, "(tile m, tile n, rest m, rest n, ...)")
zipped_product = _regrouping("zipped_product", logical_product, 0, "((m, n), (blocks m, blocks n, ...))")
tiled_product = _regrouping("tiled_product", logical_product, 1, "((m, n), blocks m, blocks n, ...)")
flat_product = _regrouping("flat_product", logical_product, 2, "(m, n, blocks m, blocks n, ...)")


def _padded(layout: CuteLayout, rank: int) -> CuteLayout:
    missing = rank - layout.rank
    return make_layout(*layout.modes, *[CuteLayout(1, 0)] * missing) if missing > 0 else layout


def _product_of_equal_ranks(block: CuteLayout, tiler: Any) -> tuple[CuteLayout, ...]:
    """(within a block, which block)."""
    tiler = _plain(tiler, "The tiler of a blocked or raked product")
    rank = max(block.rank, tiler.rank)
    return logical_product(_padded(block, rank), _padded(tiler, rank)).modes


def _zip(first: CuteLayout, second: CuteLayout) -> CuteLayout:
    """Each mode of one paired with that of the other. A layout with no brackets pairs with the whole of the other."""
    if isinstance(first.shape, int) or first.rank != second.rank:
        return make_layout(make_layout(first, second))
    return make_layout(*map(make_layout, first.modes, second.modes))


@_under_swizzles
def blocked_product(block: CuteLayout, tiler: Any) -> CuteLayout:
    """Whole copies of the block, side by side."""
    return _zip(*_product_of_equal_ranks(block, tiler))


@_under_swizzles
def raked_product(block: CuteLayout, tiler: Any) -> CuteLayout:
    """Copies of the block, interleaved element by element."""
    return _zip(*_product_of_equal_ranks(block, tiler)[::-1])


@_under_swizzles
def tile_to_shape(block: CuteLayout, shape: IntTuple, order: IntTuple = "LayoutLeft") -> CuteLayout:
    """Copies of the block that fill a shape, repeated first along the mode with the least `order`."""
    extent = tuple(map(_size, wrap(_operand(shape))))
    block_extent = _padded(block, len(extent)).extent
    if len(block_extent) > len(extent) or any(map(int.__mod__, extent, block_extent)):
        raise Error(
            f"Blocks of extent {block.extent} do not fill {extent}. Each size must be a multiple of the block's."
        )
    return blocked_product(block, make_ordered_layout(tuple(map(int.__floordiv__, extent, block_extent)), order))
