"""A layout as a matrix beside its memory, and two layouts side by side."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from cutlass_nb.layout import CuteLayout, Layout
from cutlass_nb.views.explorer import Control, Explorer, default_view
from cutlass_nb.views.pictures.face import COLOURS, Face, as_layout
from cutlass_nb.views.scene import Scene, count


def layout_scene(face: Face, colour: str, title: str | None = None, **position: int) -> Scene:
    layout = face.layout
    where = ", ".join(f"{name.replace('_', ' ')} = {position.get(name, 0)}" for name in face.sliders)
    caption = f"At {where}." if where else "The matrix." if layout.rank > 1 else "The indices."
    matrix = face.grid(caption, colour, face.coordinate(**position))
    memory = face.memory(matrix, colour, position)
    (rows, columns), (lines, line) = matrix.shape, memory.shape
    beside = columns + line <= 32 or (2 * rows >= columns and 2 * lines >= line and not 16 < columns <= 32)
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
    face = Face.of(as_layout(layout, extent, dtype), dtype, threads)
    controls = {"colour": Control(COLOURS, "offset" if threads is None else "thread"), **face.sliders}
    return Explorer(lambda colour, **position: layout_scene(face, colour, title, **position), controls)


def compare(first: Layout | str, second: Layout | str, dtype: Any = None, extent: Any = None) -> Explorer:
    """Two layouts side by side. Hovering lights the same coordinate, or the same offset, in both."""
    layouts = [as_layout(each, extent if isinstance(each, str) else None, dtype) for each in (first, second)]
    faces = [Face.of(each, dtype) for each in layouts]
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
        whole = all(math.prod(grid.shape) == face.layout.size for grid, face in zip(grids, faces, strict=True))
        if alike or link == "offset":
            summary = _shared_offsets if link == "offset" else _moved_elements
            title = summary(grids[0].fields["offset"], grids[1].fields["offset"], "" if whole else " drawn")
        wide = sum(grid.shape[1] for grid in grids) > 48 and all(2 * g.shape[0] <= g.shape[1] for g in grids)
        notes = [note for face in faces for note in face.notes()]
        return Scene(title, [[grid] for grid in grids] if wide else [grids], left.palette(colour, *grids), notes)

    links = Control(["coordinate", "offset"], "coordinate")
    return Explorer(build, {"colour": Control(COLOURS, "offset"), "link": links, **left.sliders})


def _moved_elements(first: np.ndarray, second: np.ndarray, drawn: str) -> str:
    if moved := np.count_nonzero(first != second):
        return f"{moved:,} of the {first.size:,} elements{drawn} have different offsets"
    return f"All {first.size:,} elements{drawn} have the same offset in both"


def _shared_offsets(first: np.ndarray, second: np.ndarray, drawn: str) -> str:
    shared, either = np.intersect1d(first, second).size, np.union1d(first, second).size
    if shared == either:
        return f"Both reach the same {count(shared, 'offset')}{drawn}"
    return f"Of the {either:,} offsets{drawn}, both reach {shared:,}"
