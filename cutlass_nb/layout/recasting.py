"""The same memory seen as wider or narrower elements: CuTe's `upcast`, `downcast` and `recast`."""

from dataclasses import replace
from fractions import Fraction
from typing import Any

from cutlass_nb import dtypes
from cutlass_nb.errors import Error
from cutlass_nb.layout.algebra import as_operand, as_plain
from cutlass_nb.layout.base import ceil_div, integers
from cutlass_nb.layout.int_tuples import nested_like
from cutlass_nb.layout.swizzle import ComposedLayout, Swizzle


def upcast(layout: Any, factor: int) -> Any:
    """Returns the layout of elements that are `factor` times as wide, such as vectors of the old ones.

    The mode of adjacent elements shrinks by the factor, and so do the strides of the others.

    Parameters
    ----------
    layout : Layout or str
    factor : int

    Examples
    --------
    >>> print(cn.layout.upcast("Sw<3,3,3> o 0 o (8,64):(64,1)", 8))
    Sw<3,0,3> o 0 o (8,8):(8,1)
    """
    return _scaled(as_operand(layout), Fraction(*integers("The factor", factor, 1, least=1)))


def downcast(layout: Any, factor: int) -> Any:
    """Returns the layout of elements that are `factor` times narrower, such as the bytes of the old ones.

    The mode of adjacent elements grows by the factor, and so do the strides of the others.

    Parameters
    ----------
    layout : Layout or str
    factor : int

    Examples
    --------
    >>> print(cn.layout.downcast("(8,8):(8,1)", 2))
    (8,16):(16,1)
    """
    return _scaled(as_operand(layout), Fraction(1, *integers("The factor", factor, 1, least=1)))


def recast(layout: Any, new: Any, old: Any = None) -> Any:
    """Returns the layout of the same memory as elements of another type, as `recast<New>(tensor)` does.

    Parameters
    ----------
    layout : Layout or str
    new : dtype, str or int
        The new element type, or its width in bits.
    old : dtype, str or int, optional
        The present one. It may be left out if the layout has `element_bits`.

    Examples
    --------
    >>> print(cn.layout.recast("(8,64):(64,1)", "uint128_t", "half_t"))
    (8,8):(8,1)
    """
    layout = as_operand(layout)
    if old is None and not (old := getattr(layout, "element_bits", None)):
        raise Error(f"{layout} does not say how wide its elements are. Give their type too: recast(layout, new, old).")
    ratio = Fraction(dtypes.width(new), dtypes.width(old))
    layout = downcast(upcast(layout, ratio.numerator), ratio.denominator)
    return layout if isinstance(layout, Swizzle) else replace(layout, element_bits=dtypes.width(new))


def _scaled(layout: Any, ratio: Fraction) -> Any:
    """Returns the layout for elements of `ratio` times the width. The ratio is an integer or one over an integer."""
    factor = ratio.numerator * ratio.denominator
    if isinstance(layout, Swizzle):
        if factor.bit_count() != 1:
            raise Error(f"{layout} moves groups of 2^n elements, so their width cannot change {factor} times.")
        base = layout.base - (factor.bit_length() - 1) * (1 if ratio > 1 else -1)
        return Swizzle(max(layout.bits + min(base, 0), 0), max(base, 0), layout.shift)

    bits = (getattr(layout, "element_bits", None) or 0) * ratio
    element_bits = int(bits) if bits.denominator == 1 and 0 < bits <= 1024 else None
    if isinstance(layout, ComposedLayout):
        if layout.offset % ratio:
            raise Error(f"{layout} starts at offset {layout.offset}, which is not a multiple of {factor}.")
        outer = (
            layout.outer if layout.on_bytes or not getattr(layout.outer, "bits", 1) else _scaled(layout.outer, ratio)
        )
        inner = _scaled(layout.inner.to_cute(), ratio)
        return replace(layout, outer=outer, offset=layout.offset // ratio, inner=inner, element_bits=element_bits)

    layout = as_plain(layout, "What is recast")
    if ratio < 1 and all(step != 1 for _, step in layout._leaves):
        raise Error(f"{layout} has no mode of stride 1, along which its elements could be split.")
    if uneven := [step for _, step in layout._leaves if ratio > 1 and step % factor and factor % step]:
        raise Error(f"In {layout}, the stride {uneven[0]} is neither a multiple nor a divisor of {factor}.")
    sizes, steps = zip(*(_scaled_leaf(size, step, factor, ratio > 1) for size, step in layout._leaves), strict=True)
    shape, stride = nested_like(layout.shape, sizes), nested_like(layout.shape, steps)
    return replace(layout, shape=shape, stride=stride, element_bits=element_bits)


def _scaled_leaf(size: int, step: int, factor: int, wider: bool) -> tuple[int, int]:
    """Returns the (size, stride) of the mode `size:step` for elements `factor` times wider, or else narrower."""
    if not wider:
        return (size * factor, step) if abs(step) == 1 else (size, step * factor)
    if step % factor == 0:
        return size, step // factor
    return ceil_div(size, factor // abs(step)), step // abs(step)
