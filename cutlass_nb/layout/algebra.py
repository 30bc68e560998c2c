"""CuTe's algebra, under CuTe's names: coalesce, composition, complement, the inverses, the divides and the products.

A CUTLASS 2.x layout is first converted to a CuTe one. A *tiler* is a layout; an integer n, meaning `n:1`; or a tuple of
tilers, which apply mode by mode, and in which None (CuTe's `_`) leaves a mode as it is. A *leaf* is one size of a
shape, with its stride.
"""

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from cutlass_nb.errors import Error
from cutlass_nb.layout.base import Layout, ceil_div, round_up
from cutlass_nb.layout.coordinates import CoordinateLayout
from cutlass_nb.layout.cute import Cute, CuteLayout, flat_layout, make_layout, make_ordered_layout
from cutlass_nb.layout.int_tuples import MAX_DEPTH, IntTuple, int_tuple, leaves, nested_like, product, wrap
from cutlass_nb.layout.swizzle import ComposedLayout, Swizzle

Leaves = list[tuple[int, int]]  # (size, stride)

MAX_VERIFIED = 2**22  # the most indices at which a result is checked by brute force, where no rule guarantees it


def as_operand(value: Any, stride: int | None = None, depth: int = 0) -> Any:
    """Converts an argument of the algebra to a CuTe layout, None, or a nested tuple of those.

    An integer n becomes `n:stride`, or the compact layout of size n if `stride` is None. `depth` is how many tuples
    enclose `value`, which limits the recursion; callers leave it at 0.
    """
    if isinstance(value, tuple | list | np.ndarray) and np.iterable(value) and len(value) and depth < MAX_DEPTH:
        return tuple(as_operand(part, stride, depth + 1) for part in value)
    if value is None or isinstance(value, CoordinateLayout):
        return value
    return value.to_cute() if isinstance(value, Layout) else CuteLayout(value, stride)


def as_plain(value: Any, role: str) -> CuteLayout:
    """Returns an argument as a `shape:stride` layout with no swizzle. `role` names the argument in the error."""
    layout = as_operand(value)
    if not isinstance(layout, CuteLayout):
        found = "a tuple" if isinstance(layout, tuple) else layout
        raise Error(f"{role} must be one layout of the form shape:stride, with integer strides, not {found}.")
    return layout


def under_swizzles(operation: Callable[..., CuteLayout]) -> Callable[..., Any]:
    """Decorates an operation on a `CuteLayout`, so that its first argument may be any kind of layout.

    For a swizzled layout, the operation is applied to the plain layout inside, and the swizzles are put back. A layout
    with basis strides such as `1@0`, which gives coordinates, also works. Element width and memory space are kept.
    """

    @functools.wraps(operation)
    def general(layout: Any, *arguments: Any, **options: Any) -> Any:
        layout = as_operand(layout)
        if isinstance(layout, CoordinateLayout):
            return layout._transformed(lambda plain: general(plain, *arguments, **options))
        if isinstance(layout, Swizzle):
            layout = ComposedLayout(layout, 0, CuteLayout(layout.size))
        if isinstance(layout, ComposedLayout):
            return replace(layout, inner=general(layout.inner, *arguments, **options))
        plain = as_plain(layout, f"The first argument of {operation.__name__.lstrip('_')}")
        result = operation(plain, *arguments, **options)
        overhangs = tuple(dict.fromkeys(plain.overhangs + result.overhangs))
        return replace(result, element_bits=plain.element_bits, memory=plain.memory, overhangs=overhangs)

    return general


def _by_mode(operation: Callable[..., CuteLayout], layout: CuteLayout, tiler: tuple[Any, ...]) -> list[CuteLayout]:
    """Calls `operation(mode, part)` for each mode of `layout` and the matching part of `tiler`.

    Returns one layout for every mode. A mode whose part is None, or that lies beyond the tiler, is left unchanged.
    """
    if len(tiler) > layout.rank:
        raise Error(f"A tiler of {len(tiler)} modes does not fit {layout}, which has {layout.rank}.")
    pairs = itertools.zip_longest(layout.modes, tiler)
    return [mode if part is None else operation(mode, part) for mode, part in pairs]


