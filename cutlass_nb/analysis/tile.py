"""A layout together with the width of its elements: what an access is made to."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cutlass_nb import dtypes
from cutlass_nb.errors import Error
from cutlass_nb.layout.base import Layout, adjacent_axis
from cutlass_nb.layout.matrix import RowMajor
from cutlass_nb.layout.pitch_linear import PitchLinear, PitchLinearShape
from cutlass_nb.notation.layouts import parse

MAX_ELEMENTS = 2**20
_ELEMENT_BITS = (1, 2, 4, 8, 16, 32, 64, 128)


@dataclass(frozen=True, eq=False)
class Tile:
    layout: Layout
    bits: int
    offsets: np.ndarray
    contiguous: int  # the axis that vectors lie along

    @classmethod
    def of(cls, given: Any, dtype: Any) -> "Tile":
        """From a layout, its text, or the extent of a row-major matrix."""
        if isinstance(given, Layout | str):
            layout = _parsed(given, dtype) if isinstance(given, str) else given
        elif isinstance(given, PitchLinearShape):
            layout = PitchLinear(extent=given)
        elif isinstance(given, tuple | list | np.ndarray):
            layout = RowMajor(extent=given)  # type: ignore[arg-type]
        else:
            raise Error(f"A tile is a layout, its text, or an extent such as (128, 64), not {given!r}.")
        if layout.rank != 2:
            first = f", such as cn.layout.composition(layout, {layout.extent[:2]})" * (layout.rank > 2)
            raise Error(f"{layout} has extent {layout.extent}, but a tile has two axes. Give one matrix of it{first}.")
        if not 0 < layout.size <= MAX_ELEMENTS:
            raise Error(f"{layout} has {layout.size:,} elements. Give a tile of 1 to {MAX_ELEMENTS:,}.")
        bits, offsets = _element_bits(layout, dtype), layout.offsets()
        if offsets.min() < 0 or offsets.max() > 2**55:
            raise Error(f"{layout} has offsets from {offsets.min()} to {offsets.max()}. Keep them within 0 to 2^55.")
        return cls(layout, bits, offsets, adjacent_axis(layout))

    @property
    def row_axis(self) -> int:
        """The axis that a row runs along. A pitch-linear layout's rows are its lines."""
        return 0 if getattr(self.layout, "axes", None) == ("contiguous", "strided") else 1

    def elements_in(self, width: int) -> int:
        if 8 * width < self.bits:
            raise Error(f"A width of {width} bytes is less than one {self.bits}-bit element. Widths count bytes.")
        return 8 * width // self.bits

    def vector_starts(self, vector: int) -> np.ndarray:
        """[line, place in the line, 2]: the first coordinate of each vector of `vector` elements."""
        length, lines = self.layout.extent[self.contiguous], self.layout.extent[1 - self.contiguous]
        if length % vector:
            raise Error(
                f"{self.layout} has {length} elements along its contiguous axis, which do not divide into vectors of "
                f"{vector} ({vector * self.bits // 8} bytes). Use a narrower access, or round the tile up."
            )
        starts = np.indices((lines, length // vector)).transpose(1, 2, 0) * (1, vector)
        return starts if self.contiguous else starts[..., ::-1]


def _parsed(text: str, dtype: Any) -> Layout:
    try:
        return parse(text)
    except Error:
        return parse(text, element_bits=dtype)  # it may name a type that we do not know, such as Element


def _element_bits(layout: Layout, dtype: Any) -> int:
    if (bits := layout.element_bits if dtype is None else dtypes.width(dtype)) is None:
        raise Error(f'{layout} does not say how wide its elements are. Pass a dtype, such as "float16" or 16.')
    if getattr(layout, "on_bytes", False) and bits != layout.element_bits:
        raise Error(f"{layout} swizzles the bytes of {layout.element_bits}-bit elements, not of {bits}-bit ones.")
    if bits not in _ELEMENT_BITS:
        raise Error(f"An element has a power of two of bits, up to 128, not {bits}.")
    return bits
