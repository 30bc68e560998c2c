"""Draws a scene with Matplotlib. Lengths are in the pixels that scene.py lays out, at 100 to the inch."""

import functools
import io
import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Rectangle
from matplotlib.textpath import TextPath, text_to_path
from matplotlib.transforms import Affine2D
from PIL import Image

from cutlass_nb.views.colours import FADE, THEMES, Palette, Theme, theme_called
from cutlass_nb.views.renderers import png
from cutlass_nb.views.scene import GAP, WIDTH, Grid, Remark, Scene, cell_sizes, printable

SAVED_DPI = 150
DPI, _PAD, _LINE = 100, 12, 18
FULL_WIDTH = WIDTH + 2 * _PAD
CHARACTER = 0.602  # the width of a monospaced character, in multiples of the font size
_SMALLEST_LABEL, _LARGEST_LABEL = 6.5, 13
_MOST_LINES = 8  # of one paragraph
_PROSE, _CODE = "DejaVu Sans", "DejaVu Sans Mono"  # both come with Matplotlib
_WEIGHTS = {"good": "bold", "bad": "bold"}


class SceneFigure(Figure):
    """A Matplotlib figure that displays itself in a notebook as a PNG of 256 colours, to keep the file small. Pyplot
    holds no reference to it, so it needs no `plt.close`.
    """

    def _repr_png_(self) -> bytes:
        pixels = io.BytesIO()
        self.savefig(pixels, format="tiff", dpi=SAVED_DPI)
        return png.compact(Image.open(pixels))


def draw(scene: Scene, theme_name: str = "light") -> SceneFigure:
    """The scene as a figure: its remarks, title, rows of grids, legend and notes, from the top down."""
    page = FigureWriter(theme_called(theme_name))
    for remark in scene.lead:
        page.remark(remark)
    page.y = page.paragraph(scene.title, 0, WIDTH, size=15, weight="bold") + 6
    for row in scene.rows:
        sizes = cell_sizes(row)
        widths = [grid.margin[0] + grid.shape[1] * size[0] for grid, size in zip(row, sizes, strict=True)]
        lefts = np.cumsum([0, *widths[:-1]]) + GAP * np.arange(len(row))
        rooms = [*widths[:-1], WIDTH - lefts[-1]]
        page.y = max(
            page.paragraph(grid.title, left, room, 13) for grid, left, room in zip(row, lefts, rooms, strict=True)
        )
        page.y = GAP + max(page.grid(*each, scene.palette) for each in zip(row, lefts, sizes, strict=True))
    if scene.rows:
        page.legend(scene.palette)
    for line, is_code in scene.note_lines:
        page.y = page.paragraph(line or " ", 0, WIDTH, size=12, family=_CODE if is_code else _PROSE) - 2
    return page.finish()


