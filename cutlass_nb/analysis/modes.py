"""Finding the matrix in a CuTe layout that has more modes than two, such as a tile with pipeline stages.

A mode is named by its path, as in CuTe's `get<0, 1>`: "0.1" is the second part of mode 0.
"""

import functools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from cutlass_nb.errors import Error
from cutlass_nb.layout.cute import CuteLayout, make_layout
from cutlass_nb.layout.int_tuples import leaves

Path = tuple[int, ...]

_MIN_ROWS = 8  # a smaller mode is more likely to count stages than rows
_MAX_STAGES = 16
_MMA_K_BITS = 256  # what one wgmma reads along K, whatever the type
_ROW_BITS = 1024  # one pass over the banks
_AXIS = r"\d{1,3}(?:\.\d{1,3})*(?:\+\d{1,3}(?:\.\d{1,3})*)*"


@dataclass(frozen=True)
class TileModes:
    """The modes of a CuTe `layout` that make up a tile's rows and its columns. The others index pipeline stages."""

    layout: CuteLayout
    rows: tuple[Path, ...]
    columns: tuple[Path, ...]

    @classmethod
    def chosen(cls, layout: CuteLayout, given: Any) -> "TileModes":
        """Reads a caller's choice of modes, such as (1, 2) or "0.0, 0.1+2", and checks it against the layout."""
        text = ",".join(map(str, given)) if isinstance(given, tuple | list | np.ndarray) else str(given)
        compact = re.sub(r"\s*([+,])\s*", r"\1", text.strip())
        if not (match := re.fullmatch(rf"\(?({_AXIS})[, ] ?({_AXIS})\)?", compact)):
            raise Error(
                f'{given!r:.80} does not name the modes of a tile. Give rows, then columns, as in "1, 2". '
                '"0.1" is the second part of mode 0, and "0.1+2" joins two modes into one axis.'
            )
        rows, columns = (tuple(tuple(map(int, path.split("."))) for path in axis.split("+")) for axis in match.groups())
        for one, other in combinations(sorted(rows + columns), 2):
            if other[: len(one)] == one:
                raise Error(f"Mode {_format_modes([other])} is taken twice in {text!r}. Use each mode once.")
        for path in rows + columns:
            _mode(layout, path)
        return cls(layout, rows, columns)

    @property
    def stages(self) -> tuple[Path, ...]:
        """The paths of the modes that index pipeline stages: those in neither rows nor columns, unless of size 1."""

        def unused(path: Path) -> Iterator[Path]:
            if not any(taken[: len(path)] == path for taken in self.rows + self.columns):
                yield path
            elif path not in self.rows + self.columns:
                for index in range(_mode(self.layout, path).rank):
                    yield from unused((*path, index))

        return tuple(path for path in unused(()) if _mode(self.layout, path).size > 1)

    def regrouped(self, layout: CuteLayout) -> CuteLayout:
        """Rearranges `layout`, which has the same shape as `self.layout`, into the three modes (row, column, stage)."""
        axes = ([_mode(layout, path) for path in paths] for paths in (self.rows, self.columns, self.stages))
        return make_layout(*(make_layout(*parts) if parts[1:] else [*parts, CuteLayout(1)][0] for parts in axes))

    @property
    def description(self) -> str:
        """The choice in words, such as "rows are mode 1 (128), columns mode 2 (64); mode 0 counts 3 stages"."""
        rows, columns, stages = self.regrouped(self.layout).extent
        matrix = (
            f"rows are mode {_format_modes(self.rows)} ({rows}), columns mode {_format_modes(self.columns)} ({columns})"
        )
        return matrix + (f"; mode {_format_modes(self.stages)} counts {stages} stages" if stages > 1 else "")

    def __str__(self) -> str:
        return f"{_format_modes(self.rows)}, {_format_modes(self.columns)}"


