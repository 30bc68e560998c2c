"""Finds the CuTe layout that has a given table of offsets. Every guess is checked against the whole table."""

import numpy as np

from cutlass_nb.errors import Error
from cutlass_nb.layout.base import Layout
from cutlass_nb.layout.cute import CuteLayout, flat_layout, make_layout
from cutlass_nb.layout.swizzle import ComposedLayout, Swizzle


class FormulaLayout(Layout):
    """A layout that is given by a formula or a table rather than by a shape and a stride, so `to_cute` must search."""

    def to_cute(self) -> Layout:
        table = self.offsets()
        if table.size == 0:
            raise Error(f"{self} has extent {self.extent}, and a CuTe layout cannot be empty.")
        found = self._guess_cute(table)
        if found is None or not np.array_equal(found.offsets(), table):
            raise Error(
                f"No shape and stride, swizzled or not, was found for {self} with extent {self.extent}: "
                f"{_obstacle(table)}. Try an extent that holds its pattern a whole number of times."
            )
        return found

    def _guess_cute(self, table: np.ndarray) -> Layout | None:
        """Returns a CuTe layout that may have the offsets in `table`, or None. It tries strides, then swizzles."""
        return fit_strides(table) or fit_swizzles(table)


def _edges(table: np.ndarray) -> list[np.ndarray]:
    """Returns a 1-D slice of `table` through its origin for each axis: `[table[:, 0], table[0, :]]` in 2-D."""
    return [np.moveaxis(table, axis, -1)[(0,) * (table.ndim - 1)] for axis in range(table.ndim)]


def _fit_mode(edge: np.ndarray) -> CuteLayout | None:
    """Returns a layout that may have the offsets in the 1-D array `edge`, or None.

    The shape gains a size wherever the step between offsets changes: [0, 1, 8, 9] gives `(2,2):(1,8)`.
    """
    pairs = []
    while len(edge) > 1:
        steps = np.diff(edge)
        length = 1 + int(np.argmax(np.append(steps != steps[0], True)))
        if len(edge) % length:
            return None
        pairs.append((length, int(steps[0])))
        edge = edge[::length]
    return flat_layout(pairs)


def fit_strides(table: np.ndarray) -> Layout | None:
    """Returns the `shape:stride` layout whose offset at each coordinate is `table[coordinate]`, or None."""
    modes = [mode for edge in _edges(table) if (mode := _fit_mode(edge))]
    if len(modes) < table.ndim:
        return None
    guess = modes[0] if table.ndim == 1 and modes[0].rank == 1 else make_layout(*modes)
    return guess if np.array_equal(guess.offsets(), table) else None


def fit_swizzles(table: np.ndarray) -> Layout | None:
    """Returns a `shape:stride` layout under any number of swizzles, whose offsets are those in `table`, or None."""
    if table.min() < 0:
        return None
    swizzles = _swizzles([int(edge[1 << bit]) for edge in _edges(table) for bit in range((len(edge) - 1).bit_length())])
    for swizzle in swizzles:
        table = swizzle(table)  # a swizzle is its own inverse
    layout = fit_strides(table)
    for swizzle in reversed(swizzles):
        layout = layout and ComposedLayout(swizzle, 0, layout)
    return layout


def _swizzles(images: list[int]) -> list[Swizzle]:
    """Returns the swizzles that, applied in turn, undo a layout's XORs, so that each of `images` keeps one set bit.

    `images` are the offsets of the coordinates that have a single bit set. This is Gaussian elimination, in which each
    step XORs one bit of the offset into another; steps on neighbouring bits merge into one swizzle.
    """
    images, taken = sorted(images), 0
    steps: list[tuple[int, int, int]] = []  # (bits, lowest target, source - target)
    for index in range(len(images)):
        image = images[index]
        if not image & ~taken:
            continue
        source = (image & ~taken).bit_length() - 1
        taken |= 1 << source
        for target in (bit for bit in range(image.bit_length()) if image >> bit & 1 and bit != source):
            images = [each ^ ((each >> source & 1) << target) for each in images]
            bits, lowest, shift = steps[-1] if steps else (0, 0, 0)
            if (lowest + bits, shift) == (target, source - target) and bits < abs(shift):
                steps[-1] = (bits + 1, lowest, shift)
            else:
                steps.append((1, target, source - target))
    return [Swizzle(bits, min(lowest, lowest + shift), shift) for bits, lowest, shift in steps]


def _obstacle(table: np.ndarray) -> str:
    """Returns the reason why no CuTe layout has this table of offsets."""
    if table.flat[0]:
        return f"it starts at offset {table.flat[0]}, not 0"
    for axis, edge in enumerate(_edges(table)):
        if not _fit_mode(edge):
            return f"the {len(edge)} offsets along axis {axis} do not split into equal runs of even steps"
    return "its offsets are not a sum of one term for each mode, even after their bits are XORed back"
