"""The pictures' colours. They stay distinct under the common kinds of colour blindness, on light and on dark pages."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cutlass_nb.errors import Error

# Paul Tol's "light" scheme, made for filling labelled cells.
_CATEGORIES = ["#77aadd", "#ee8866", "#eedd88", "#44bb99", "#ffaabb", "#99ddff", "#aaaa00", "#b8a1e3"]
# Lightness rises steadily from blue through green to yellow.
_RAMP = ["#34449c", "#2f7cb6", "#35a8a4", "#7bc87a", "#cfdd62", "#fdf0a0"]
_RAMP_LEVELS = 240

FADE = 0.78  # how far a faded cell moves towards the background


@dataclass(frozen=True)
class Theme:
    """The colours of everything in a picture but its cells, which a `Palette` colours."""

    background: str
    ink: str  # text and outlines
    muted: str  # ticks, legends and comments
    empty: str  # cells that hold nothing
    # The rest are for a profile's annotated source: syntax, findings such as races, and a cost's ideal and excess.
    keyword: str
    cuda: str
    literal: str
    alarm: str
    ideal: str = _CATEGORIES[0]
    excess: str = _CATEGORIES[1]


THEMES = {
    "light": Theme("#ffffff", "#1b1f24", "#59636e", "#eef0f2", "#7a3bb5", "#0b62b0", "#12734f", "#c2184f"),
    "dark": Theme("#111111", "#eef0f2", "#a3abb4", "#26292d", "#cfb0ff", "#86c3ff", "#74d6ae", "#ff8fae"),
    # For a picture that is stored once and read in either theme: no background, and inks of medium lightness.
    "neutral": Theme("#80868e00", "#747a82", "#747a82", "#80868e26", "#9565d6", "#2f80d0", "#1d8a62", "#dc4571"),
}


def theme_called(name: str) -> Theme:
    """The theme of this name. Raises `cn.Error`, listing the valid names, if there is none."""
    if name not in THEMES:
        raise Error(f"theme is {name!r}. Choose from {list(THEMES)}.")
    return THEMES[name]


def rgb(colours: Sequence[str]) -> np.ndarray:
    """Colours written as "#rrggbb", as an array with a row of three bytes for each."""
    return np.array([list(bytes.fromhex(colour[1:])) for colour in colours], np.uint8)


@dataclass(frozen=True)
class Palette:
    """Maps the integers from `low` to `high` to colours: a ramp, or if `categorical`, eight hues that repeat.

    `name` says what the integers are, such as "bank", and is written in the legend.
    """

    name: str
    high: int
    low: int = 0
    categorical: bool = False
    names: Sequence[str] = ()  # of the categories, if numbers do not say enough

    @property
    def table(self) -> np.ndarray:
        """The distinct colours, as an array with a row of three bytes for each."""
        if self.categorical:
            return rgb(_CATEGORIES)[: self.high - self.low + 1]
        stops, levels = np.linspace(0, 1, len(_RAMP)), np.linspace(0, 1, min(_RAMP_LEVELS, self.high - self.low + 1))
        channels = [np.interp(levels, stops, channel) for channel in rgb(_RAMP).T]
        return np.stack(channels, axis=1).round().astype(np.uint8)

    def index(self, values: np.ndarray) -> np.ndarray:
        """The row of `table` that colours each value. Values out of range get the colour of the nearer end."""
        values, count = np.clip(values, self.low, self.high) - self.low, len(self.table)
        scaled = values % count if self.categorical else values * (count / (self.high - self.low + 1)) + 1e-9
        return scaled.astype(np.uint8)

    @property
    def caption(self) -> str:
        """The legend's heading, such as "thread, modulo 8"."""
        repeats = self.categorical and self.high - self.low >= len(_CATEGORIES)
        return f"{self.name}, modulo {len(_CATEGORIES)}" if repeats else self.name

    @property
    def keys(self) -> list[str]:
        """The legend's labels: one for each category, or the values at the two ends of a ramp."""
        if not self.categorical:
            return [str(self.low), str(self.high)]
        return list(self.names) or [str(self.low + index) for index in range(len(self.table))]
