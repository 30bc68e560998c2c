"""Pictures: an object becomes a scene of plain arrays, and the scene a Matplotlib figure or a widget."""

from cutlass_nb.views.banks import banks, sectors
from cutlass_nb.views.conflicts import conflicts
from cutlass_nb.views.fragments import fragments, thread_values
from cutlass_nb.views.half_mma import half_mma
from cutlass_nb.views.hopper import descriptor, tma_box
from cutlass_nb.views.igemm_epilogue import igemm_epilogue
from cutlass_nb.views.inspector import inspector
from cutlass_nb.views.interleaving import channels, interleaving, reordering
from cutlass_nb.views.journey import journey
from cutlass_nb.views.layouts import compare, layout
from cutlass_nb.views.pipeline import pipeline
from cutlass_nb.views.swizzles import swizzle
from cutlass_nb.views.threadblocks import threadblocks
from cutlass_nb.views.tiles import tiles

__all__ = [
    "banks",
    "channels",
    "compare",
    "conflicts",
    "descriptor",
    "fragments",
    "half_mma",
    "igemm_epilogue",
    "inspector",
    "interleaving",
    "journey",
    "layout",
    "pipeline",
    "reordering",
    "sectors",
    "swizzle",
    "thread_values",
    "threadblocks",
    "tiles",
    "tma_box",
]
