"""A scene with parameters, and the controls that set them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from cutlass_nb.errors import Error
from cutlass_nb.views.scene import Scene


@dataclass(frozen=True)
class Control:
    """A choice among `options`: a slider if they are numbers, else a menu."""

    options: Sequence[Any]
    value: Any


@dataclass(frozen=True)
class Explorer:
    """Something to pass to `cn.show` or `cn.plot`.

    `build` takes a keyword for each control, and `step` if the view is `playable`. Each of the `buttons` takes the
    controls' values and returns those that it changes.
    """

    build: Callable[..., Scene]
    controls: Mapping[str, Control] = field(default_factory=dict)
    playable: bool = False
    buttons: Mapping[str, Callable[[dict[str, Any]], dict[str, Any]]] = field(default_factory=dict)

    def settings(self, **chosen: Any) -> dict[str, Any]:
        """The controls' values: their defaults, but for those `chosen`."""
        values = {name: control.value for name, control in self.controls.items()} | (
            {"step": 0} if self.playable else {}
        )
        for name, value in chosen.items():
            if name not in values:
                raise Error(f"This view has no setting called {name!r}. It has: {', '.join(values) or 'none'}.")
            if name == "step" and not (isinstance(value, int) and value >= 0):
                raise Error(f"step must be a whole number from 0 up, not {value!r}.")
            if name != "step" and value not in self.controls[name].options:
                raise Error(f"{name} is {value!r}. Choose from {list(self.controls[name].options)}.")
        return values | chosen
