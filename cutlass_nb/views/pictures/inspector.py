"""Paste a layout: its picture, its other spellings, its conflicts and their fix."""

import functools
import math
import re
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cutlass_nb import analysis
from cutlass_nb.analysis.tile import Tile
from cutlass_nb.errors import Error
from cutlass_nb.layout import Layout, composition, parse
from cutlass_nb.layout.cute import Cute
from cutlass_nb.views.explorer import Control, Explorer
from cutlass_nb.views.pictures.conflicts import conflict_scene
from cutlass_nb.views.pictures.layouts import layout_scene
from cutlass_nb.views.pictures.slices import COLOURS, LayoutSlice
from cutlass_nb.views.scene import Scene

_MOST_ANALYSED = 2**15  # elements; the solver answers for so many between two keystrokes
_MOST_ACCESSES = 8


@dataclass(frozen=True)
class _Report:
    part: LayoutSlice
    lines: list[str]
    worst: analysis.Conflicts | None = None
    fixed: analysis.Conflicts | None = None  # the same access, on the solver's layout


def inspector(text: str = "sA: (_16,_64):(_64,_1)", dtype: Any = "half", extent: Any = None) -> Explorer:
    """A box to paste any layout into. `step` goes through its slices, or through the requests of its worst access."""

    @functools.lru_cache(maxsize=2)
    def report(layout: str, extent: str, element: str, accesses: str) -> _Report:
        with warnings.catch_warnings(action="ignore"):  # the scene's notes repeat them
            size = read_integers(extent)
            parsed = parse(layout, size)
            if parsed.element_bits is None and element.strip():
                parsed = parse(layout, size, element_bits=element)
        return _analysed(LayoutSlice.of(parsed, parsed.element_bits or element.strip() or None), accesses)

    def build(layout: str, extent: str, element: str, accesses: str, picture: str, colour: str, step: int) -> Scene:
        found = report(layout, extent, element, accesses)
        access = {"layout": None, "conflicts": found.worst, "fix": found.fixed}[picture]
        if access:
            steps = len(access.addresses)
            scene = conflict_scene(access, (access.worst + min(step, steps - 1)) % steps)
        else:
            sizes = {name: len(control.options or ()) for name, control in found.part.sliders.items()}
            steps = min(math.prod(sizes.values()), 2**31 - 1)
            position = np.unravel_index(min(step, steps - 1), list(sizes.values())) if sizes else ()
            scene = layout_scene(found.part, colour, None, **dict(zip(sizes, map(int, position), strict=True)))
        return replace(scene, notes=[*scene.notes, *found.lines], steps=steps)

    controls = {
        "layout": Control(None, str(text), "as C++, CuTe, MLIR or Triton spell it", wide=True),
        "extent": Control(None, "" if extent is None else str(extent), "if it has none: 16x64"),
        "element": Control(None, "" if dtype is None else str(getattr(dtype, "__name__", dtype)), "half, int8, 32"),
        "accesses": Control(None, "", "row.store.16B, ldmatrix.x4"),
        "picture": Control(["layout", "conflicts", "fix"], "layout"),
        "colour": Control(COLOURS, "vector"),
    }
    return Explorer(build, controls, playable=True)


def read_integers(text: str) -> tuple[int, ...] | None:
    """An extent as people type it: 16x64, 16 64 or (16, 64). None if the text is blank."""
    if not re.fullmatch(r"\s*|[(\[\s]*\d{1,19}([\s,xX×]+\d{1,19})*[,)\]\s]*", text[:200]):
        raise Error(f"Expected whole numbers, as in 16x64, not {text!r:.80}.")
    return tuple(map(int, re.findall(r"\d+", text[:200]))) or None


def _analysed(part: LayoutSlice, accesses: str) -> _Report:
    lines = _spellings(part.layout)
    if len(names := re.findall(r"[^\s,;'\"\[\]]+", accesses)) > _MOST_ACCESSES:
        raise Error(f"Give at most {_MOST_ACCESSES} accesses.")
    try:
        tile = _first_matrix(part.layout)
        costs = [analysis.conflicts(tile, name, part.bits) for name in names or _usual_accesses(tile, part.bits)]
        fix = analysis.solve(tile, [cost.access for cost in costs], part.bits)
    except Error as error:
        return _Report(part, [*lines, f"Conflicts are not counted. {error}"])
    which = " to its first two modes" * (part.layout.rank > 2)
    lines += [f"Accesses{which}, with {part.bits}-bit elements:", *(f"  {c.access}: {c.summary()}" for c in costs)]
    worst = max(range(len(costs)), key=lambda place: costs[place].ways)
    lines += repr(fix).replace("\nusing", "\n  using").splitlines() if costs[worst].ways > 1 else []
    return _Report(part, lines, costs[worst], fix.conflicts[worst])


def _spellings(layout: Layout) -> list[str]:
    try:
        cute = layout.to_cute()
    except Error as error:
        return ["In C++:", f"  {layout.to_cpp()}", str(error)]
    return ["In CuTe, and in C++:", *dict.fromkeys(f"  {text}" for text in (cute, layout.to_cpp(), cute.to_cpp()))]


def _first_matrix(layout: Layout) -> Layout:
    if isinstance(layout, Cute) and layout.rank > 2:
        layout = composition(layout, layout.extent[:2])
    if layout.size > _MOST_ANALYSED:
        raise Error(f"The inspector does that for up to {_MOST_ANALYSED:,} elements, and cn.analysis for more.")
    return layout


def _usual_accesses(layout: Layout, bits: int) -> list[str]:
    """How a GEMM fills and reads an operand of narrow elements, if the tile allows that; else a row and a column."""
    tile = Tile.of(layout, bits)
    length, lines = layout.extent[tile.contiguous], layout.extent[1 - tile.contiguous]
    if bits > 16 or length * bits % 128 or lines % 8:
        return ["row", "column"]
    return [f"{'row' if tile.contiguous == tile.row_axis else 'column'}.store.16B", "ldmatrix.x4"]
