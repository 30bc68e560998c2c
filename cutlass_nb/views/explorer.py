"""A scene with parameters, the controls that set them, and which view each kind of thing gets."""

import functools
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from cutlass_nb.errors import Error
from cutlass_nb.views.scene import Scene


@dataclass(frozen=True)
class Control:
    """A choice among `options`: a slider if they are numbers, else a menu. With no options, a box for any text."""

    options: Sequence[Any] | None
    value: Any
    hint: str = ""  # shown in an empty box
    wide: bool = False  # a box of several lines, across the whole view

    def check(self, name: str, value: Any) -> None:
        if self.options is None and not isinstance(value, str):
            raise Error(f"{name} must be text, not {value!r}.")
        if self.options is not None and value not in self.options:
            choices = self.options if isinstance(self.options, range) else list(self.options)
            raise Error(f"{name} is {value!r}. Choose from {choices}.")


@dataclass(frozen=True)
class Explorer:
    """Something to pass to `cn.show` or `cn.plot`.

    `build` takes a keyword for each control, and `step` if the view is `playable`; a step past the last means the last.
    Each of the `buttons` takes the controls' values and returns those that it changes.
    """

    build: Callable[..., Scene]
    controls: Mapping[str, Control] = field(default_factory=dict)
    playable: bool = False
    buttons: Mapping[str, Callable[[dict[str, Any]], dict[str, Any]]] = field(default_factory=dict)

    def settings(self, **chosen: Any) -> dict[str, Any]:
        """The controls' values: their defaults, but for those `chosen`."""
        values = {name: control.value for name, control in self.controls.items()}
        values |= {"step": 0} if self.playable else {}
        for name, value in chosen.items():
            if name not in values:
                raise Error(f"This view has no setting called {name!r}. It has: {', '.join(values) or 'none'}.")
            if name != "step":
                self.controls[name].check(name, value)
            elif not (isinstance(value, numbers.Integral) and int(value) >= 0):
                raise Error(f"step must be a whole number from 0 up, not {value!r}.")
        return values | chosen


@functools.singledispatch
def default_view(thing: Any) -> Explorer:
    """What `cn.show(thing)` draws. A view offers itself for a type with `@default_view.register(type)`."""
    if not isinstance(thing, Explorer):
        raise Error(f"There is no picture of a {type(thing).__name__}. Pass a layout, or one of the views in cn.views.")
    return thing