def likely_modes(layout: CuteLayout, bits: int) -> list[TileModes]:
    """The plausible choices of row and column modes for a layout of `bits`-bit elements, the most likely first."""
    large = [index for index, size in enumerate(layout.extent) if size > 1]
    pairs = combinations(large if len(large) > 1 else range(min(layout.rank, 2)), 2)
    best = _grouped_tile(layout, bits) or (_top_level_tile(layout, large, bits) if len(large) > 2 else None)
    found = [best, *(TileModes(layout, ((first,),), ((second,),)) for first, second in pairs)]
    return list(dict.fromkeys(filter(None, found)))


def _grouped_tile(layout: CuteLayout, bits: int) -> TileModes | None:
    """Recognises a tile whose rows and columns are the two parts of one mode, or returns None.

    `group_modes` makes such layouts, and so does partitioning an operand for `wgmma`, whose result is
    ((M, K) of one instruction, repeats along M, repeats along K, stages).
    """
    index = min(range(layout.rank), key=lambda each: least_stride(layout.modes[each]))
    pair, others = layout.modes[index], [mode for each, mode in enumerate(layout.modes) if each != index]
    if pair.rank != 2 or min(pair.extent) < _MIN_ROWS:
        return None
    down, across = map(least_stride, pair.modes)
    is_operand = index == 0 and pair.extent[1] * bits == _MMA_K_BITS and all(across < least_stride(m) for m in others)
    largest = max((mode.size for mode in others), default=1)
    if largest >= _MIN_ROWS and (largest > _MAX_STAGES or not (across < down or (is_operand and others[1:]))):
        return None
    rows: list[Path] = [(index, 0)]
    columns: list[Path] = [(index, 1)]
    if is_operand and others and (across, least_stride(others[0])) == (1, pair.extent[1]):  # M was sliced away
        columns.append((1,))
    elif is_operand and others[1:]:
        rows, columns = rows + [(1,)] * (others[0].size > 1), columns + [(2,)] * (others[1].size > 1)
    return TileModes(layout, tuple(rows), tuple(columns))


def _top_level_tile(layout: CuteLayout, large: list[int], bits: int) -> TileModes:
    """Guesses which top-level modes are rows and columns. `large` lists the indices of the modes larger than 1.

    One axis is the mode with the smallest stride, and the other the mode with the next smallest that is long enough to
    be rows. A mode that merely continues a short contiguous row, as when a row is split into vectors, is joined to it.
    """
    first, *rest = sorted(large, key=lambda index: least_stride(layout.modes[index]))
    row, length = [first], layout.extent[first]
    while least_stride(layout.modes[rest[0]]) == length and length * layout.extent[rest[0]] * bits <= _ROW_BITS:
        could_be_rows = layout.extent[rest[0]] >= _MIN_ROWS
        if all(layout.extent[index] < (_MAX_STAGES + 1 if could_be_rows else _MIN_ROWS) for index in rest[1:]):
            break
        length *= layout.extent[rest[0]]
        row.append(rest.pop(0))
    other = max(rest, key=lambda index: min(layout.extent[index], _MIN_ROWS))
    rows, columns = sorted([tuple((index,) for index in row), ((other,),)])
    return TileModes(layout, rows, columns)


def least_stride(mode: CuteLayout) -> float:
    """The smallest absolute stride in a mode, ignoring strides of 0 and parts of size 1. Infinity if none is left."""
    steps = zip(leaves(mode.shape), leaves(mode.stride), strict=True)
    return min((abs(stride) for size, stride in steps if size > 1 and stride), default=math.inf)


def _mode(layout: CuteLayout, path: Path) -> CuteLayout:
    """The mode of `layout` at `path`, as CuTe's `get<0, 1>(layout)` is for the path (0, 1)."""
    try:
        return functools.reduce(lambda mode, index: mode.modes[index], path, layout)
    except IndexError:
        raise Error(f"{layout} has no mode {_format_modes([path])}. Modes are counted from 0.") from None


def _format_modes(paths: Any) -> str:
    """Writes paths of modes as `modes=` takes them: [(0, 1), (2,)] becomes "0.1+2"."""
    return "+".join(".".join(map(str, path)) for path in paths)
