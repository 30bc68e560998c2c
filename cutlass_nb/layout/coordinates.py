"""CuTe layouts with basis strides, such as `(128,64):(1@1,1@0)`, which map a coordinate to another coordinate.

TMA tensors and identity tensors have them, because TMA and bounds checks want a position rather than an address.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from cutlass_nb.errors import Error
from cutlass_nb.layout.base import integers
from cutlass_nb.layout.cute import CuteLayout, slice_origin
from cutlass_nb.layout.int_tuples import IntTuple, congruent, int_tuple, leaves, nested_like, notation, sliced, wrap

MAX_AXES = 16

# The algebra works on integer strides, so `n@axis` goes through it as n times a prime that stands for the axis. Each
# stride of a result is a multiple of one stride of the input, so it has that one prime as a factor.
_PRIMES = [2**29 - less for less in (3, 33, 43, 63, 73, 75, 93, 99, 121, 133, 145, 169, 183, 189, 195, 211)]

Axis = tuple[int, ...]  # indices into a nested coordinate c: (1,) means c[1], and (1, 0) means c[1][0]


@dataclass(frozen=True)
class Basis:
    """A stride that moves `scale` steps along one axis of a coordinate. CuTe prints `8 * E<1>{}` as `8@1`.

    `axis` is a tuple of indices into the coordinate, outermost first: (1,) here, and longer if the coordinate is
    nested.
    """

    scale: int
    axis: Axis

    def __post_init__(self) -> None:
        if not self.axis or not all(isinstance(part, int) and 0 <= part < MAX_AXES for part in self.axis):
            raise Error(f"The axis of a basis stride, such as the 0 of 1@0, must be from 0 to {MAX_AXES - 1}.")

    def __str__(self) -> str:
        return "@".join(map(str, (self.scale, *reversed(self.axis))))


@dataclass(frozen=True, repr=False)
class CoordinateLayout:
    """A CuTe layout whose strides are basis vectors, so that it returns a coordinate and not an offset.

    `cn.parse` makes one from the print of a TMA tensor or an identity tensor. It can be composed, divided and sliced as
    other layouts are. It is no `Layout`, since it has no offsets; `in_memory` gives it some.

    Attributes
    ----------
    shape : int or tuple
    stride : tuple
        For each size in the shape, `n@axis` or 0.
    origin : tuple
        The coordinate that index 0 maps to. It is the `ArithTuple(...)` of a printed tensor.

    Examples
    --------
    >>> tile = cn.parse("ArithTuple(64,_0) o (_4,_8):(_1@1,_1@0)")
    >>> tile(1, 2), tile(9)
    ((66, 1), (66, 1))
    >>> print(cn.layout.zipped_divide(tile, (2, 4)))
    ArithTuple(64,0) o ((2,4),(2,2)):((1@1,1@0),(2@1,4@0))
    """

    shape: IntTuple
    stride: Any
    origin: IntTuple = ()
    overhangs: tuple[str, ...] = field(default=(), kw_only=True, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", CuteLayout(self.shape).shape)
        if not congruent(self.shape, self.stride):
            raise Error(f"In {self}, shape and stride must have the same brackets, with a stride for each size.")
        if not all(isinstance(step, Basis) or step == 0 for step in leaves(self.stride)):
            raise Error(f"{self} mixes offsets with coordinates. Each stride must name an axis, as 8@1 does, or be 0.")
        origin = () if self.origin == () else int_tuple("An origin", self.origin)
        for step in filter(None, leaves(self.stride)):
            origin = _with_axis(origin, step.axis)
        object.__setattr__(self, "origin", wrap(origin or 0))
        if not {step.axis for step in leaves(self.stride) if step} <= set(self._axes) or len(self._axes) > MAX_AXES:
            raise Error(f"The strides of {self} must each lead to one of at most {MAX_AXES} integers of its origin.")

    @property
    def extent(self) -> tuple[int, ...]:
        """The size of each top-level mode."""
        return self._components[0].extent

    @property
    def rank(self) -> int:
        """The number of top-level modes."""
        return len(self.extent)

    @property
    def size(self) -> int:
        """The number of indices."""
        return self._components[0].size

    @property
    def modes(self) -> tuple["CoordinateLayout", ...]:
        """The top-level modes, each as a layout with the same origin."""
        return tuple(
            CoordinateLayout(*mode, self.origin) for mode in zip(wrap(self.shape), wrap(self.stride), strict=True)
        )

    @property
    def warnings(self) -> tuple[str, ...]:
        """For the result of a divide, a message for each mode that the tile size does not divide."""
        return self.overhangs

    @property
    def coordinates(self) -> np.ndarray:
        """All the coordinates that the layout returns, as an int64 array of shape `(*extent, number of axes)`.

        Entry `[i, j]` is `L(i, j)`. A nested coordinate, such as ((a, b), c), is flattened to (a, b, c).
        """
        return np.stack([part.offsets() for part in self._components], axis=-1) + leaves(self.origin)

    def __call__(self, *coordinate: Any) -> Any:
        """Returns the coordinate that `L(i)` or `L(row, column)` maps to. With None in it, returns a slice."""
        given = coordinate[0] if len(coordinate) == 1 else coordinate
        if any(part is None for part in leaves(given)):
            return self._sliced(given)[0]
        parts = (start + part(given) for start, part in zip(leaves(self.origin), self._components, strict=True))
        return nested_like(self.origin, parts)

    def in_memory(self, strides: Any) -> CuteLayout:
        """Returns the layout of offsets, counted from the origin, in a tensor whose axes have these strides.

        Each basis stride `n@axis` becomes n times that axis's stride: `(4,8):(1@0,1@1)` with strides (64, 1) gives
        `(4,8):(64,1)`.
        """
        by_axis = dict(zip(self._axes, integers("The strides", strides, len(self._axes)), strict=True))
        steps = (step and step.scale * by_axis[step.axis] for step in leaves(self.stride))
        return CuteLayout(self.shape, nested_like(self.shape, steps))

    def _sliced(self, coordinate: Any) -> tuple["CoordinateLayout", int]:
        """Returns (the modes at which `coordinate` has None, 0). The slice's start is added to its origin."""
        shape, stride = sliced(self.shape, coordinate), sliced(self.stride, coordinate)
        return replace(self, shape=shape or 1, stride=stride if shape else 0, origin=self(slice_origin(coordinate))), 0

    def _transformed(self, operation: Callable[[CuteLayout], CuteLayout]) -> "CoordinateLayout":
        """Applies an operation of the algebra, written for integer strides, to this layout, and returns the result.

        Each axis is encoded as a large prime factor of the strides, and decoded from the strides of the result.
        """
        primes = dict(zip(self._axes, _PRIMES, strict=False))
        try:
            result = operation(replace(self.in_memory(primes.values()), overhangs=self.overhangs))
        except Error as error:
            raise Error(str(error).replace(str(self.in_memory(primes.values())), str(self))) from None

        def basis(step: int) -> Basis:
            fitting = [Basis(step // prime, axis) for axis, prime in primes.items() if step % prime == 0]
            if len(fitting) != 1:
                raise Error(f"{self} yields coordinates, and this operation needs a layout that yields offsets.")
            return fitting[0]

        stride = nested_like(result.shape, (step and basis(step) for step in leaves(result.stride)))
        return CoordinateLayout(result.shape, stride, self.origin, overhangs=result.overhangs)

    @cached_property
    def _axes(self) -> list[Axis]:
        return _paths(self.origin)

    @cached_property
    def _components(self) -> list[CuteLayout]:
        """One `CuteLayout` for each axis of the output: `_components[a](i)` is `self(i)[a] - origin[a]`."""
        return [self.in_memory([other == axis for other in self._axes]) for axis in self._axes]

    def __str__(self) -> str:
        start = f"ArithTuple{notation(self.origin)} o " if any(leaves(self.origin)) else ""
        return f"{start}{notation(self.shape)}:{notation(self.stride)}"

    def __repr__(self) -> str:
        return f"parse('ArithTuple{notation(self.origin)} o {notation(self.shape)}:{notation(self.stride)}')"


def make_identity_layout(shape: IntTuple) -> CoordinateLayout:
    """Returns the layout that maps each coordinate of a shape to itself.

    Divide and slice it as you would the data, and each piece then gives its elements' coordinates in the whole.

    Parameters
    ----------
    shape : int or tuple

    Examples
    --------
    >>> identity = cn.layout.make_identity_layout((8, 8))
    >>> cn.layout.local_tile(identity, (4, 4), (1, 0))(1, 2)
    (5, 2)
    """
    shape = CuteLayout(shape).shape
    return CoordinateLayout(shape, nested_like(shape, (Basis(1, axis) for axis in _paths(wrap(shape)))))


def _paths(value: IntTuple) -> list[Axis]:
    """Returns the indices that lead to each integer of a nested tuple: (a, (b, c)) gives [(0,), (1, 0), (1, 1)]."""
    if not isinstance(value, tuple):
        return [()]
    return [(index, *path) for index, part in enumerate(value) for path in _paths(part)]


def _with_axis(origin: IntTuple, axis: Axis) -> IntTuple:
    """Pads the nested tuple `origin` with zeros, so that the indices in `axis` lead to an integer of it."""
    if not axis:
        return origin
    parts = [*wrap(origin), *[0] * (axis[0] + 1 - len(wrap(origin)))]
    parts[axis[0]] = _with_axis(parts[axis[0]], axis[1:])
    return tuple(parts)