def _merged(leaves: Iterable[tuple[int, int]]) -> Leaves:
    """Coalesces a list of (size, stride) pairs: drops those of size 1, and joins neighbours that are contiguous.

    Two are contiguous if the second's stride is the first's size times its stride, as in (2, 1), (4, 2).
    """
    merged: Leaves = []
    for size, stride in leaves:
        if merged and stride == merged[-1][0] * merged[-1][1]:
            merged[-1] = (merged[-1][0] * size, merged[-1][1])
        elif size > 1:
            merged.append((size, stride))
    return merged


@under_swizzles
def coalesce(layout: CuteLayout, profile: IntTuple = 1) -> CuteLayout:
    """Returns the layout with the fewest modes that gives every flat index the same offset.

    Parameters
    ----------
    layout : Layout or str
    profile : tuple, optional
        Keeps modes apart: with (1, 1), each of the first two modes is coalesced on its own.

    Examples
    --------
    >>> print(cn.layout.coalesce("(2,(1,6)):(1,(6,2))"))
    12:1
    """
    profile = int_tuple("A profile", profile)
    if isinstance(profile, tuple):
        return make_layout(*_by_mode(coalesce, layout, profile))
    return flat_layout(_merged(layout._leaves))


def composition(a: Any, b: Any) -> Any:
    """Returns the layout whose offsets are `a(b(i))`: `b` picks and arranges elements of `a`.

    An index past the end of `a` carries on along its last mode, and a negative index gives `a(-i) == -a(i)`, both as in
    CuTe. Where CuTe's result would differ from `a(b(i))`, the error shows an index at which it does.

    Parameters
    ----------
    a : Layout or str
    b : Layout, str, int or tuple
        A layout or a tiler. With a tuple, each part is composed with one mode of `a`, and further modes are dropped.

    Examples
    --------
    >>> print(cn.layout.composition("(6,2):(8,2)", "(4,3):(3,1)"))
    ((2,2),3):((24,2),8)
    """
    a, b = as_operand(a), as_operand(b, stride=1)
    if isinstance(a, Swizzle) and isinstance(b, Swizzle):
        return ComposedLayout(a, 0, ComposedLayout(b, 0, CuteLayout(max(a.size, b.size))))
    if isinstance(a, CuteLayout) and isinstance(b, Swizzle):
        indices = a.shape if a.size % b.size == 0 else b.size
        return _swizzle_last(a, b) or ComposedLayout(a, 0, ComposedLayout(b, 0, CuteLayout(indices)))
    if isinstance(a, Cute) and isinstance(b, Swizzle | ComposedLayout):
        return ComposedLayout(a, 0, b)
    return _composition(a, b)


def _swizzle_last(layout: CuteLayout, swizzle: Swizzle) -> Cute | None:
    """Rewrites `layout(swizzle(i))` as `other_swizzle(layout(i))`, as CuTe does. Returns None if the two differ."""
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


@under_swizzles
def _composition(a: CuteLayout, b: Any) -> CuteLayout:
    """Composes `a` with a `shape:stride` layout `b`, or mode by mode with a tuple of them."""
    if isinstance(b, tuple):
        return make_layout(*_by_mode(composition, a, b)[: len(b)])
    return _compose(a, _coalesced_leaves(a), as_plain(b, "Each part of a tiler"))


def _coalesced_leaves(layout: CuteLayout) -> Leaves:
    """Returns the (size, stride) pairs of the coalesced layout. The sizes are the mixed radix of its flat index.

    A last mode of size 1 is kept (as size 2), because indices past the end of the layout continue along its stride.
    """
    last_size, last_stride = layout._leaves[-1]
    return _merged([*layout._leaves[:-1], (max(last_size, 2), last_stride)])