class FigureWriter:
    """Fills a figure from the top down, in one Axes whose units are pixels. `y` is where the next item goes."""

    def __init__(self, theme: Theme) -> None:
        self.theme, self.y = theme, 0.0
        self.figure = SceneFigure(dpi=DPI, facecolor=theme.background)
        self.figure.set_layout_engine("none")
        self.axes = self.figure.add_axes((0, 0, 1, 1))
        self.axes.set_axis_off()

    def text(self, text: str, x: float, y: float, size: float = 11, **style: Any) -> None:
        """Writes one line at (`x`, `y`), `size` pixels high. It is plain text: a `$` does not start a formula."""
        style = {"color": self.theme.muted, "va": "top", "family": _PROSE, "transform": self.axes.transData, **style}
        self.figure.text(x, y, printable(text), fontsize=size * 72 / DPI, parse_math=False, usetex=False, **style)

    def paragraph(self, text: str, left: float, width: float, size: float, **font: str) -> float:
        """Writes `text` from `self.y` down, wrapped to `width`, and returns the y of its bottom edge."""
        lines = _wrap(text, width / size, **font)
        for number, line in enumerate(lines):
            self.text(line, left, self.y + number * _LINE + size, size, color=self.theme.ink, va="baseline", **font)
        return self.y + len(lines) * _LINE + 2

    def box(self, x: float, y: float, width: float, height: float, colour: str, alpha: float | None = None) -> None:
        self.axes.add_artist(Rectangle((x, y), width, height, fc=colour, alpha=alpha, lw=0))

    def remark(self, remark: Remark) -> None:
        """Writes one of the lines above a scene's title: a verdict in bold on a tinted box, or code in monospace."""
        tint = {"good": self.theme.literal, "bad": self.theme.alarm, "warning": self.theme.excess}.get(remark.kind)
        font = {"family": _CODE if remark.kind == "code" else _PROSE, "weight": _WEIGHTS.get(remark.kind, "normal")}
        inset, top = 0 if remark.kind == "info" else 10, self.y
        self.y += 4
        self.y = self.paragraph(remark.text, inset, WIDTH - 2 * inset, 12, **font) + 4
        if inset:
            self.box(0, top, WIDTH, self.y - top - 4, tint or self.theme.empty, 0.13 if tint else None)
        if tint:
            self.box(0, top, 3, self.y - top - 4, tint)

    def monospaced(self, runs: Iterable[tuple[str, float, float, Any]], size: float) -> None:
        """Writes each (text, left, baseline, colour) in a monospaced font.

        All the letters are one Matplotlib artist, since a Text for each of a grid's thousands of labels takes seconds.
        """
        letters = [
            (_glyph(letter), (left + i * CHARACTER * size, baseline), colour)
            for text, left, baseline, colour in runs
            for i, letter in enumerate(printable(text))
            if not letter.isspace()
        ]
        if letters:
            glyphs, places, colours = zip(*letters, strict=True)
            text = PathCollection(glyphs, offsets=places, offset_transform=self.axes.transData, fc=colours, lw=0)
            text.set(transform=Affine2D().scale(size / DPI) + self.figure.dpi_scale_trans, snap=False, zorder=3)
            self.axes.add_artist(text)

    def image(self, pixels: np.ndarray, x: float, y: float, width: float, height: float) -> None:
        self.axes.imshow(pixels, extent=(x, x + width, y + height, y), aspect="auto", interpolation="nearest")

    def grid(self, grid: Grid, left: float, cell: tuple[float, float], palette: Palette) -> float:
        """Draws a grid and its axes with their top left corner at (`left`, `self.y`), and returns the y of the bottom
        edge. `cell` is a cell's (width, height) in pixels.
        """
        (rows, columns), x, y = grid.shape, left + grid.margin[0], self.y + grid.margin[1]
        fill = _fill(grid, palette, self.theme)
        self.image(_shrunk(fill, cell), x, y, columns * cell[0], rows * cell[1])
        for lines in _lines(grid, cell, self.theme):
            self.axes.add_artist(lines).set_transform(Affine2D().scale(*cell).translate(x, y) + self.axes.transData)
        self._labels(grid, x, y, cell, fill)

        self.text(grid.x.name, x, self.y + 2, style="italic")
        # A name that is longer than its axis starts higher up.
        length = 11 * _width(grid.y.name)
        name_top = float(np.clip(y + rows * cell[1] - length, self.y, y))
        self.text(grid.y.name, left, name_top, style="italic", rotation=90)
        longest = max(map(len, grid.x.names or [grid.x.tick(0), grid.x.tick(columns - 1)]))
        for index in _ticks(columns, cell[0], room=6.5 * longest + 5):
            self.text(grid.x.tick(index), x + (index + 0.5) * cell[0], y - 4, 10, ha="center", va="baseline")
        for index in _ticks(rows, cell[1], room=13):
            self.text(grid.y.tick(index), x - 4, y + (index + 0.5) * cell[1], 10, ha="right", va="center")
        return max(y + rows * cell[1], name_top + length)

    def _labels(self, grid: Grid, x: float, y: float, cell: tuple[float, float], fill: np.ndarray) -> None:
        """Writes each cell's label, all in one font size, unless that size would be too small to read.

        (`x`, `y`) is the first cell's corner and `cell` its (width, height). The cells' colours, `fill`, decide between
        black and white text.
        """
        if not grid.label or min(cell) < _SMALLEST_LABEL + 2 or not len(cells := np.argwhere(~grid.mask("empty"))):
            return
        labels = [grid.text(grid.label, row, column).split("\n") for row, column in cells]
        longest = max(1, *(len(line) for label in labels for line in label))
        size = min(_LARGEST_LABEL, (cell[0] * 0.8) / (CHARACTER * longest), (cell[1] - 2) / max(map(len, labels)))
        runs = []
        for (row, column), label in zip(cells, labels, strict=True):
            colour = "#121212" if fill[row, column, :3] @ [0.299, 0.587, 0.114] > 135 else "#ffffff"
            colour = self.theme.muted + "d8" if grid.mask("faded")[row, column] else colour
            for number, line in enumerate(label):
                left = x + (column + 0.5) * cell[0] - len(line) / 2 * CHARACTER * size
                runs.append((line, left, y + (row + 0.5) * cell[1] + (number - len(label) / 2 + 0.86) * size, colour))
        if size >= _SMALLEST_LABEL:
            self.monospaced(runs, size)

    def legend(self, palette: Palette) -> None:
        """Writes what the colours mean: a swatch for each category, or the ramp between its two end values."""

        def word(text: str, x: float) -> float:
            self.text(text, x, self.y + 10, va="baseline")
            return x + 11 * _width(text) + 8

        def swatch(colours: np.ndarray, x: float, width: float) -> float:
            self.image(colours[None], x, self.y, width, 12)
            return x + width + 5

        x = word(f"Colour: {palette.caption}", 0) + 4
        if palette.categorical:
            for colour, key in zip(palette.table, palette.keys, strict=True):
                if x + 17 + 11 * _width(key) > WIDTH:
                    x, self.y = 0, self.y + _LINE
                x = word(key, swatch(colour[None], x, 12)) + 4
        else:
            word(palette.keys[1], swatch(palette.table, word(palette.keys[0], x), 160))
        self.y += _LINE + 4

    def finish(self) -> SceneFigure:
        """Sizes the figure to what has been drawn, and returns it."""
        self.figure.set_size_inches(FULL_WIDTH / DPI, (self.y + 2 * _PAD) / DPI)
        self.axes.set(xlim=(-_PAD, WIDTH + _PAD), ylim=(self.y + _PAD, -_PAD))
        return self.figure


