"""Pictures: an object becomes a scene of plain arrays, and the scene a Matplotlib figure or a widget."""

from cutlass_nb.views.interleaving import interleaving
from cutlass_nb.views.layouts import compare, layout

__all__ = [
    "compare",
    "interleaving",
    "layout",
]
