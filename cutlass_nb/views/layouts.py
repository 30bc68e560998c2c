"""A layout as a matrix beside its memory, and two layouts side by side."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cutlass_nb import dtypes
from cutlass_nb.errors import Error
from cutlass_nb.hardware import BANK_BYTES, BANKS, WARP_SIZE
from cutlass_nb.layout import CuteLayout, Layout, Swizzle, parse
from cutlass_nb.layout.base import ceil_div
from cutlass_nb.layout.int_tuples import leaves, wrap
from cutlass_nb.tiling import ThreadMap
from cutlass_nb.views.colours import Palette
from cutlass_nb.views.explorer import Control, Explorer, default_view
from cutlass_nb.views.formula import formula
from cutlass_nb.views.memory import memory_grid
from cutlass_nb.views.scene import MAX_CELLS, Axis, Grid, Scene

COLOURS = ("offset", "bank", "vector", "thread", "row", "column")

_LINE_BITS, _VECTOR_BITS = 8 * BANKS * BANK_BYTES, 128
_WHOLE_TENSOR = 2**14  # elements; up to this many, memory shows the other slices too
_CORNER = 64


def as_layout(given: Any, extent: Any = None, dtype: Any = None) -> Layout:
    if not isinstance(given, Layout | str):
        raise Error(f"Expected a layout or the text of one, not {given!r:.80}.")
    if isinstance(given, Layout) and extent is not None:
        raise Error(f"{given} has its extent already. extent= goes with a layout that is given as text.")
    return parse(given, extent, element_bits=dtype) if isinstance(given, str) else given


@dataclass(frozen=True)
class Face:
    """The two axes of a layout that are drawn. A layout of one axis is wrapped into rows."""

    layout: Layout
    bits: int
    threads: ThreadMap | None = None

    def __post_init__(self) -> None:
        if not self.layout.size:
            raise Error(f"{self.layout} has extent {self.layout.extent}, so there is nothing to draw.")

    @property
    def names(self) -> tuple[str, ...]:
        cute = {1: ("index",), 2: ("row", "column")}.get(self.layout.rank)
        return getattr(self.layout, "axes", cute or tuple(f"mode_{axis}" for axis in range(self.layout.rank)))

    @property
    def drawn(self) -> tuple[int, ...]:
        """The axes that run down and across."""
        if self.names == ("contiguous", "strided"):
            return (1, 0)
        return tuple(range(self.layout.rank))[slice(-2, None) if hasattr(self.layout, "axes") else slice(2)]

    @property
    def sliders(self) -> dict[str, Control]:
        sizes = {name: self.layout.extent[axis] for axis, name in enumerate(self.names) if axis not in self.drawn}
        return {name: Control(range(size), 0) for name, size in sizes.items() if size > 1}

    @property
    def whole_shape(self) -> tuple[int, ...]:
        if self.layout.rank > 1:
            return tuple(self.layout.extent[axis] for axis in self.drawn)
        size, layout = self.layout.size, self.layout
        width = 2 ** (layout.base + abs(layout.shift)) if isinstance(layout, Swizzle) else 32
        width = min(size, max(width, 2 ** (size.bit_length() // 2)) if size > 32 or width < 32 else size)
        return ceil_div(size, width), width

    @property
    def shape(self) -> tuple[int, ...]:
        whole = self.whole_shape
        return whole if math.prod(whole) <= MAX_CELLS and max(whole) <= 2**13 else tuple(min(n, _CORNER) for n in whole)

    def coordinate(self, **position: int) -> dict[str, np.ndarray]:
        down, across = np.indices(self.shape, sparse=True)
        parts = (down, across) if self.layout.rank > 1 else (down * self.whole_shape[1] + across,)
        drawn = dict(zip(self.drawn, parts, strict=True))
        return {name: drawn.get(axis, np.full((1, 1), position.get(name, 0))) for axis, name in enumerate(self.names)}

    def grid(self, title: str, colour: str, coordinate: dict[str, np.ndarray]) -> Grid:
        """Any coordinates, such as those of `self.coordinate`, with their offsets and the formula for them."""
        layout = self.layout
        empty = coordinate[self.names[0]] >= layout.extent[0] if layout.rank == 1 else False
        inside = {
            name: np.minimum(part, n - 1) for (name, part), n in zip(coordinate.items(), layout.extent, strict=True)
        }
        shape = np.broadcast_shapes(*(part.shape for part in inside.values()))
        offsets = np.broadcast_to(layout(*inside.values()), shape)
        values, (working, steps) = self._values(colour, inside, offsets), formula(layout, inside)

        fields = {**inside, **steps, "offset": offsets}
        heading = ", ".join(f"{name.replace('_', ' ')} {{{name}}}" for name in inside)
        label = "{offset}"
        if colour in ("bank", "vector", "thread"):
            fields[colour], heading = values, f"{heading}: {colour} {{{colour}}}"
            label = {"bank": "{bank}", "thread": "T{thread}"}.get(colour, label)
        y, x = self._axes()
        tooltip, faded = f"{heading}\n{working}", values < 0 if colour == "thread" else False
        return Grid(title, y, x, np.broadcast_to(values, shape), fields, label, tooltip, "offset", empty, faded)

    def _axes(self) -> list[Axis]:
        if self.layout.rank == 1:
            return [Axis("index", step=self.whole_shape[1]), Axis("plus")]
        # A rule marks where a nested mode's last leaf moves on.
        modes = [leaves(mode) for mode in wrap(getattr(self.layout, "shape", self.layout.extent))]
        rules = [math.prod([size for size in mode if size > 1][:-1]) for mode in modes]
        return [Axis(self.names[axis].replace("_", " "), rule=rules[axis] * (rules[axis] > 1)) for axis in self.drawn]

    def _values(self, colour: str, coordinate: dict[str, np.ndarray], offsets: np.ndarray) -> np.ndarray:
        parts = list(coordinate.values())
        down, across = (parts[axis] for axis in self.drawn) if len(parts) > 1 else divmod(parts[0], self.whole_shape[1])
        if colour == "thread":
            return self._thread(down, across)
        if colour in ("bank", "vector"):
            return (
                offsets % _LINE_BITS * self.bits % _LINE_BITS // (8 * BANK_BYTES if colour == "bank" else _VECTOR_BITS)
            )
        return {"offset": offsets, "row": down, "column": across}[colour]

    def _thread(self, down: np.ndarray, across: np.ndarray) -> np.ndarray:
        """Who copies each element: by the thread map, repeated, or else one warp in 16-byte vectors. -1 is nobody."""
        corner = self.layout(
            *(np.minimum(part, n - 1) for part, n in zip(self.coordinate().values(), self.layout.extent, strict=True))
        )
        adjacent = [np.count_nonzero(np.diff(np.broadcast_to(corner, self.shape), axis=axis) == 1) for axis in (0, 1)]
        contiguous, strided, length = (
            (down, across, self.shape[0]) if adjacent[0] > adjacent[1] else (across, down, self.shape[1])
        )
        if self.threads is None:
            vector = math.gcd(length, max(_VECTOR_BITS // self.bits, 1))
            return (strided * length + contiguous) // vector % WARP_SIZE
        touched = self.threads.element_coordinates
        owner = np.full(np.maximum(touched.max(axis=(0, 1, 2)) + 1, self.threads.shape), -1)
        owner[touched[..., 0], touched[..., 1]] = np.arange(self.threads.threads)[:, None]
        return owner[contiguous % self.threads.shape[0], strided % self.threads.shape[1]]

    def palette(self, colour: str, *grids: Grid) -> Palette:
        low, high = min(int(grid.colour.min()) for grid in grids), max(int(grid.colour.max()) for grid in grids)
        if colour == "bank":
            return Palette(f"bank, for {self.bits}-bit elements", BANKS - 1)
        if colour == "vector":
            return Palette(f"16-byte vector of a 128-byte line, for {self.bits}-bit elements", 7, categorical=True)
        if colour == "thread":
            return Palette("thread" if self.threads else "lane, as one warp copies vectors", high, categorical=True)
        axis = self._axes()[colour == "column"].name
        return Palette("offset" if colour == "offset" else axis if self.layout.rank > 1 else colour, high, min(low, 0))

    def memory(self, matrix: Grid, colour: str, position: dict[str, int]) -> Grid:
        """Wrapped into a multiple of 128 bytes, so that a column is one bank."""
        layout, whole = self.layout, self.shape == self.whole_shape
        source, changes = matrix, {"tooltip": ""}
        if self.sliders and layout.size <= _WHOLE_TENSOR:
            everywhere = dict(zip(self.names, np.indices(layout.extent).reshape(layout.rank, 1, -1), strict=True))
            here = np.all([everywhere[name] == position.get(name, 0) for name in self.sliders], axis=0)
            source, changes = replace(self.grid("", colour, everywhere), faded=~here), {}
        size = layout.capacity if whole and source.colour.size >= layout.size else 0
        span = min(max(size, int(source.fields["offset"].max()) + 1), 4 * source.colour.size)

        line = max(_LINE_BITS // self.bits, 1)
        while span > 2 * line * line:
            line *= 2
        if colour not in ("bank", "vector") and span <= 128:
            line = min(line, span if span <= 16 else 8 if span <= 64 else 16)
        label = ",".join(f"{{{self.names[axis]}}}" for axis in sorted(self.drawn))
        caption = f"Its memory, {line} elements to a line" + (", with the other slices faded." if not changes else ".")
        rule = _VECTOR_BITS // self.bits if colour == "vector" and self.bits < _VECTOR_BITS else 0
        return memory_grid(source, caption, line, size, rule, label=label, **changes)

    def notes(self) -> list[str]:
        corner = f"Only the first {'×'.join(map(str, self.shape))} are drawn. The limit is {MAX_CELLS:,} cells."
        return [*self.layout.warnings, *([corner] if self.shape != self.whole_shape else [])]


def _face(layout: Layout, dtype: Any, threads: Any = None) -> Face:
    if not isinstance(threads, ThreadMap | None):
        raise Error(f"threads must be a thread map from cn.tiling, not {threads!r:.80}.")
    return Face(layout, (layout.element_bits or 32) if dtype is None else dtypes.width(dtype), threads)


def layout_scene(face: Face, colour: str, title: str | None = None, **position: int) -> Scene:
    layout = face.layout
    where = "".join(f", {name.replace('_', ' ')} = {position.get(name, 0)}" for name in face.sliders)
    matrix = face.grid(f"The {'matrix' if layout.rank > 1 else 'indices'}{where}.", colour, face.coordinate(**position))
    memory = face.memory(matrix, colour, position)
    (rows, columns), (lines, line) = matrix.shape, memory.shape
    beside = columns + line <= 32 or (2 * rows >= columns and 2 * lines >= line)
    size = f"{'×'.join(map(str, layout.extent))} elements in a capacity of {layout.capacity:,}"
    return Scene(
        f"{layout}: {size}" if title is None else str(title),
        [[matrix, memory]] if beside else [[matrix], [memory]],
        face.palette(colour, matrix, replace(memory, colour=memory.colour[~memory.mask("empty")][None])),
        face.notes() + _thread_value_offer(layout),
    )


def _thread_value_offer(layout: Layout) -> list[str]:
    if not isinstance(layout, CuteLayout) or layout.rank != 2 or layout.extent[0] not in (8, 32, 128, 256):
        return []
    if not isinstance(layout.shape[0], tuple) or layout.capacity != layout.size:
        return []
    return ["If this maps (thread, value) to a matrix, cn.views.thread_values(layout, extent) draws it on that matrix."]


@default_view.register(Layout)
@default_view.register(str)
def layout(
    layout: Layout | str, dtype: Any = None, extent: Any = None, threads: Any = None, title: str | None = None
) -> Explorer:
    """The matrix beside its memory. Axes after the two that are drawn become sliders.

    `dtype` (32 bits, unless the layout knows) places the banks and vectors; `threads` is a thread map to colour by.
    """
    face = _face(as_layout(layout, extent, dtype), dtype, threads)
    controls = {"colour": Control(COLOURS, "offset" if threads is None else "thread"), **face.sliders}
    return Explorer(lambda colour, **position: layout_scene(face, colour, title, **position), controls)


def compare(first: Layout | str, second: Layout | str, dtype: Any = None, extent: Any = None) -> Explorer:
    """Two layouts side by side. Hovering lights the same coordinate, or the same offset, in both."""
    faces = [
        _face(as_layout(each, extent if isinstance(each, str) else None, dtype), dtype) for each in (first, second)
    ]
    bits = next((face.bits for face in faces if face.layout.element_bits), faces[0].bits)
    faces = [replace(face, bits=bits) for face in faces]
    left, right = faces
    alike = left.layout.extent == right.layout.extent and left.drawn == right.drawn

    def build(colour: str, link: str, **position: int) -> Scene:
        grids = []
        for face in faces:
            at = position if face is left or (alike and face.names == left.names) else {}
            grid = face.grid(str(face.layout), colour, face.coordinate(**at))
            down, across = np.indices(grid.shape, sparse=True)
            place = {"place": down * 2**13 + across}
            grids.append(replace(grid, fields={**grid.fields, **place}, link="place" if link == "coordinate" else link))
        title = f"Extents {left.layout.extent} and {right.layout.extent}"
        if alike:
            moved = grids[0].fields["offset"] != grids[1].fields["offset"]
            drawn = " drawn" * (moved.size < left.layout.size)
            title = f"{np.count_nonzero(moved):,} of the {moved.size:,} elements{drawn} have different offsets"
            title = title if moved.any() else f"All {moved.size:,} elements{drawn} have the same offset in both"
        wide = sum(grid.shape[1] for grid in grids) > 48 and all(2 * g.shape[0] <= g.shape[1] for g in grids)
        notes = [note for face in faces for note in face.notes()]
        return Scene(title, [[grid] for grid in grids] if wide else [grids], left.palette(colour, *grids), notes)

    links = Control(["coordinate", "offset"], "coordinate")
    return Explorer(build, {"colour": Control(COLOURS, "offset"), "link": links, **left.sliders})
