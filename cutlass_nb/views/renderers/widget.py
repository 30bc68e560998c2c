"""Draws a scene on a canvas in the browser, under ipywidgets controls."""

import os
from collections.abc import Callable
from html import escape
from pathlib import Path
from typing import Any

import anywidget
import ipywidgets
import traitlets

from cutlass_nb.errors import Error
from cutlass_nb.views.explorer import Control, Explorer
from cutlass_nb.views.renderers import figure, page, wire

_FIT = {"description_width": "initial"}


class Canvas(anywidget.AnyWidget):
    _esm = Path(__file__).with_name("canvas.js").read_text(encoding="utf-8")
    _css = Path(__file__).with_name("canvas.css").read_text(encoding="utf-8")
    scene = traitlets.Dict().tag(sync=True)
    message = traitlets.Unicode().tag(sync=True)  # why the picture is not that of the controls


class View(ipywidgets.VBox):
    """An explorer's controls above its canvas. `controls` holds the widgets by name; `scene` is what is shown."""

    def __init__(self, explorer: Explorer, settings: dict[str, Any]) -> None:
        self._explorer = explorer
        self._updating = False
        self._step = settings.get("step", 0)  # as last chosen; the slider shows less while the scene has fewer
        self.scene = explorer.build(**settings)
        self.canvas = Canvas(scene=wire.encode(self.scene))
        self.controls = {name: _widget(name, control, settings[name]) for name, control in explorer.controls.items()}
        bar = list(self.controls.values())
        if explorer.playable:
            bar.append(self._player(settings["step"]))
        for caption in explorer.buttons:
            bar.append(ipywidgets.Button(description=caption, layout={"width": "auto"}))
            bar[-1].on_click(lambda button: self._update(explorer.buttons[button.description]))
        for name, control in self.controls.items():
            control.observe(lambda change, name=name: self._update(lambda _: {name: change.new}), "value")
        super().__init__([ipywidgets.HBox(bar).add_class("cn-controls"), self.canvas])

    def _player(self, step: int) -> ipywidgets.Widget:
        slider = ipywidgets.IntSlider(step, max=self.scene.steps - 1, description="step", style=_FIT)
        slider.layout.width = "240px"
        play = ipywidgets.Play(slider.value, max=slider.max, interval=700, show_repeat=False)
        self._link = ipywidgets.jslink((slider, "value"), (play, "value"))
        ipywidgets.dlink((slider, "max"), (play, "max"))
        for part in (slider, play):
            ipywidgets.dlink((slider, "max"), (part, "disabled"), lambda last: last == 0)
        self.controls["step"] = slider
        return ipywidgets.HBox([slider, play])

    def _update(self, change: Callable[[dict[str, Any]], dict[str, Any]]) -> None:
        """Applies `change` to the controls and redraws, once. If that fails, the last good picture stays."""
        if self._updating:
            return
        self._updating = True
        try:
            changes = change(self._values())
            for name, value in changes.items():
                self.controls[name].value = value
            if self._explorer.playable:
                self._step, slider = changes.get("step", self._step), self.controls["step"]
                self.scene = self._explorer.build(**self._values() | {"step": self._step})
                slider.max = self.scene.steps - 1
                slider.value = min(self._step, slider.max)
            else:
                self.scene = self._explorer.build(**self._values())
            with self.canvas.hold_sync():
                self.canvas.scene, self.canvas.message = wire.encode(self.scene), ""
        except Error as error:
            self.canvas.message = str(error)
        finally:
            self._updating = False

    def _values(self) -> dict[str, Any]:
        return {name: control.value for name, control in self.controls.items()}

    def close(self) -> None:
        """Closes its parts too, which ipywidgets would keep alive."""
        if self.comm is not None:
            for part in [*([self._link] if self._explorer.playable else []), *self.children, self.layout]:
                close_widget(part)
        super().close()

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        """With a static picture, for wherever widgets do not run."""
        return self._bundle(figure.draw(self.scene)._repr_png_(), self.scene.title, **options)

    def _bundle(self, picture: bytes, title: str, listing: Any = None, **options: Any) -> dict[str, Any]:
        """The site's build sets CUTLASS_NB_STATIC, to get HTML that outlives the kernel in place of the widget."""
        if not os.environ.get("CUTLASS_NB_STATIC"):
            return {**super()._repr_mimebundle_(**options), "image/png": picture, "text/plain": title}
        controls = ", ".join(name.replace("_", " ") for name in self.controls)
        note = f'<p class="cn-static">In the notebook, this picture has controls: {escape(controls)}.</p>'
        html = page.fragment(self.scene, listing=listing, picture=picture) + note * bool(controls)
        return {"text/html": html, "text/plain": title}


def close_widget(widget: ipywidgets.Widget) -> None:
    widget.close()
    for part in getattr(widget, "children", ()):
        close_widget(part)
    for name in ("layout", "style"):
        if widget.has_trait(name):
            getattr(widget, name).close()


def _widget(name: str, control: Control, value: Any) -> ipywidgets.Widget:
    common = {"value": value, "description": name.replace("_", " "), "style": _FIT}
    fitted = {"width": f"{200 + 7 * len(name)}px"}
    if control.options is None and control.wide:
        return ipywidgets.Textarea(placeholder=control.hint, layout={"width": "100%"}, **common)
    if control.options is None:
        letters = len(name) + min(48, max(12, len(control.hint), len(value)))
        return ipywidgets.Text(placeholder=control.hint, layout={"width": f"{40 + 7 * letters}px"}, **common)
    if isinstance(control.options, range) and control.options.step == 1:
        return ipywidgets.IntSlider(min=control.options[0], max=control.options[-1], layout=fitted, **common)
    if all(isinstance(option, bool) for option in control.options):
        return ipywidgets.Checkbox(indent=False, layout={"width": "max-content"}, **common)
    if all(isinstance(option, int) for option in control.options):
        return ipywidgets.SelectionSlider(options=list(control.options), layout=fitted, **common)
    return ipywidgets.Dropdown(options=list(control.options), layout={"width": "max-content"}, **common)
