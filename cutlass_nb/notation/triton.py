"""The layout attributes of Triton's GPU dialect, as its dumps print them."""

from typing import Any

from cutlass_nb.errors import Error
from cutlass_nb.layout.base import Layout, ceil_div, integers
from cutlass_nb.layout.cute import make_ordered_layout
from cutlass_nb.layout.swizzle import ComposedLayout, Swizzle
from cutlass_nb.notation.dialect import Context, Dialect

DIALECT = Dialect("Triton")


@DIALECT.defines("swizzled_shared", "shared")
def _swizzled_shared(vec: int, perPhase: int, maxPhase: int, order: Any, *, context: Context, **others: Any) -> Layout:
    """Along `order[0]`, each group of `vec` is XORed with (position along `order[1]` / perPhase) % maxPhase."""
    numbers = integers("vec, perPhase and maxPhase", (vec, perPhase, maxPhase), 3, least=1)
    rank = len(order) if isinstance(order, tuple) else 0
    if not rank or sorted(integers("order", order, rank)) != list(range(rank)):
        raise Error("order must list each dimension once, fastest first, as in [1, 0].")
    if others.get("hasLeadingOffset"):
        raise Error("With hasLeadingOffset this is a wgmma operand. Write it as a GMMA atom, with tile_to_shape.")
    places = tuple(map(order.index, range(rank)))
    default = [(max(vec * maxPhase, 8), max(perPhase * maxPhase, 8), 1)[min(place, 2)] for place in places]
    extent = integers("The extent", default if context.extent is None else context.extent, rank, least=1)
    context.extent_used = context.stride is None
    tile, line = make_ordered_layout(extent, places), extent[order[0]]
    lines = extent[order[1]] if rank > 1 else 1
    phases = min(maxPhase, line // vec, ceil_div(lines, perPhase) if rank > 2 else maxPhase)
    if phases <= 1 or rank == 1:
        return tile
    if any(number.bit_count() != 1 for number in (*numbers, line, lines if rank > 2 else 1)):
        raise Error(f"Triton swizzles powers of two only, which {numbers} and the extent {extent} are not all.")
    bits, base, source = (number.bit_length() - 1 for number in (phases, vec, line * perPhase))
    return ComposedLayout(Swizzle(bits, base, source - base), 0, tile)
