"""The functions of `cn.layout` that accept text: `parse`, `explain`, and the algebra, whose arguments are parsed."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from cutlass_nb.errors import Error
from cutlass_nb.layout import algebra, coordinates, explanations, linear, modes, recasting
from cutlass_nb.layout.base import Layout
from cutlass_nb.layout.int_tuples import MAX_DEPTH
from cutlass_nb.notation.reading import chosen, context_of, read


def parse(
    text: str, extent: Sequence[int] | None = None, stride: Sequence[int] | None = None, element_bits: Any = None
) -> Layout:
    """Parses text into a `Layout`. Unlike `cn.parse`, it refuses other objects, such as a tiled copy.

    Parameters
    ----------
    text : str
        A layout as CuTe prints it, or as C++, the CuTe DSL or Triton write it.
    extent, stride : tuple of int, optional
        For a layout that has none of its own, such as CUTLASS 2.x's. A bare swizzle acts on a row-major tile.
    element_bits : int, dtype or str, optional
        The element's width or type, where the text does not give it.

    Examples
    --------
    >>> cn.layout.parse("Sw<3,3,3> o _0 o (_8,_64):(_64,_1)")(1, 0)
    72
    >>> cn.layout.parse("cutlass::layout::RowMajor", extent=(4, 6))(1, 0)
    6
    """
    found = chosen(text, context_of(extent, stride, element_bits, None))
    if not isinstance(found.value, Layout):
        has_basis = isinstance(found.value, coordinates.CoordinateLayout)
        reason = "gives coordinates, not offsets" if has_basis else "says which thread holds what"
        raise Error(f"{found.text[:80]!r} {reason}, so it is no Layout. cn.parse reads it.")
    return found.value


def explain(operation: Any, *arguments: Any) -> explanations.Explanation:
    """Returns the steps by which a composition, complement, divide, product or inverse reaches its result.

    Print the explanation for the steps in words, or give it to `cn.show` to draw them.

    Parameters
    ----------
    operation : str or function
        The text of a call, such as "logical_divide(24:1, 4:2)"; or an operation of `cn.layout`, or its name.
    *arguments
        The operation's arguments, unless the text has them.

    Examples
    --------
    >>> cn.layout.explain("logical_divide", "24:1", "4:2")
    logical_divide of A = 24:1, B = 4:2
    1. B picks the indices of one tile. Its complement in A, (2,3):(1,8), is the index at which each tile starts.
    2. Compose A with both. A tile is 4:2, and the tiles start at (2,3):(1,8).
    Result: (4,(2,3)):(2,(1,8))
    """
    name = str(getattr(operation, "__name__", operation))
    if arguments:
        return explanations.explain(name, *map(_parsed, arguments))
    if not (call := chosen(name, context_of(None, None, None, None)).call):
        raise Error(f"{name[:80]!r} is no call of the algebra. Give one such as 'composition(20:2, (5,4):(4,1))'.")
    return explanations.explain(call[0], *call[1])


def _parsed(value: Any, depth: int = 0) -> Any:
    """Returns an argument of the algebra with each string in it parsed, into a layout, a number or a tuple."""
    if isinstance(value, tuple | list) and depth < MAX_DEPTH:
        return tuple(_parsed(part, depth + 1) for part in value)
    return read(value) if isinstance(value, str) else value


def _accepting_text(operation: Callable[..., Any], parsed: int | None = None) -> Callable[..., Any]:
    """Wraps a layout operation so that its arguments may be text, such as "(4,8):(8,1)".

    `parsed` is how many leading arguments are parsed; all by default. Later strings, such as a dtype, stay strings.
    """

    @functools.wraps(operation)
    def wrapper(*values: Any, **named: Any) -> Any:
        named = {name: _parsed(value) if not parsed or name == "layout" else value for name, value in named.items()}
        return operation(*map(_parsed, values[:parsed]), *values[parsed or len(values) :], **named)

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
append = _accepting_text(modes.append)
prepend = _accepting_text(modes.prepend)
select = _accepting_text(modes.select)
take = _accepting_text(modes.take)
group_modes = _accepting_text(modes.group_modes)
flatten = _accepting_text(modes.flatten)
slice_and_offset = _accepting_text(modes.slice_and_offset)
local_tile = _accepting_text(modes.local_tile)
local_partition = _accepting_text(modes.local_partition)
upcast = _accepting_text(recasting.upcast)
downcast = _accepting_text(recasting.downcast)
recast = _accepting_text(recasting.recast, parsed=1)
to_linear = _accepting_text(linear.to_linear)
make_identity_layout = _accepting_text(coordinates.make_identity_layout)
