"""`show` and `plot`. Matplotlib and the widget libraries are loaded only when they are first needed."""

from typing import TYPE_CHECKING, Any

from cutlass_nb.errors import Error
from cutlass_nb.views.explorer import Explorer

if TYPE_CHECKING:
    from ipywidgets import Widget
    from matplotlib.figure import Figure


def show(thing: Any, **settings: Any) -> "Widget":
    """An interactive picture of `thing`, with a static one as its fallback. `settings` preset its controls."""
    from cutlass_nb.views.widget import View

    explorer = _explorer(thing)
    return View(explorer, explorer.settings(**settings))


def plot(thing: Any, *, theme: str = "light", **settings: Any) -> "Figure":
    """The same picture as a Matplotlib figure, in the "light" or the "dark" theme."""
    from cutlass_nb.views.figure import draw

    explorer = _explorer(thing)
    return draw(explorer.build(**explorer.settings(**settings)), theme)


def _explorer(thing: Any) -> Explorer:
    if not isinstance(thing, Explorer):
        raise Error(f"There is no picture of a {type(thing).__name__}. Pass one of the views in cn.views.")
    return thing