@functools.cache
def _advance(character: str, family: str = _PROSE, weight: str = "normal") -> float:
    """The width that a character takes in a line, in multiples of the font size. It is measured between two "|"
    characters, because a space alone has no extent.
    """
    font = FontProperties(family=family, weight=weight, size=100)
    framed, frame = (
        text_to_path.get_text_width_height_descent(text, font, ismath=False)[0] for text in (f"|{character}|", "||")
    )
    return (framed - frame) / 100


def _width(text: str, **font: str) -> float:
    """The width of a line in multiples of the font size, plus 5% because small type is rounded to whole pixels."""
    return 1.05 * sum(_advance(character, **font) for character in printable(text))


def _wrap(text: str, width: float, **font: str) -> list[str]:
    """Splits text into lines no wider than `width`, which is in multiples of the font size. Text longer than
    `_MOST_LINES` lines is cut short with an ellipsis.

    Lines break at spaces. A word too long for a line, such as a layout, breaks after punctuation, or else anywhere.
    """

    def pieces(text: str, *breaks: str) -> list[str]:
        if not breaks or _width(text, **font) <= width:
            return [text]
        return [piece for part in re.split(breaks[0], text) for piece in pieces(part, *breaks[1:])]

    lines = []
    for given in text.splitlines():
        lines.append("")
        for piece in pieces(given, "(?<= )", "(?<=[,:<])", ""):
            if lines[-1] and _width((lines[-1] + piece).rstrip(), **font) > width:
                lines.append("")
            lines[-1] += piece
    return lines if len(lines) <= _MOST_LINES else [*lines[: _MOST_LINES - 1], lines[_MOST_LINES - 1][:-2] + "…"]


