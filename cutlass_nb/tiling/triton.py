"""Triton's distributed layouts, which say which register of which thread holds each element of a tensor.

An encoding, such as `#ttg.blocked`, describes one tile. A larger tensor repeats that tile in further registers, and a
smaller one is held in several copies.

Encodings are converted to the bases of a Triton linear layout. Each bit of the register, lane, warp and block index has
a basis, which is a coordinate; the element that a register holds is the XOR of the bases of the bits that are set.
"""

import operator
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from cutlass_nb.errors import Error
from cutlass_nb.hardware.thread_values import ThreadValueMap
from cutlass_nb.layout.linear import Bases, LinearLayout

Shape = tuple[int, ...]
# (index, axis, count): `count` values of the index "register", "lane" or "warp" lie side by side along a tensor's axis.
# If the axis is None, they all hold the same elements.
Step = tuple[str, int | None, int]


@dataclass(frozen=True, eq=False, repr=False)
class TritonLayout(ThreadValueMap):
    """The thread-value map of a Triton tensor in its first CTA. `linear` is the linear layout of the whole cluster."""

    linear: LinearLayout = field(kw_only=True)
    element_bits: int | None = field(default=None, kw_only=True)


@dataclass(frozen=True, kw_only=True)
class Encoding(ABC):
    """A Triton layout attribute, such as `#ttg.blocked`, before it is applied to a tensor of a particular shape.

    `rank` is the tensor's number of axes. `cluster` says how the tensor is split into equal parts among a cluster's
    CTAs. Entry i is the position, counted in parts along each axis, of the part that CTA `1 << i` holds. So `[[1, 0],
    [0, 1]]` is a 2×2 split, and `[[0, 0]]` gives two CTAs a copy each.
    """

    rank: int
    cluster: Sequence[Sequence[int]] = ()

    @abstractmethod
    def tile(self, shape: Shape) -> Bases:
        """Returns the linear-layout bases of one tile, which is what a CTA's threads cover before the pattern repeats.

        For "register", "lane" and "warp", they list the coordinate that each bit of that index selects. `shape` is that
        of a CTA's part of the tensor.
        """

    @property
    def order(self) -> Sequence[int]:
        """The axes along which the tile is repeated, fastest first."""
        return range(self.rank)[::-1]

    @property
    def smallest_shape(self) -> Shape:
        """The shape that one tile in each of the cluster's CTAs covers exactly. A smaller tensor is held in several
        copies, and a larger one repeats the tile in further registers.
        """
        return tuple(map(operator.mul, self._span(self.tile((1,) * self.rank)), span(self.cluster, self.rank)))

    def _span(self, bases: Bases) -> Shape:
        return span([basis for each in bases.values() for basis in each], self.rank)

    def bases(self, shape: Shape) -> Bases:
        """Returns the linear-layout bases of "register", "lane", "warp" and "block" for a tensor of this shape."""
        part = per_cta(shape, self.cluster)
        tile = self.tile(part)
        covered = self._span(tile)
        repeats = _bases([("register", axis, part[axis] // covered[axis]) for axis in self.order], covered)
        tile["register"] += repeats["register"]
        blocks = [[step * size for step, size in zip(basis, part, strict=True)] for basis in self.cluster]
        within = {name: _within(each, part) for name, each in tile.items()}
        return within | {"block": _within(blocks, shape) or tile.get("block", [])}


@dataclass(frozen=True)
class Blocked(Encoding):
    """`#ttg.blocked`: each thread holds a block of neighbouring elements; lanes and then warps tile those blocks."""

    size_per_thread: Shape
    threads_per_warp: Shape
    warps: Shape
    fastest_first: Shape

    @property
    def order(self) -> Sequence[int]:
        return self.fastest_first

    def tile(self, shape: Shape) -> Bases:
        return _bases(self.steps(self.size_per_thread), (1,) * self.rank)

    def steps(self, registers: Shape) -> list[Step]:
        """How registers, lanes and warps are spread over the axes, if each thread's block has the shape `registers`.

        Each step, fastest first, is an (index, axis, count): ("lane", 1, 8) puts 8 lanes side by side along axis 1.
        """
        levels = {"register": registers, "lane": self.threads_per_warp, "warp": self.warps}
        return [(name, axis, counts[axis]) for name, counts in levels.items() for axis in self.order]


@dataclass(frozen=True)
class NvidiaMma(Encoding):
    """`#ttg.nvidia_mma`: the accumulator of `mma.sync` (version 2) or of `wgmma` (version 3)."""

    version: int
    warps: Shape
    instruction: tuple[int, int]  # the rows and columns that one warp holds

    def tile(self, shape: Shape) -> Bases:
        fragment = _fragment(self.rank - 2, self.rank - 1, *self.instruction, 2)
        return _bases(fragment + self.warp_steps, (1,) * self.rank)

    @property
    def warp_steps(self) -> list[Step]:
        """A ("warp", axis, number of warps along it) for each axis, starting with the one on which consecutive warps
        lie. That is M for `wgmma` (version 3), and N for `mma.sync` (version 2).
        """
        rows, columns, *batch = self.rank - 2, self.rank - 1, *range(self.rank - 2)
        order = [rows, columns, *batch] if self.version == 3 else [columns, rows, *batch]
        return [("warp", axis, self.warps[axis]) for axis in order]


@dataclass(frozen=True)
class DotOperand(Encoding):
    """`#ttg.dot_op`: A (operand 0) or B (operand 1) of a `tt.dot` whose result has the layout `parent`.

    Threads and CTAs that compute the same rows of the result hold the same elements of A, and likewise for columns and
    B. `k_width` is how many adjacent elements along K a thread holds for a tensor-core instruction.
    """

    operand: int
    parent: Blocked | NvidiaMma
    k_width: int  # how many neighbours along K a thread holds

    @property
    def k_axis(self) -> int:
        return self.rank - 1 - self.operand

    @property
    def order(self) -> Sequence[int]:
        if isinstance(self.parent, Blocked):
            return self.parent.order
        return [self.k_axis, self.rank - 2 + self.operand, *range(self.rank - 2)]

    def tile(self, shape: Shape) -> Bases:
        if isinstance(self.parent, Blocked):  # no tensor cores: a thread holds the whole of K
            sizes = enumerate(self.parent.size_per_thread)
            steps = self.parent.steps(tuple(shape[axis] if axis == self.k_axis else size for axis, size in sizes))
            own, shared = steps[: self.rank], steps[self.rank :]
        else:
            own = _fragment(self.order[1], self.k_axis, (16, 8)[self.operand], 8 * self.k_width, self.k_width)
            shared = self.parent.warp_steps
        copies = [(name, None if axis == self.k_axis else axis, count) for name, axis, count in shared]
        return _bases(own + copies, (1,) * self.rank)


@dataclass(frozen=True)
class Explicit(Encoding):
    """`#ttg.linear`: an encoding that lists its linear-layout bases, which `given` holds."""

    given: Bases

    def tile(self, shape: Shape) -> Bases:
        return {name: list(each) for name, each in self.given.items()}


@dataclass(frozen=True)
class Sliced(Encoding):
    """`#ttg.slice`: what is left of the layout `parent` once one axis is reduced away."""

    axis: int
    parent: Encoding

    def tile(self, shape: Shape) -> Bases:
        return self._without_axis(self.parent.bases(self.parent.smallest_shape))

    def bases(self, shape: Shape) -> Bases:
        return self._without_axis(self.parent.bases((*shape[: self.axis], 1, *shape[self.axis :])))

    def _without_axis(self, bases: Bases) -> Bases:
        rest = {name: [each[: self.axis] + each[self.axis + 1 :] for each in bases[name]] for name in bases}
        return rest | {"register": list(filter(any, rest["register"]))}


def distribute(encoding: Encoding, shape: Shape, element_bits: int | None = None) -> TritonLayout:
    """Returns the thread-value map of a tensor with this encoding and shape."""
    if len(shape) != encoding.rank:
        raise Error(
            f"The layout has {encoding.rank} dimensions, but the tensor's shape {list(shape)} has {len(shape)}."
        )
    linear = LinearLayout(encoding.bases(shape), shape)
    name = f"{'×'.join(map(str, shape))} Triton tensor"
    return TritonLayout(linear.coordinates, shape, None, name=name, linear=linear, element_bits=element_bits)


def span(bases: Sequence[Sequence[int]], rank: int) -> Shape:
    """Returns the smallest shape of `rank` powers of two that contains every coordinate in `bases`."""
    return tuple(1 << max((basis[axis] for basis in bases), default=0).bit_length() for axis in range(rank))


def per_cta(shape: Shape, cluster: Sequence[Sequence[int]]) -> Shape:
    """Returns the shape of one CTA's part of a tensor of this `shape`. `cluster` has a coordinate, counted in parts,
    for each bit of the CTA's index: `[[1, 0], [2, 0]]` splits axis 0 in four.
    """
    return tuple(max(size // parts, 1) for size, parts in zip(shape, span(cluster, len(shape)), strict=True))


def _fragment(outer: int, inner: int, rows: int, columns: int, width: int) -> list[Step]:
    """How a warp's MMA fragment of `rows` × `columns` is spread over its lanes and registers, as a list of ("register"
    or "lane", axis, how many lie along it), fastest first.

    `outer` and `inner` are the tensor's axes for the rows and the columns. Four lanes share each of eight rows, and
    each lane holds `width` adjacent elements.
    """
    first: list[Step] = [("register", inner, width), ("lane", inner, 4), ("lane", outer, 8)]
    return [*first, ("register", outer, rows // 8), ("register", inner, columns // (4 * width))]


def _bases(steps: Iterable[Step], covered: Shape) -> Bases:
    """Returns the linear-layout bases, a coordinate for each bit of "register", "lane" and "warp", of `steps`.

    A step such as ("lane", 1, 8) puts 8 lanes side by side along axis 1, and adds log2(8) bases. With an axis of None
    they hold copies. Steps come fastest first, and the first one repeats a block of the shape `covered`.
    """
    lengths = list(covered)
    bases: Bases = {"register": [], "lane": [], "warp": []}
    for name, axis, count in steps:
        for _ in range(count.bit_length() - 1):
            bases[name].append([length * (each == axis) for each, length in enumerate(lengths)])
            lengths = [length << (each == axis) for each, length in enumerate(lengths)]
    return bases


def _within(bases: Sequence[Sequence[int]], shape: Shape) -> list[list[int]]:
    """Reduces each basis modulo `shape`. Threads or registers that would lie beyond the tensor then hold copies."""
    return [[part % size for part, size in zip(basis, shape, strict=True)] for basis in bases]
