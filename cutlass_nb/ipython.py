"""What importing cutlass_nb adds to a notebook: a layout that ends a cell is drawn."""

import sys
from typing import Any

from cutlass_nb.errors import Error
from cutlass_nb.layout import Layout
from cutlass_nb.views.display import show


def install() -> None:
    """Does nothing outside a Jupyter kernel."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if hasattr(shell, "kernel"):
        shell.display_formatter.mimebundle_formatter.for_type(Layout, _drawn)  # type: ignore[union-attr]


def _drawn(thing: Any) -> dict[str, Any]:
    try:
        picture = show(thing)._repr_mimebundle_()
    except Error:  # an empty layout, say
        picture = {}
    return {**picture, "text/plain": repr(thing)}