def _compose(a: CuteLayout, radix: Leaves, b: CuteLayout) -> CuteLayout:
    """Returns the layout `a(b(i))`, or raises `Error` if CuTe's algorithm would give a wrong one.

    `radix` holds the (size, stride) pairs of `a`, coalesced. As in CuTe, each `size:stride` of `b` is composed with `a`
    separately. Where that is not certain to be right, the result is checked index by index.
    """
    greatest_digits: Counter[int] = Counter()
    doubts: list[str] = []
    parts = [flat_layout(_compose_leaf(radix, size, stride, greatest_digits, doubts)) for size, stride in b._leaves]
    shapes, strides = [part.shape for part in parts], [part.stride for part in parts]
    result = CuteLayout(nested_like(b.shape, shapes), nested_like(b.shape, strides))

    # The sum of those parts is a(b(i)) if adding b's leaves never carries or borrows between the digits of a's index.
    may_borrow = len(radix) > 1 and b._floor < 0 < b._floor + b.capacity - 1
    if may_borrow or any(greatest >= radix[place][0] for place, greatest in greatest_digits.items()):
        doubts.append("added up, the modes of B spill from one mode of A into the next")
    if not doubts:
        return result
    example = ""
    if result.size == b.size:
        picked = b(np.arange(min(b.size, MAX_VERIFIED)))
        right = np.sign(picked) * flat_layout(radix)._at(np.abs(picked))
        if (wrong := np.flatnonzero(right != result(np.arange(picked.size)))).size:
            i = int(wrong[0])
            example = f" At index {i}, CuTe's rule gives {result(i)}, but A(B({i})) = A({b(i)}) = {right[i]}."
        elif b.size <= MAX_VERIFIED:
            return result
    raise Error(
        f"CuTe cannot compose A = {a} with B = {b}: {doubts[0]}.{example} "
        "ComposedLayout(A, 0, B) evaluates A(B(i)) directly."
    )


def _compose_leaf(radix: Leaves, size: int, stride: int, greatest_digits: Counter[int], doubts: list[str]) -> Leaves:
    """Composes a layout A with the single mode `size:stride`, and returns the result's (size, stride) pairs.

    `radix` holds A's own pairs. Two arguments are updated, for the caller to judge the result by: `greatest_digits[i]`
    grows by the largest coordinate reached in A's mode i, and `doubts` gains a sentence for each of CuTe's divisibility
    conditions that fails.
    """
    found: Leaves = []
    sign, stride = -1 if stride < 0 else 1, abs(stride)
    for place, (width, step) in enumerate(radix[:-1]):
        if size == 1 or stride % width == 0:
            stride = ceil_div(stride, width)
            continue
        fitting = min(size, ceil_div(width, stride))
        if fitting < size and width % stride:
            doubts.append(f"steps of {stride} do not divide a mode of size {width}, yet run past its end")
        if size % fitting:
            doubts.append(f"{fitting} steps fit in a mode of size {width}, and {fitting} does not divide {size}")
        found += [(fitting, sign * stride * step)] * (fitting > 1)
        greatest_digits[place] += (fitting - 1) * stride
        size, stride = size // fitting, ceil_div(stride, width)
    return found if found and size == 1 else [*found, (size, sign * stride * radix[-1][1])]


def complement(layout: Any, size: IntTuple = None) -> CuteLayout:
    """Returns the layout of the offsets at which copies of `layout` fill its gaps, and then repeat to cover `size`.

    Parameters
    ----------
    layout : Layout or str
    size : int or tuple, optional
        How many offsets to cover; by default the layout's own capacity. Given a shape, each of its modes is rounded up
        to whole copies, as in CuTe.

    Examples
    --------
    >>> print(cn.layout.complement("4:2", 24))
    (2,3):(1,8)
    >>> print(cn.layout.complement("2:1", (3, 4)))
    8:2
    """
    layout = as_plain(layout, "The argument of complement")
    gaps, span = gaps_and_span(layout)
    copies, left = 1, span
    for mode in [layout.capacity] if size is None else leaves(_shape(size)):
        copies, left = copies * ceil_div(mode, left), ceil_div(left, mode)
    return flat_layout(_merged([*gaps, (copies, span)]))


