"""Pictures: an object becomes a scene of plain arrays, and the scene a Matplotlib figure or a widget."""

from typing import TYPE_CHECKING

from cutlass_nb.namespaces import import_on_demand

if TYPE_CHECKING:
    from cutlass_nb.views.pictures.banks import banks, sectors
    from cutlass_nb.views.pictures.conflicts import conflicts
    from cutlass_nb.views.pictures.fragments import fragments, thread_values
    from cutlass_nb.views.pictures.half_mma import half_mma
    from cutlass_nb.views.pictures.hopper import descriptor, tma_box
    from cutlass_nb.views.pictures.igemm_epilogue import igemm_epilogue
    from cutlass_nb.views.pictures.inspector import inspector
    from cutlass_nb.views.pictures.interleaving import channels, interleaving, reordering
    from cutlass_nb.views.pictures.journey import journey
    from cutlass_nb.views.pictures.layouts import compare, layout
    from cutlass_nb.views.pictures.pipeline import pipeline
    from cutlass_nb.views.pictures.swizzles import swizzle
    from cutlass_nb.views.pictures.threadblocks import threadblocks
    from cutlass_nb.views.pictures.tiles import tiles

import_on_demand(__name__)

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
