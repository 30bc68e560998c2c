"""Linear memory as a grid, wrapped into lines."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cutlass_nb.layout.base import ceil_div
from cutlass_nb.views.scene import Axis, Grid


def memory_grid(matrix: Grid, title: str, line: int, size: int, rule: int = 0, **changes: Any) -> Grid:
    """The cells of `matrix`, each moved to its field "offset", in at least `size` cells that wrap every `line`."""
    filled = ~matrix.mask("empty")
    offsets = np.broadcast_to(matrix.fields["offset"], matrix.shape)[filled]
    start = min(0, int(offsets.min()) // line * line)
    shape = (ceil_div(max(size, int(offsets.max()) + 1) - start, line), line)
    owner = np.full(shape, -1)
    owner.flat[offsets[::-1] - start] = np.flatnonzero(filled)[::-1]  # of several elements at one offset, the first

    def moved(values: Any) -> np.ndarray:
        return np.broadcast_to(values, matrix.shape).ravel()[owner] if np.ndim(values) else values

    fields: Mapping[str, np.ndarray] = {name: moved(values) for name, values in matrix.fields.items()}
    details: dict[str, Any] = {"label": matrix.label, "tooltip": matrix.tooltip, "faded": moved(matrix.faded)} | changes
    details.setdefault("marked", moved(matrix.marked) & (owner >= 0))
    y, x = Axis("offset", step=line, start=start), Axis("plus", rule=rule)
    return Grid(title, y, x, moved(matrix.colour), fields, link=matrix.link, empty=owner < 0, **details)