def _ticks(count: int, cell: float, room: float) -> range:
    """Which of an axis's `count` cells, each `cell` pixels long, get a tick label. They are spaced by the smallest
    power of two that leaves each label `room` pixels.
    """
    return range(0, count, 2 ** max(0, int(np.ceil(np.log2(room / cell)))))


def _fill(grid: Grid, palette: Palette, theme: Theme) -> np.ndarray:
    """The RGBA colour of each cell. A faded cell is translucent, so that it fades into any background."""
    solid, faded = (np.insert(palette.table, 3, round(255 * alpha), axis=1) for alpha in (1, 1 - FADE))
    table = np.vstack([solid, faded, np.multiply(to_rgba(theme.empty), 255).round()]).astype(np.uint8)
    return table[np.where(grid.empty, -1, palette.index(grid.colour) + grid.mask("faded") * (len(table) // 2))]


def _shrunk(fill: np.ndarray, cell: tuple[float, float]) -> np.ndarray:
    """Scales down `fill`, an image with a pixel for each cell, if cells of (width, height) `cell` would be smaller than
    a pixel of the saved file. Neighbours are averaged, since sampling them would cause aliasing.
    """
    width, height = (
        max(1, int(count * min(1, size * SAVED_DPI / DPI))) for count, size in zip(fill.shape[1::-1], cell, strict=True)
    )
    return np.asarray(Image.fromarray(fill).resize((width, height), Image.Resampling.BILINEAR))


def _lines(grid: Grid, cell: tuple[float, float], theme: Theme) -> Iterator[LineCollection]:
    """The lines to draw over a grid, in units of cells: thin ones between cells, heavy ones after every `rule` cells of
    an axis, and an outline around the marked cells. `cell` is a cell's (width, height) in pixels.
    """
    rows, columns = grid.shape

    def lines(every_x: int, every_y: int, **style: Any) -> LineCollection:
        down = [[(x, 0), (x, rows)] for x in range(every_x, columns, every_x)] if every_x * cell[0] >= 5 else []
        across = [[(0, y), (columns, y)] for y in range(every_y, rows, every_y)] if every_y * cell[1] >= 5 else []
        return LineCollection(down + across, **style)

    yield lines(1, 1, colors=theme.background, linewidths=0.4, alpha=0.6)
    theme = theme if to_rgba(theme.background)[3] else THEMES["light"]  # dark lines in a white halo show on anything
    if min(cell) >= 5:
        yield lines(grid.x.rule, grid.y.rule, colors=theme.background, linewidths=1.8)
    yield lines(grid.x.rule, grid.y.rule, colors=theme.ink, linewidths=0.7, alpha=0.75)

    marked = np.pad(grid.mask("marked"), 1)
    outline = [[(x, y), (x + 1, y)] for y, x in np.argwhere(marked[1:, 1:-1] != marked[:-1, 1:-1])]
    outline += [[(x, y), (x, y + 1)] for y, x in np.argwhere(marked[1:-1, 1:] != marked[1:-1, :-1])]
    # A halo in the background's colour keeps the outline visible on any cell.
    for colour, width in ((theme.background, min(2.9, 1.5 + min(cell) / 8)), (theme.ink, 1.5)):
        yield LineCollection(outline, colors=colour, linewidths=width, capstyle="projecting")


@functools.cache
def _glyph(character: str) -> TextPath:
    return TextPath((0, 0), character, size=1, prop=FontProperties(family=_CODE))
