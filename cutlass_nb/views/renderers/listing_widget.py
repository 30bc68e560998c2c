"""A listing in the browser, whose rows choose what the view under it shows."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import anywidget
import ipywidgets
import traitlets

from cutlass_nb.views.pictures.profiles import Annotated
from cutlass_nb.views.renderers import listing_figure, wire
from cutlass_nb.views.renderers.widget import View, close_widget


class Source(anywidget.AnyWidget):
    _esm = Path(__file__).with_name("listing.js").read_text(encoding="utf-8")
    _css = Path(__file__).with_name("listing.css").read_text(encoding="utf-8")
    listing = traitlets.Dict().tag(sync=True)
    access = traitlets.Unicode().tag(sync=True)


class AnnotatedView(View):
    children: Sequence[ipywidgets.Widget]

    def __init__(self, explorer: Annotated, settings: dict[str, Any]) -> None:
        super().__init__(explorer, settings)
        self.listing = explorer.listing
        self.source = Source(listing=wire.encode_listing(explorer), access=settings.get("access", ""))
        if not explorer.controls:
            for part in self.children:
                close_widget(part)
            self.children = [self.source]
            return
        self.children = [self.source, *self.children]
        ipywidgets.dlink((self.controls["access"], "value"), (self.source, "access"))
        self.source.observe(self._open, "access")

    def _open(self, change: Any) -> None:
        self._update(lambda _: {"access": change.new, "warp": "all", "step": 0})

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        picture = listing_figure.draw(self.listing)._repr_png_()
        return self._bundle(picture, self.listing.title, self.source.listing, **options)
