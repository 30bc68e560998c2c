"""Draws a scene on a canvas in the browser, under ipywidgets controls."""

from pathlib import Path
from typing import Any

import anywidget
import ipywidgets
import traitlets

from cutlass_nb.errors import Error
from cutlass_nb.views import figure, wire
from cutlass_nb.views.explorer import Control, Explorer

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
        self.scene = explorer.build(**settings)
        self.canvas = Canvas(scene=wire.encode(self.scene))
        self.controls = {name: _widget(name, control, settings[name]) for name, control in explorer.controls.items()}
        bar = list(self.controls.values())
        if explorer.playable:
            bar += self._player(settings["step"])
        for caption in explorer.buttons:
            bar.append(ipywidgets.Button(description=caption, layout={"width": "auto"}))
            bar[-1].on_click(lambda button: self._update(explorer.buttons[button.description]))
        for control in self.controls.values():
            control.observe(lambda _: self._update(lambda values: {}), "value")
        super().__init__([ipywidgets.HBox(bar, layout={"flex_flow": "row wrap"}), self.canvas])

    def _player(self, step: int) -> list[ipywidgets.Widget]:
        slider = ipywidgets.IntSlider(step, max=self.scene.steps - 1, description="step", style=_FIT)
        play = ipywidgets.Play(slider.value, max=slider.max, interval=700, show_repeat=False)
        self._links = [
            ipywidgets.jslink((slider, "value"), (play, "value")),
            ipywidgets.dlink((slider, "max"), (play, "max")),
        ]
        self.controls["step"] = slider
        return [slider, play]

    def _update(self, change: Any) -> None:
        """Applies `change` to the controls and redraws, once. If that fails, the last good picture stays."""
        if self._updating:
            return
        self._updating = True
        try:
            for name, value in change(self._values()).items():
                self.controls[name].value = value
            self.scene = self._explorer.build(**self._values())
            if self._explorer.playable:
                self.controls["step"].max = self.scene.steps - 1
            with self.canvas.hold_sync():
                self.canvas.scene, self.canvas.message = wire.encode(self.scene), ""
        except Error as error:
            self.canvas.message = str(error)
        finally:
            self._updating = False

    def _values(self) -> dict[str, Any]:
        return {name: control.value for name, control in self.controls.items()}

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        """With a static picture, for wherever widgets do not run."""
        picture = figure.draw(self.scene)._repr_png_()
        return {**super()._repr_mimebundle_(**options), "image/png": picture, "text/plain": self.scene.title}


def _widget(name: str, control: Control, value: Any) -> ipywidgets.Widget:
    common = {"value": value, "description": name.replace("_", " "), "style": _FIT}
    if control.options is None:
        box, width = (ipywidgets.Textarea, "900px") if name == "layout" else (ipywidgets.Text, "220px")
        return box(placeholder=control.hint, layout={"width": width, "max_width": "98%"}, **common)
    if isinstance(control.options, range) and control.options.step == 1:
        return ipywidgets.IntSlider(
            min=control.options[0], max=control.options[-1], layout={"width": "250px"}, **common
        )
    if all(isinstance(option, int) for option in control.options):
        return ipywidgets.SelectionSlider(options=list(control.options), layout={"width": "250px"}, **common)
    return ipywidgets.Dropdown(options=list(control.options), layout={"width": "max-content"}, **common)
