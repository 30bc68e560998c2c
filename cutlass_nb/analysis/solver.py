"""The search for a swizzle or a padding that clears a tile's bank conflicts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from cutlass_nb.analysis.accesses import BrokenVector, WarpRequests, as_access
from cutlass_nb.analysis.cost import Conflicts
from cutlass_nb.analysis.tile import Tile
from cutlass_nb.errors import Error
from cutlass_nb.hardware.banks import BANK_BYTES, BANKS
from cutlass_nb.layout.base import Layout
from cutlass_nb.layout.cute import CuteLayout
from cutlass_nb.layout.int_tuples import leaves
from cutlass_nb.layout.matrix import ColumnMajor, RowMajor
from cutlass_nb.layout.pitch_linear import PitchLinear
from cutlass_nb.layout.swizzle import ComposedLayout, Swizzle

MAX_BYTES = 256 * 1024  # more than any chip's shared memory
_METHODS = ("swizzle", "padding")


@dataclass(frozen=True, repr=False)
class Solution:
    """The best layout found, with the `conflicts` of each access to it.

    `swizzle` acts on element offsets and `padding` is the elements added to each line; at most one of them is set.
    """

    layout: Layout
    swizzle: Swizzle | None
    padding: int
    conflicts: tuple[Conflicts, ...] = field(compare=False)

    @property
    def solved(self) -> bool:
        """Whether no access has a conflict left."""
        return all(each.ways == 1 for each in self.conflicts)

    @property
    def cpp(self) -> str:
        """A declaration of the layout, to follow `using namespace cute`."""
        note = ""
        if isinstance(self.layout, ComposedLayout) and self.layout.on_bytes and not self.layout.offset:
            note = f"  // swizzles bytes: give it to make_tensor, with smem aligned to {self.layout.outer.size}"
        try:
            return f"using SmemLayout = {self.layout.to_cute().to_cpp()};{note}"
        except Error:  # a CUTLASS 2.x layout that CuTe cannot express
            if not (self.swizzle and isinstance(self.layout, ComposedLayout)):
                return f"using SmemLayout = {self.layout.to_cpp()};"
            return f"using SmemSwizzle = {self.swizzle.to_cpp()};  // call it on each offset of {self.layout.inner}"

    def __repr__(self) -> str:
        if self.swizzle:
            change = f"Swizzle<{self.swizzle.bits},{self.swizzle.base},{self.swizzle.shift}>"
        else:
            change = f"a padding of {self.padding} element(s) a line" if self.padding else "no swizzle or padding"
        verdict = "Conflict-free" if self.solved else "Nothing tried clears every conflict. The fewest wavefronts come"
        costs = [f"  {each.access}: {each.summary()}" for each in self.conflicts]
        return "\n".join([f"{verdict} with {change}:", *costs, *self.layout._hazards(), self.cpp])


def solve(tile: Any, accesses: Any, dtype: Any = None, *, method: str | None = None) -> Solution:
    """The simplest layout of a tile on which no access has a bank conflict or, failing that, the cheapest.

    It tries the tile as it is, then swizzles from the fewest bits up, then paddings from the smallest up. `method`
    keeps it to "swizzle" or "padding". If the tile has a CuTe swizzle already, the candidates replace that one.
    """
    if method not in (None, *_METHODS):
        raise Error(f'method is "swizzle", "padding" or None for both, not {method!r}.')
    start = Tile.of(tile, dtype)
    if (size := start.layout.size * start.bits // 8) > MAX_BYTES:
        raise Error(f"The tile takes {size:,} bytes, more than any GPU's shared memory. Solve for one stage or atom.")
    made = _all_requests(accesses, start)

    best, fewest, refusal = None, np.inf, None
    for candidate, offsets in _candidates(start, max(each.width for each in made), [method] if method else _METHODS):
        try:
            costs = tuple(Conflicts(each, candidate.layout, offsets) for each in made)
        except BrokenVector as error:
            refusal = refusal or error
            continue
        if (wavefronts := sum(cost.wavefronts for cost in costs)) < fewest:
            best, fewest = replace(candidate, conflicts=costs), wavefronts
            if best.solved:
                break
    if best is None:
        raise Error(f"Nothing tried keeps the vectors whole. {refusal}")
    if best.swizzle and best.layout is not start.layout:
        best = replace(best, layout=sliceable(best.layout, start.layout, start.bits))
    return best


def assert_conflict_free(layout: Any, accesses: Any, dtype: Any = None) -> None:
    """Raises an `AssertionError` that shows the collisions and a fix, if any of the accesses has a bank conflict."""
    __tracebackhide__ = True
    tile = Tile.of(layout, dtype)
    costs = [Conflicts(each, tile.layout, tile.offsets) for each in _all_requests(accesses, tile)]
    if report := [repr(cost) for cost in costs if cost.ways > 1]:
        if tile.layout.size * tile.bits // 8 <= MAX_BYTES:
            report.append(repr(solve(tile.layout, [cost.access for cost in costs], tile.bits)))
        raise AssertionError("\n".join(report))


def sliceable(layout: Any, given: Layout, bits: int) -> ComposedLayout:
    """Rewrites a layout that swizzles element offsets so that it swizzles bytes, where CuTe needs that.

    CuTe can slice a swizzle on elements only if the strides are powers of two; otherwise it fails to compile, or gives
    wrong addresses. A swizzle on bytes lives in the tensor's pointer, and slices safely. That form is also kept if
    `given`, the layout that is being replaced, had it.
    """
    try:
        inner = layout.inner.to_cute()
    except Error:
        return layout
    regular = isinstance(inner, CuteLayout) and all(step.bit_count() <= 1 for step in leaves(inner.stride))
    if regular and inner.capacity % layout.outer.size == 0 and not getattr(given, "on_bytes", False):
        return layout
    swizzle = replace(layout.outer, base=layout.outer.base + bits.bit_length() - 4)
    return ComposedLayout(swizzle, 0, layout.inner, element_bits=bits, on_bytes=True)


def _all_requests(accesses: Any, tile: Tile) -> list[WarpRequests]:
    several = np.iterable(accesses) and not isinstance(accesses, str | np.ndarray)
    if not (made := [WarpRequests(as_access(each), tile) for each in (accesses if several else [accesses])]):
        raise Error('There are no accesses. Give the kernel\'s, such as ["row.store.16B", "ldmatrix.x4"].')
    return made


def _candidates(tile: Tile, width: int, methods: Sequence[str]) -> Iterator[tuple[Solution, np.ndarray]]:
    """Layouts with their offsets, simplest first."""
    plain, offsets = tile.layout, tile.offsets
    if isinstance(plain, ComposedLayout) and isinstance(own := plain.on_elements().outer, Swizzle):
        yield Solution(plain, own, 0, ()), offsets
        if plain.inner._floor >= 0:
            plain = plain.inner
            offsets = plain.offsets()
    yield Solution(plain, None, 0, ()), offsets
    if "swizzle" in methods:
        last = int(offsets.max())  # C++ allocates the cosize, which leaves out any padding of the last line
        for swizzle in _swizzles(tile, width, last):
            if (moved := swizzle(offsets)).max() <= last:
                swizzled = ComposedLayout(swizzle, 0, plain, element_bits=tile.layout.element_bits)
                yield Solution(swizzled, swizzle, 0, ()), moved
    if "padding" in methods:
        yield from _paddings(tile, width, plain, offsets)


def _swizzles(tile: Tile, width: int, last_offset: int) -> Iterator[Swizzle]:
    """Those that change only the bits that choose a bank. Changing lower bits splits vectors; higher ones, nothing."""
    low, high = (tile.elements_in(size).bit_length() - 1 for size in (max(width, BANK_BYTES), BANKS * BANK_BYTES))
    for bits in range(1, high - low + 1):
        for base in reversed(range(low, high - bits + 1)):
            for shift in range(bits, last_offset.bit_length() - base - bits + 1):
                yield Swizzle(bits, base, shift)


def _paddings(tile: Tile, width: int, plain: Layout, offsets: np.ndarray) -> Iterator[tuple[Solution, np.ndarray]]:
    """Every longer pitch that keeps lines aligned, until the banks come round. Only evenly spaced lines have one."""
    lines = offsets if tile.contiguous else offsets.T
    line, place = np.indices(lines.shape)
    pitch = int(lines[1, 0]) if len(lines) > 1 else 0
    if pitch < lines.shape[1] or (lines != line * pitch + place).any():
        return
    vector = tile.elements_in(width)
    for longer in range((pitch // vector + 1) * vector, pitch + tile.elements_in(BANKS * BANK_BYTES), vector):
        padded: Layout
        if type(plain) in (RowMajor, ColumnMajor, PitchLinear):
            padded = type(plain)(extent=plain.extent, stride=(longer,))  # type: ignore[call-arg]
        else:
            stride = (longer, 1) if tile.contiguous else (1, longer)
            padded = CuteLayout(plain.extent, stride, element_bits=tile.layout.element_bits)
        yield Solution(padded, None, longer - pitch, ()), padded.offsets()
