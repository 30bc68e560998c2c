"""Converts scenes and listings to what the scripts in frontend/ take: JSON, with arrays as little-endian bytes."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from cutlass_nb.views.colours import FADE, Palette, theme_called
from cutlass_nb.views.pictures.listing import HEADINGS, LEGEND
from cutlass_nb.views.pictures.profiles import Annotated
from cutlass_nb.views.scene import Grid, Scene, cell_sizes, printable

_TYPES = {"Uint8": "u1", "Int16": "<i2", "Int32": "<i4"}


def encode(scene: Scene) -> dict[str, Any]:
    """The scene as scene.js takes it, with each grid's cell size and colour indices worked out."""
    palette = scene.palette
    legend = {"caption": palette.caption, "keys": palette.keys, "categorical": palette.categorical}
    rows = [_row(row, palette) for row in scene.rows]
    content = {"lead": scene.lead, "title": scene.title, "notes": scene.note_lines, "rows": rows, "fade": FADE}
    return sanitised(content | {"palette": {"table": palette.table.tolist(), **legend}})


def encode_listing(view: Annotated) -> dict[str, Any]:
    """A profile's annotated source as listing.js takes it. Each row lists the traced memory accesses that the user can
    draw by clicking on it.
    """
    pairs = zip(view.listing.rows, view.opens, strict=True)
    rows = [{**vars(row), "heat": row.heat, "opens": opens} for row, opens in pairs]
    return sanitised({**vars(view.listing), "rows": rows, "headings": HEADINGS, "legend": LEGEND})


def encode_themes(fixed: str | None) -> dict[str, Any]:
    """The colours to use on a "light" and on a "dark" page. If `fixed` is "light" or "dark", both get that theme."""
    return {mode: asdict(theme_called(fixed if fixed and fixed != "neutral" else mode)) for mode in ("light", "dark")}


def sanitised(content: Any) -> Any:
    """A copy of nested lists and dictionaries in which every string can be written as UTF-8."""
    if isinstance(content, dict):
        return {name: sanitised(value) for name, value in content.items()}
    if isinstance(content, list | tuple):
        return [sanitised(value) for value in content]
    return printable(content) if isinstance(content, str) else content


def _row(row: Sequence[Grid], palette: Palette) -> list[dict[str, Any]]:
    """Encodes grids that lie side by side, with the cell size and margins of each. If every x axis's name fits to the
    left of its ticks, the top margin is reduced to one line.
    """
    compact = all(6.5 * len(grid.x.name) < grid.margin[0] - 5 for grid in row)
    return [
        _grid(grid, palette) | {"cell": cell, "margin": (grid.margin[0], 18) if compact else grid.margin}
        for grid, cell in zip(row, cell_sizes(row), strict=True)
    ]


def _grid(grid: Grid, palette: Palette) -> dict[str, Any]:
    masks = {name: _array(np.asarray(getattr(grid, name))) for name in ("empty", "faded", "marked")}
    return {
        **{name: getattr(grid, name) for name in ("title", "label", "tooltip", "link", "shape")},
        **masks,
        "y": asdict(grid.y),
        "x": asdict(grid.x),
        "words": {name: list(words) for name, words in grid.words.items()},
        "colour": _array(palette.index(grid.colour)),
        "fields": {name: _array(values) for name, values in grid.fields.items()},
    }


def _array(values: np.ndarray) -> dict[str, Any]:
    """Packs an integer array as {"type", "shape", "data"}, in the narrowest JavaScript typed array that holds it."""
    values = np.atleast_2d(values)
    low, high = int(values.min()), int(values.max())
    fitting = (name for name, code in _TYPES.items() if np.iinfo(code).min <= low and high <= np.iinfo(code).max)
    name = next(fitting, "Float64")
    return {"type": name, "shape": values.shape, "data": values.astype(_TYPES.get(name, "<f8")).tobytes()}
