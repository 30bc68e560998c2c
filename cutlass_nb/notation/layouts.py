"""The functions of `cn.layout` that accept text: `parse`, and CuTe's algebra with its arguments parsed first."""

import functools
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from cutlass_nb import dtypes
from cutlass_nb.errors import Error
from cutlass_nb.layout import algebra
from cutlass_nb.layout.base import Layout, integers
from cutlass_nb.layout.cute import Cute, CuteLayout, make_ordered_layout
from cutlass_nb.layout.int_tuples import MAX_DEPTH
from cutlass_nb.layout.swizzle import ComposedLayout, Swizzle
from cutlass_nb.notation.dialect import Context
from cutlass_nb.notation.reading import read
from cutlass_nb.notation.tokens import tidy, tokenize


def parse(
    text: str, extent: Sequence[int] | None = None, stride: Sequence[int] | None = None, element_bits: Any = None
) -> Layout:
    """The layout that `text` spells.

    `extent` and `stride` complete a name that has none, such as CUTLASS 2.x's; a bare swizzle is applied to a row-major
    tile of that extent. `element_bits` is the width of an element, or its type, where the text does not give it.
    """
    bits = None if element_bits is None else dtypes.width(element_bits)
    layout = read(text, context := Context(extent, stride, bits))
    if isinstance(layout, int | tuple) and not any("stride" in token.text.lower() for token in tokenize(tidy(text))):
        layout = CuteLayout(layout)
    if not isinstance(layout, Layout):
        raise Error(f"{text.strip()[:80]!r} is only a part of a layout. Add its shape and stride, as in (8,64):(64,1).")
    if not isinstance(layout, Cute):
        return layout

    if extent is not None and isinstance(layout, Swizzle):
        layout = ComposedLayout(layout, 0, make_ordered_layout(extent, "LayoutRight"))
    fits = context.extent_used or extent is None or integers("The extent", extent, layout.rank) == layout.extent
    if not fits or (stride is not None and not context.extent_used):
        raise Error(f"{layout} has its own strides, and the extent {layout.extent}. Leave out extent= and stride=.")
    if bits and isinstance(layout, CuteLayout | ComposedLayout):
        if layout.element_bits not in (None, bits):
            raise Error(f"The text gives {layout.element_bits}-bit elements, but element_bits is {bits}.")
        layout = replace(layout, element_bits=bits)
    for doubt in layout._other_reading() if isinstance(layout, ComposedLayout) else ():
        warnings.warn(doubt, stacklevel=2)
    return layout


def _parsed(value: Any, depth: int = 0) -> Any:
    """An argument of the algebra, with any text in it replaced by what that spells."""
    if isinstance(value, tuple | list) and depth < MAX_DEPTH:
        return tuple(_parsed(part, depth + 1) for part in value)
    return read(value) if isinstance(value, str) else value


def _accepting_text(operation: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(operation)
    def wrapper(*values: Any, **named: Any) -> Any:
        return operation(*map(_parsed, values), **{name: _parsed(value) for name, value in named.items()})

    wrapper.__module__ = __name__  # where pickle will find it
    return wrapper


coalesce = _accepting_text(algebra.coalesce)
complement = _accepting_text(algebra.complement)
composition = _accepting_text(algebra.composition)
left_inverse = _accepting_text(algebra.left_inverse)
right_inverse = _accepting_text(algebra.right_inverse)
tile_to_shape = _accepting_text(algebra.tile_to_shape)
logical_divide = _accepting_text(algebra.logical_divide)
zipped_divide = _accepting_text(algebra.zipped_divide)
tiled_divide = _accepting_text(algebra.tiled_divide)
flat_divide = _accepting_text(algebra.flat_divide)
logical_product = _accepting_text(algebra.logical_product)
zipped_product = _accepting_text(algebra.zipped_product)
tiled_product = _accepting_text(algebra.tiled_product)
flat_product = _accepting_text(algebra.flat_product)
blocked_product = _accepting_text(algebra.blocked_product)
raked_product = _accepting_text(algebra.raked_product)
