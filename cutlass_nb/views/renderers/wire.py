"""A scene as canvas.js takes it: JSON, with arrays as little-endian bytes."""

from dataclasses import asdict
from typing import Any

import numpy as np

from cutlass_nb.views.colours import FADE, THEMES, Palette, theme_called
from cutlass_nb.views.pictures.listing import HEADINGS, LEGEND
from cutlass_nb.views.pictures.profiles import Annotated
from cutlass_nb.views.scene import Grid, Scene, cell_sizes

_TYPES = {"Uint8": "u1", "Int16": "<i2", "Int32": "<i4"}


def encode(scene: Scene, theme: str | None = None) -> dict[str, Any]:
    palette = scene.palette
    return {
        "title": scene.title,
        "notes": scene.note_lines,
        "rows": [[_grid(*each, palette) for each in zip(row, cell_sizes(row), strict=True)] for row in scene.rows],
        "palette": {
            "table": palette.table.tolist(),
            "caption": palette.caption,
            "keys": palette.keys,
            "categorical": palette.categorical,
        },
        "themes": _themes(theme),
        "fade": FADE,
    }


def encode_listing(view: Annotated, theme: str | None = None) -> dict[str, Any]:
    pairs = zip(view.listing.rows, view.opens, strict=True)
    rows = [{**vars(row), "heat": row.heat, "opens": opens} for row, opens in pairs]
    return {**vars(view.listing), "rows": rows, "headings": HEADINGS, "legend": LEGEND, "themes": _themes(theme)}


def _themes(fixed: str | None) -> dict[str, Any]:
    return {name: asdict(theme_called(fixed or name)) for name in THEMES}


def _grid(grid: Grid, cell: tuple[float, float], palette: Palette) -> dict[str, Any]:
    masks = {name: _array(np.asarray(getattr(grid, name))) for name in ("empty", "faded", "marked")}
    return {
        **{name: getattr(grid, name) for name in ("title", "label", "tooltip", "link", "shape", "margin")},
        **masks,
        "y": asdict(grid.y),
        "x": asdict(grid.x),
        "cell": cell,
        "colour": _array(palette.index(grid.colour)),
        "fields": {name: _array(values) for name, values in grid.fields.items()},
    }


def _array(values: np.ndarray) -> dict[str, Any]:
    """In the narrowest type that holds it, and not broadcast."""
    values = np.atleast_2d(values)
    low, high = int(values.min()), int(values.max())
    fitting = (name for name, code in _TYPES.items() if np.iinfo(code).min <= low and high <= np.iinfo(code).max)
    name = next(fitting, "Float64")
    return {"type": name, "shape": values.shape, "data": values.astype(_TYPES.get(name, "<f8")).tobytes()}
