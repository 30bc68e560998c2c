"""XOR swizzles, layouts that pass through one, and the swizzled atoms that Hopper's `wgmma` reads."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from cutlass_nb import dtypes
from cutlass_nb.errors import Error
from cutlass_nb.layout.base import MAX_OFFSET, Index, Layout, checked_index, parsed
from cutlass_nb.layout.cute import Cute, CuteLayout
from cutlass_nb.layout.int_tuples import MAX_DEPTH, IntTuple, cpp_type, int_tuple

GMMA_BASE, GMMA_SHIFT = 4, 3  # wgmma's swizzles XOR the index of a 16-byte vector with that of its 128-byte line
GMMA_MODES = {"INTER": 0, "SW32": 1, "SW64": 2, "SW128": 3}  # how many bits each mode XORs


@dataclass(frozen=True, repr=False)
class Swizzle(Cute):
    """CuTe's `Swizzle<B, M, S>`: a permutation of offsets that XORs some of their higher bits into lower ones.

    With `Swizzle(3, 3, 3)` on rows of 64 elements, the number of each 8-element vector is XORed with the number of
    its row, modulo 8. So a column of vectors is spread over all the banks. Compose it with a layout to apply it.

    Parameters
    ----------
    bits : int
        B, the number of bits that are changed.
    base : int
        M, the number of low bits that are left alone, so that vectors of 2^M elements stay whole.
    shift : int, optional
        S, how many places higher the bits that are read lie; B by default. If negative, low bits change high ones.

    Examples
    --------
    >>> cn.layout.Swizzle(3, 3, 3)(64 * np.arange(4))
    array([  0,  72, 144, 216])
    """

    bits: int
    base: int
    shift: int = None  # type: ignore[assignment]

    def __post_init__(self) -> None:
        given = (self.bits, self.base, self.bits if self.shift is None else self.shift)
        for name, value in zip(("bits", "base", "shift"), int_tuple("A swizzle", given), strict=True):
            if isinstance(value, tuple) or abs(value) > 62:
                raise Error(f"A swizzle's {name} must be an integer that counts bits, at most 62.")
            object.__setattr__(self, name, value)
        if self.bits < 0 or self.base < 0 or self.bits + self.base + abs(self.shift) > 62:
            raise Error(f"In {self}, B and M must not be negative, and B + M + |S| must be at most 62.")
        if abs(self.shift) < self.bits:
            raise Error(f"In {self}, the bits that are read overlap those that are changed. |S| must be at least B.")

    @property
    def source_mask(self) -> int:
        """The mask of the bits of an offset that the swizzle XORs into others. They stay unchanged."""
        return (2**self.bits - 1) << (self.base + max(self.shift, 0))

    @property
    def target_mask(self) -> int:
        """The mask of the bits of an offset that the swizzle may flip."""
        return (2**self.bits - 1) << (self.base - min(self.shift, 0))

    def _offset(self, offset: Index) -> Index:
        # One expression, so that NumPy reuses its temporary array.
        if self.shift < 0:
            return ((offset & self.source_mask) << -self.shift) ^ offset
        return ((offset & self.source_mask) >> self.shift) ^ offset

    def __call__(self, *offset: Index) -> Index:
        if len(offset) != 1:
            raise Error(f"{self} takes one offset. For coordinates, compose it with a layout: composition(swizzle, L).")
        return self._offset(checked_index(offset[0], MAX_OFFSET))

    @property
    def shape(self) -> IntTuple:
        return self.capacity

    @property
    def capacity(self) -> int:
        return 2 ** (self.bits + self.base + abs(self.shift))

    def to_cpp(self) -> str:
        return f"Swizzle<{self.bits}, {self.base}, {self.shift}>"

    def __str__(self) -> str:
        return f"Sw<{self.bits},{self.base},{self.shift}>"

    def __repr__(self) -> str:
        return f"Swizzle({self.bits}, {self.base}, {self.shift})"


IDENTITY = Swizzle(0, 0, 0)


@dataclass(frozen=True, repr=False)
class ComposedLayout(Cute):
    """A layout whose offsets pass through a swizzle or another layout: `outer(offset + inner(coordinate))`.

    Parameters
    ----------
    outer : Swizzle or Layout
    offset : int
        Added before `outer` is applied, in elements.
    inner : Layout
    element_bits : int, optional
        The width of an element.
    on_bytes : bool, optional
        Whether the swizzle acts on byte addresses, as TMA's and `wgmma`'s do. It needs `element_bits`. The layout's
        results still count elements, and are where the elements really are.

    Examples
    --------
    >>> rows = cn.layout.CuteLayout((8, 64), (64, 1))
    >>> cn.layout.ComposedLayout(cn.layout.Swizzle(3, 3, 3), 0, rows)(1, 0)
    72
    >>> cn.layout.ComposedLayout(cn.layout.Swizzle(3, 4, 3), 0, rows, element_bits=16, on_bytes=True)(1, 0)
    72
    """

    outer: Layout
    offset: int
    inner: Layout
    element_bits: int | None = field(default=None, kw_only=True)
    on_bytes: bool = field(default=False, kw_only=True)
    memory: str | None = field(default=None, kw_only=True, compare=False)

    def __post_init__(self) -> None:
        offset = int_tuple("An offset", self.offset)
        vars(self).update(outer=parsed(self.outer), inner=parsed(self.inner))
        if not (isinstance(self.outer, Layout) and isinstance(offset, int) and isinstance(self.inner, Layout)):
            raise Error("ComposedLayout takes a swizzle or a layout, an integer offset, and a layout.")
        object.__setattr__(self, "offset", offset)
        object.__setattr__(self, "outer", self.outer.to_cute())
        bits = self.element_bits or self.inner.element_bits
        object.__setattr__(self, "element_bits", bits and dtypes.width(bits))
        object.__setattr__(self, "memory", self.memory or self.inner.memory)
        if self._parts > MAX_DEPTH:
            raise Error(f"At most {MAX_DEPTH} layouts and swizzles can be composed into one.")
        if self.on_bytes and not (isinstance(self.outer, Swizzle) and self.element_bits):
            raise Error("Only a swizzle can act on bytes, and it needs element_bits= to find them.")
        if self._reach > MAX_OFFSET or abs(self._function._at(self._reach - 1)) > MAX_OFFSET:
            raise Error("The offsets of this composition pass 2^62, which is the limit.")
        if (least := offset + self.inner._floor) < 0 and not isinstance(self.outer, Swizzle):
            raise Error(f"{self} would give {self.outer} the negative index {least}. Add {-least} to the offset.")

    def _offset(self, *coordinate: Any, **unused: Any) -> Index:
        offset = self.inner._offset(*coordinate)
        return self._function._at(offset + self.offset if self.offset else offset)

    def _sliced(self, coordinate: Any) -> tuple[Cute, int]:
        inner, start = self.to_cute().inner._sliced(coordinate)
        return replace(self, offset=self.offset + start, inner=inner), 0

    @property
    def modes(self) -> tuple["ComposedLayout", ...]:
        """The top-level modes, each under the same `outer` and `offset`."""
        inner: Any = self.inner.to_cute()
        return tuple(replace(self, inner=mode) for mode in getattr(inner, "modes", (inner,)))

    @property
    def overhangs(self) -> tuple[str, ...]:
        return self.inner.overhangs

    def _check_int64(self) -> None:
        self.inner._check_int64()

    @cached_property
    def _function(self) -> Any:
        """`outer` as a function of offsets in elements: a swizzle of byte addresses is rescaled to the element size."""
        if not (self.on_bytes and isinstance(self.outer, Swizzle) and self.element_bits):
            return self.outer
        base = self.outer.base + 3 - (self.element_bits.bit_length() - 1)
        if self.element_bits.bit_count() != 1 or (base < 0 and self.outer.bits):
            raise Error(f"On bytes, {self.outer} would cut {self.element_bits}-bit elements apart.")
        return replace(self.outer, base=max(base, 0))

    @cached_property
    def _parts(self) -> int:
        """The number of plain layouts and swizzles that are composed in this one."""
        return sum(getattr(part, "_parts", 1) for part in (self.outer, self.inner))

    @property
    def _floor(self) -> int:
        if not isinstance(self.outer, Swizzle):
            return self.outer._floor
        return (self.offset + self.inner._floor) // self._function.size * self._function.size

    @property
    def _reach(self) -> int:
        """An upper bound, exclusive, on the values that are passed to `outer`."""
        return abs(self.offset) + self.inner.capacity

    @property
    def shape(self) -> IntTuple:
        return self.inner.shape if isinstance(self.inner, Cute) else self.inner.extent

    @property
    def capacity(self) -> int:
        """The number of elements to allocate.

        If `outer` is a swizzle, it is the inner layout's capacity (as CuTe's `cosize` is) plus the offset. Otherwise it
        is the capacity of `outer`.
        """
        return self._reach if isinstance(self.outer, Swizzle) else self.outer.capacity

    def on_elements(self) -> "ComposedLayout":
        """Returns the same layout, written with a swizzle that acts on elements and not on bytes."""
        return replace(self, outer=self._function, on_bytes=False)

    def _other_reading(self, bits: int | None = None) -> tuple[str, ...]:
        """Returns a warning, as a tuple of one string or none, if a swizzle of elements may have been meant for bytes.

        That is so for `Sw<B,4,3>`, which TMA and `wgmma` apply to byte addresses, if that would give other offsets.
        `bits` is the width of an element; `element_bits` by default.
        """
        swizzle, bits = self.outer, bits or self.element_bits
        if self.on_bytes or bits not in (4, 16, 32, 64, 128) or not isinstance(swizzle, Swizzle):
            return ()
        if (swizzle.base, swizzle.shift) != (GMMA_BASE, GMMA_SHIFT) or not 0 < swizzle.bits <= 3:
            return ()
        other = replace(self, element_bits=bits, on_bytes=True)
        indices = np.arange(min(self.size, 4096))
        if not (differing := indices[self(indices) != other(indices)]).size:
            return ()
        index = int(differing[0])
        where = tuple(map(int, np.unravel_index(index, self.extent, order="F")))
        return (
            f"{swizzle} is read here as acting on {bits}-bit elements, which puts {where} at {self(index)}. TMA and "
            f"wgmma apply it to bytes, which would put it at {other(index)}. For that reading, write {other}.",
        )

    def to_cute(self) -> Any:
        return self if isinstance(self.inner, Cute) else replace(self, inner=self.inner.to_cute())

    def to_cpp(self) -> str:
        outer, middle = self._function, cpp_type(self.offset, "")
        if self.on_bytes and not self.offset:
            outer, middle = self.outer, f"smem_ptr_flag_bits<{self.element_bits}>"
        return f"ComposedLayout<{outer.to_cpp()}, {middle}, {self.inner.to_cute().to_cpp()}>"

    def __str__(self) -> str:
        outer, middle = self._function, str(self.offset)
        if self.offset and outer == IDENTITY:
            return f"{middle} o {self.inner}"  # as the CuTe DSL prints a tensor that counts from an integer
        if self.on_bytes and not self.offset:
            outer, middle = self.outer, f"smem_ptr[{self.element_bits}b](unset)"
        return f"{f'({outer})' if isinstance(outer, ComposedLayout) else outer} o {middle} o {self.inner}"

    def __repr__(self) -> str:
        bits = f", element_bits={self.element_bits}" if self.element_bits else ""
        return f"ComposedLayout({self.outer!r}, {self.offset}, {self.inner!r}{bits}{', on_bytes=True' * self.on_bytes})"


def shifted(layout: Layout, offset: int) -> Any:
    """Returns `layout` with `offset` added to its offsets before any swizzle acts, as moving a pointer would.

    A `CuteLayout` has no place for an offset, so it becomes a `ComposedLayout` whose swizzle changes nothing.
    """
    if not isinstance(layout, ComposedLayout):
        return ComposedLayout(IDENTITY, offset, layout) if offset else layout
    if isinstance(layout.inner, ComposedLayout):
        return replace(layout, inner=shifted(layout.inner, offset))
    return replace(layout, offset=layout.offset + offset)


def gmma_atom(major: str, mode: str | int, element: Any) -> ComposedLayout:
    """Returns `GMMA::Layout_{major}_{mode}_Atom<element>`, the smallest swizzled tile that Hopper's `wgmma` reads.

    It has eight rows of 16 to 128 contiguous bytes, and its coordinates are (M or N, K). `tile_to_shape` repeats it.

    Parameters
    ----------
    major : str
        "K" or "MN": the dimension whose elements are adjacent.
    mode : str or int
        "INTER" (no swizzle), "SW32", "SW64" or "SW128"; or the bytes in a row: 16, 32, 64 or 128.
    element : dtype, str or int
        The element type, or its width in bits.

    Examples
    --------
    >>> print(cn.layout.gmma_atom("K", "SW128", "half"))
    Sw<3,4,3> o smem_ptr[16b](unset) o (8,64):(64,1)
    """
    name = str(mode).upper()
    name = "INTER" if name == "16" else f"SW{name}" if name.isdigit() else name
    if str(major).upper() not in ("K", "MN") or name not in GMMA_MODES:
        raise Error(f"An atom's major is 'K' or 'MN' and its mode one of {list(GMMA_MODES)}, not {major!r}, {mode!r}.")
    bits = dtypes.width(element)
    line = max((128 << GMMA_MODES[name]) // bits, 1)
    tile = CuteLayout((8, line), (line, 1)) if major.upper() == "K" else CuteLayout((line, 8), (1, line))
    swizzle = Swizzle(GMMA_MODES[name], GMMA_BASE, GMMA_SHIFT)
    return ComposedLayout(swizzle, 0, tile, element_bits=bits, on_bytes=True)


def ss_smem_selector(major: str, element: Any, block_mn: IntTuple, block_k: IntTuple) -> ComposedLayout:
    """Returns the `gmma_atom` that CUTLASS's Hopper kernels choose for a tile: the widest swizzle that fits in it.

    Parameters
    ----------
    major : str
        "K" or "MN": the dimension whose elements are adjacent in memory.
    element : dtype, str or int
        The element type, or its width in bits.
    block_mn, block_k : int or tuple
        The tile's size along M (or N) and along K. Of a nested size, only the first mode counts.

    Examples
    --------
    >>> print(cn.layout.ss_smem_selector("K", "half", 128, 32))
    Sw<2,4,3> o smem_ptr[16b](unset) o (8,32):(32,1)
    """
    tile = [CuteLayout(size).extent[0] for size in (block_mn, block_k)]
    for mode in reversed(GMMA_MODES):
        atom = gmma_atom(major, mode, element)
        if not any(size % math.lcm(8, part) for size, part in zip(tile, atom.extent, strict=True)):
            return atom
    raise Error(f"No wgmma atom fits a {tile[0]}×{tile[1]} tile. The smallest is {atom.extent}, and must divide it.")
