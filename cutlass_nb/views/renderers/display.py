"""`show`, `plot` and `save`. Matplotlib and the widget libraries are loaded only when they are first needed."""

import inspect
import io
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cutlass_nb.errors import Error
from cutlass_nb.files import write_whole
from cutlass_nb.views.defaults import view_of
from cutlass_nb.views.explorer import Explorer
from cutlass_nb.views.pictures.profiles import Annotated
from cutlass_nb.views.renderers.controller import Controller

if TYPE_CHECKING:
    from ipywidgets import Widget
    from matplotlib.figure import Figure

_FORMATS = ("png", "svg", "pdf", "html")


def show(thing: Any, **options: Any) -> "Widget":
    """An interactive picture of `thing`, with a static one as its fallback.

    `options` are arguments of the thing's view, or else preset its controls.
    """
    from cutlass_nb.views.renderers.widget import View

    return View(*_prepare(thing, options))


def plot(thing: Any, *, theme: str = "light", **options: Any) -> "Figure":
    """The same picture as a Matplotlib figure, in the "light" or the "dark" theme."""
    return _figure(*_prepare(thing, options), theme)


def save(thing: Any, path: str | os.PathLike[str], *, theme: str | None = None, **options: Any) -> None:
    """Writes the picture as PNG, SVG or PDF, or as one HTML file in which hover and zoom work with no network.

    With no `theme`, a picture is light and a page follows its reader's preference.
    """
    from cutlass_nb.views.renderers import figure, page

    path = Path(path).expanduser()
    if (kind := path.suffix.lower().removeprefix(".")) not in _FORMATS:
        raise Error(f"Cannot tell what to write to {path.name!r}. End its name with .{', .'.join(_FORMATS)}.")
    explorer, settings = _prepare(thing, options)
    content = io.BytesIO()
    if kind == "html":
        content.write(page.html(Controller(explorer, settings), theme).encode())
    else:
        _figure(explorer, settings, theme or "light").savefig(content, format=kind, dpi=figure.SAVED_DPI)

    try:
        write_whole(path, content.getvalue())
    except OSError as error:
        raise Error(f"Cannot write {path}: {error.strerror}.") from None


def _figure(explorer: Explorer, settings: dict[str, Any], theme: str) -> "Figure":
    from cutlass_nb.views.renderers import figure, listing_figure

    if isinstance(explorer, Annotated):
        return listing_figure.draw(explorer.listing, theme)
    return figure.draw(explorer.build(**settings), theme)


def _prepare(thing: Any, options: dict[str, Any]) -> tuple[Explorer, dict[str, Any]]:
    view = view_of(thing)
    own = list(inspect.signature(view).parameters)[1:]
    explorer = view(thing, **{name: value for name, value in options.items() if name in own})
    return explorer, explorer.settings(**{name: value for name, value in options.items() if name not in own})