def gaps_and_span(layout: CuteLayout) -> tuple[Leaves, int]:
    """Returns the modes that fill the holes between a layout's offsets, and how many offsets the filled layout covers.

    There is one (size, stride) pair for each stride of the layout, smallest first; its size is 1 if there is no hole.
    For `4:2` the result is ([(2, 1)], 8).
    """
    gaps, span = [], 1
    for width, stride in sorted(_merged(leaf for leaf in layout._leaves if leaf[1]), key=lambda leaf: leaf[1]):
        if stride < span:
            raise Error(f"{layout} has no complement: its stride {stride} is negative or starts inside another mode.")
        gaps.append((stride // span, span))
        span = width * stride
    return gaps, span


def _shape(value: Any) -> IntTuple:
    """Returns a shape, in which any layout is replaced by its own shape."""
    if (operand := as_operand(value)) is None:
        raise Error("A shape must be made of integers, such as (4, (2, 2)), but it holds _ or None.")
    return tuple(map(_shape, operand)) if isinstance(operand, tuple) else operand.shape


def by_stride(layout: CuteLayout) -> list[tuple[int, int, int]]:
    """Returns (stride, size, index step) for each mode of the coalesced layout, sorted by stride.

    The index step is how much the flat index grows with one step along that mode. Modes of stride 0 are left out.
    """
    leaves = _merged(layout._leaves)
    steps = itertools.accumulate((size for size, _ in leaves), int.__mul__, initial=1)
    moving = [(stride, size, step) for (size, stride), step in zip(leaves, steps, strict=False) if stride]
    return sorted(moving, key=lambda leaf: leaf[0])


def _inverse_of_swizzled(invert: Callable[[Any], Any], layout: Any) -> Any:
    """Returns the inverse of a swizzled layout. `invert` is `left_inverse` or `right_inverse`.

    A swizzle is its own inverse, so the result applies the swizzle and then the inverse of the unswizzled layout.
    """
    if isinstance(layout, Swizzle):
        return layout
    swizzle, inner = layout._function, invert(layout.inner)
    if not isinstance(swizzle, Swizzle) or layout.offset:
        raise Error(f"The algebra inverts swizzled layouts with offset 0, which {layout} is not. Use its .inverse().")
    if isinstance(inner, CuteLayout) and (found := _swizzle_last(inner, swizzle)):
        return found
    size = inner.size if invert is right_inverse else round_up(inner.size, swizzle.size)
    if size % swizzle.size and (size > MAX_VERIFIED or swizzle(np.arange(size)).max() >= size):
        raise Error(f"{layout} has no right inverse: its swizzle moves offsets out of the first {size}.")
    return ComposedLayout(inner, 0, ComposedLayout(swizzle, 0, CuteLayout(size)))


def right_inverse(layout: Any) -> Any:
    """Returns the layout R with `layout(R(i)) == i`: the flat index at which each of the offsets 0, 1, 2, ... is found.

    It stops at the first gap in the offsets, so its size is the length of the run that the layout starts with.

    Parameters
    ----------
    layout : Layout or str

    Examples
    --------
    >>> print(cn.layout.right_inverse("(4,8):(8,1)"))
    (8,4):(4,1)
    """
    if isinstance(layout := as_operand(layout), Swizzle | ComposedLayout):
        return _inverse_of_swizzled(right_inverse, layout)
    found, covered = [], 1
    for stride, size, step in by_stride(as_plain(layout, "The argument of right_inverse")):
        if stride == covered:
            found.append((size, step))
            covered *= size
    return flat_layout(_merged(found))


def left_inverse(layout: Any) -> Any:
    """Returns the layout L with `L(layout(i)) == i`: it takes any offset of the layout back to its flat index.

    Along a mode of stride 0, where several indices share an offset, it gives the first of them.

    Parameters
    ----------
    layout : Layout or str

    Examples
    --------
    >>> print(cn.layout.left_inverse("(4,2):(2,16)"))
    (2,8,2):(0,1,4)
    """
    if isinstance(layout := as_operand(layout), Swizzle | ComposedLayout):
        return _inverse_of_swizzled(left_inverse, layout)
    if not (moving := by_stride(as_plain(layout, "The argument of left_inverse"))):
        return flat_layout(_merged([(layout.size, 0)]))
    found, below = [], (1, 1, 0)
    for leaf in moving:
        (stride, size, step), above = below, leaf[0]
        if above % stride or above < stride * size:
            raise Error(
                f"{layout} has no left inverse in CuTe: the stride {above} must be a multiple of the next smaller, "
                f"{stride}, and at least {stride * size}. Use its .inverse()."
            )
        found.append((above // stride, step))
        below = leaf
    return flat_layout(_merged([*found, below[1:]]))


@under_swizzles
def logical_divide(layout: CuteLayout, tiler: Any) -> CuteLayout:
    """Splits a layout into two modes: the position within a tile, and which tile.

    If the tile does not divide a mode, that mode is rounded up to whole tiles, as in CuTe, and the result's `warnings`
    say that the last tile overhangs.

    Parameters
    ----------
    layout : Layout or str
    tiler : Layout, str, int or tuple
        The elements of one tile, as indices into the layout. With a tuple, each mode is split by its own tiler.

    Examples
    --------
    >>> print(cn.layout.logical_divide("(8,8):(8,1)", (2, 4)))
    ((2,4),(4,2)):((8,16),(1,4))
    >>> cn.layout.logical_divide("6:1", 4).warnings
    ('The last tile overhangs: a mode of size 6 is rounded up to 8, to hold whole tiles of 4:1.',)
    """
    if isinstance(tiler := as_operand(tiler), tuple):
        modes = _by_mode(logical_divide, layout, tiler)
        return replace(make_layout(*modes), overhangs=sum((mode.overhangs for mode in modes), ()))
    tile = as_plain(tiler, "A tiler")
    indices = make_layout(tile, complement(tile, coalesce(layout).shape))

    # Only the mode in which the tile ends can hold a partial tile. It is rounded up to whole tiles before composing.
    radix, span, ragged = _coalesced_leaves(layout), gaps_and_span(tile)[1], None
    for place, (size, stride) in enumerate(radix[:-1]):
        if span % size:
            if size % span and size > span:
                ragged, radix[place] = (size, round_up(size, span)), (round_up(size, span), stride)
            break
        span //= size
    if not ragged and indices.capacity > layout.size:
        ragged = layout.size, indices.capacity
    result = _compose(layout, radix, indices)
    if not ragged:
        return result
    sentence = f"a mode of size {ragged[0]} is rounded up to {ragged[1]}, to hold whole tiles of {tile}"
    return replace(result, overhangs=(f"The last tile overhangs: {sentence}.",))


@under_swizzles
def logical_product(block: CuteLayout, tiler: Any) -> CuteLayout:
    """Repeats a block, and returns two modes: the position within a block, and which block.

    Parameters
    ----------
    block : Layout or str
    tiler : Layout, str, int or tuple
        Arranges the blocks as it would arrange single elements. With a tuple, each mode is repeated on its own.

    Examples
    --------
    >>> print(cn.layout.logical_product("(2,2):(4,1)", "6:1"))
    ((2,2),(2,3)):((4,1),(2,8))
    """
    if isinstance(tiler := as_operand(tiler), tuple):
        return make_layout(*_by_mode(logical_product, block, tiler))
    tiler = as_plain(tiler, "A tiler")
    return make_layout(block, composition(complement(block, block.size * tiler.capacity), tiler))


def _unzip(split: CuteLayout, tiler: Any) -> tuple[CuteLayout, ...]:
    """Regroups the result of a logical divide or product by `tiler` into two layouts, as CuTe's `zipped_divide` does.

    ((tile M, rest M), (tile N, rest N), L) gives (tile M, tile N) and (rest M, rest N, L).
    """
    if not isinstance(tiler, tuple):
        if split.rank != 2:
            raise Error(f"_ leaves the mode {split} whole, so it has no tile to be zipped. Give its size, or 1.")
        return split.modes
    firsts, seconds = zip(*map(_unzip, split.modes, tiler), strict=True)
    return make_layout(*firsts), make_layout(*seconds, *split.modes[len(tiler) :])


def _regrouping(name: str, split: Callable[..., Any], opened: int, modes: str, example: str) -> Callable[..., Any]:
    """Builds one of the zipped, tiled and flat variants of `split`, which is `logical_divide` or `logical_product`.

    The variant gathers the result's modes into two groups, (tile, rest), and moves the modes of the last `opened`
    groups to the top level: 0 for zipped, 1 for tiled, 2 for flat. `name` is its name; `modes` and `example` go in its
    docstring.
    """

    def regrouped(layout: CuteLayout, tiler: Any) -> CuteLayout:
        whole = split(layout, tiler)
        groups = _unzip(whole, as_operand(tiler))
        spelled = (group.modes if group.rank > 1 else [group] for group in groups[2 - opened :])  # as in C++
        return replace(make_layout(*groups[: 2 - opened], *itertools.chain(*spelled)), overhangs=whole.overhangs)

    regrouped.__name__ = regrouped.__qualname__ = name
    regrouped.__doc__ = f"""Returns `{split.__name__}(layout, tiler)`, with its modes regrouped as {modes}.

    Parameters
    ----------
    layout : Layout or str
    tiler : Layout, str, int or tuple
        As for `{split.__name__}`.

    Examples
    --------
    >>> cn.layout.{name}("(6,20):(1,6)", (2, 4)).shape
    {example}
    """
    return under_swizzles(regrouped)


zipped_divide = _regrouping("zipped_divide", logical_divide, 0, "((tile M, N), (rest M, N))", "((2, 4), (3, 5))")
tiled_divide = _regrouping("tiled_divide", logical_divide, 1, "((tile M, N), rest M, rest N)", "((2, 4), 3, 5)")
flat_divide = _regrouping("flat_divide", logical_divide, 2, "(tile M, tile N, rest M, rest N)", "(2, 4, 3, 5)")
zipped_product = _regrouping("zipped_product", logical_product, 0, "((M, N), (copies M, N))", "((6, 20), (2, 4))")
tiled_product = _regrouping("tiled_product", logical_product, 1, "((M, N), copies M, copies N)", "((6, 20), 2, 4)")
flat_product = _regrouping("flat_product", logical_product, 2, "(M, N, copies M, copies N)", "(6, 20, 2, 4)")


def padded(layout: CuteLayout, rank: int) -> CuteLayout:
    """Returns the layout with modes of size 1 appended, until it has at least this rank."""
    missing = rank - layout.rank
    return make_layout(*layout.modes, *[CuteLayout(1, 0)] * missing) if missing > 0 else layout


def _product_of_equal_ranks(block: CuteLayout, tiler: Any) -> tuple[CuteLayout, ...]:
    """Returns the two modes of the logical product, after padding block and tiler to the same rank."""
    tiler = as_plain(tiler, "The tiler of a blocked or raked product")
    rank = max(block.rank, tiler.rank)
    return logical_product(padded(block, rank), padded(tiler, rank)).modes


def _zip(first: CuteLayout, second: CuteLayout) -> CuteLayout:
    """Returns the layout whose mode i is (first's mode i, second's mode i), as CuTe's `zip` does.

    If `first` has an integer shape, or the ranks differ, the result has the one mode (first, second).
    """
    if isinstance(first.shape, int) or first.rank != second.rank:
        return make_layout(make_layout(first, second))
    return make_layout(*map(make_layout, first.modes, second.modes))


@under_swizzles
def blocked_product(block: CuteLayout, tiler: Any) -> CuteLayout:
    """Returns whole copies of a block side by side, so that each mode is (within a block, which block).

    Parameters
    ----------
    block : Layout or str
    tiler : Layout or str
        Its shape is the number of copies along each mode, and its strides give their order in memory.

    Examples
    --------
    >>> print(cn.layout.blocked_product("(2,2):(1,2)", "(3,4):(4,1)"))
    ((2,3),(2,4)):((1,16),(2,4))
    """
    return _zip(*_product_of_equal_ranks(block, tiler))


@under_swizzles
def raked_product(block: CuteLayout, tiler: Any) -> CuteLayout:
    """Returns copies of a block interleaved element by element, so that each mode is (which block, within a block).

    Parameters
    ----------
    block : Layout or str
    tiler : Layout or str
        Its shape is the number of copies along each mode, and its strides give their order in memory.

    Examples
    --------
    >>> print(cn.layout.raked_product("(2,2):(1,2)", "(3,4):(4,1)"))
    ((3,2),(4,2)):((16,1),(4,2))
    """
    return _zip(*_product_of_equal_ranks(block, tiler)[::-1])


@under_swizzles
def tile_to_shape(block: CuteLayout, shape: IntTuple, order: IntTuple = "LayoutLeft") -> CuteLayout:
    """Returns as many copies of a block as fill a shape. This is how a swizzled atom becomes a shared-memory tile.

    Parameters
    ----------
    block : Layout or str
    shape : tuple
        The result's extent, a multiple of the block's. It may have further modes, such as one for stages.
    order : tuple or str, optional
        The order of the copies in memory, as for `make_ordered_layout`. By default they run down the first mode first.

    Examples
    --------
    >>> print(cn.layout.tile_to_shape("(8,64):(64,1)", (16, 64, 3)))
    ((8,2),(64,1),(1,3)):((64,512),(1,0),(0,1024))
    """
    return blocked_product(block, copies_to_fill(block, shape, order))


def copies_to_fill(block: Any, shape: IntTuple, order: IntTuple = "LayoutLeft") -> CuteLayout:
    """Returns the compact layout that numbers the copies of `block` in `tile_to_shape(block, shape, order)`."""
    extent = tuple(map(product, wrap(_shape(shape))))
    block_extent = block.extent + (1,) * (len(extent) - block.rank)
    if len(block_extent) > len(extent) or any(map(int.__mod__, extent, block_extent)):
        raise Error(
            f"Blocks of extent {block.extent} do not fill {extent}. Each size must be a multiple of the block's."
        )
    return make_ordered_layout(tuple(map(int.__floordiv__, extent, block_extent)), order)
