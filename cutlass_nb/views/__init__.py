"""Pictures: an object becomes a scene of plain arrays, and the scene a Matplotlib figure or a widget."""

from cutlass_nb.views.banks import banks, conflicts, sectors
from cutlass_nb.views.interleaving import channels, interleaving, reordering
from cutlass_nb.views.layouts import compare, layout
from cutlass_nb.views.swizzles import swizzle

__all__ = [
    "banks",
    "channels",
    "compare",
    "conflicts",
    "interleaving",
    "layout",
    "reordering",
    "sectors",
    "swizzle",
]
