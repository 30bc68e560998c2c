"""Pictures: an object becomes a scene of plain arrays, and the scene a Matplotlib figure or a widget."""

from cutlass_nb.views.banks import banks, conflicts, sectors
from cutlass_nb.views.fragments import fragments, thread_values
from cutlass_nb.views.inspector import inspector
from cutlass_nb.views.interleaving import channels, interleaving, reordering
from cutlass_nb.views.layouts import compare, layout
from cutlass_nb.views.swizzles import swizzle
from cutlass_nb.views.threadblocks import threadblocks
from cutlass_nb.views.tiles import tiles

__all__ = [
    "banks",
    "channels",
    "compare",
    "conflicts",
    "fragments",
    "inspector",
    "interleaving",
    "layout",
    "reordering",
    "sectors",
    "swizzle",
    "thread_values",
    "threadblocks",
    "tiles",
]
