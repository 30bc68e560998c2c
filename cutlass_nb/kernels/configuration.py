"""The base class of every kernel family: it checks a configuration, compiles it, and works out its launch.

This is the Python side of cuda/gemm.cuh. A family overrides only what is particular to its own source.
"""

import functools
import math
import struct
from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from cutlass_nb import dtypes
from cutlass_nb.errors import Error
from cutlass_nb.hardware import chips
from cutlass_nb.kernels import aligned
from cutlass_nb.kernels.packed import CHUNK_BITS, Format
from cutlass_nb.kernels.problem import FP8, Problem
from cutlass_nb.layout.base import ceil_div, integers
from cutlass_nb.layout.matrix import ColumnMajorInterleaved, RowMajorInterleaved
from cutlass_nb.runtime import arrays
from cutlass_nb.runtime.arrays import Array, Kind
from cutlass_nb.runtime.device import Device
from cutlass_nb.runtime.kernel import Kernel
from cutlass_nb.tiling.threadblock_swizzles import GemmIdentityThreadblockSwizzle, GemmShape, ThreadblockSwizzle

CUDA_DIRECTORY = Path(__file__).parent / "cuda"
USUAL_SWIZZLE = GemmIdentityThreadblockSwizzle(8)

_OPERANDS = ("A", "B", "C", "D", "scale_a", "scale_b", "bias")
_FLOATS = (dtypes.FLOAT16, dtypes.BFLOAT16, dtypes.FLOAT32)
_CPP_TYPES = {"bool": "u32", "int4": "i4", "int8": "i8", "int32": "int", "float16": "half", "bfloat16": "nv_bfloat16"}
_CPP_TYPES |= {"float32": "float", "float8_e4m3fn": "__nv_fp8_e4m3", "float8_e5m2": "__nv_fp8_e5m2"}


@dataclass(frozen=True)
class Call:
    """One launch of a GEMM kernel: its grid, block size, arguments and dynamic shared memory."""

    grid: tuple[int, ...]
    threads: int
    args: tuple[Any, ...]
    shared_bytes: int
    counters: Array | None  # the split-K or stream-K counters, also in `args`; zero before and after a launch


class Storage(Protocol):
    """A way in which a kernel needs a matrix stored. Its `str` completes the sentence "the kernel needs ..."."""

    def view(self, matrix: Any) -> Any:
        """`matrix` over the same memory if it is already stored this way, else None."""

    def allocate(self, kind: Kind, zeroed: bool = True) -> Any:
        """A new matrix stored this way, on the host or the GPU as `kind` says. Unless `zeroed`, it is uninitialised."""

    def rows(self, matrix: Any) -> Array:
        """A view of a matrix that is stored this way, with the contiguous axis last, as the kernel addresses it."""


@dataclass(frozen=True, kw_only=True)
class TileParameters:
    """The keyword parameters that most kernel families take: tile shapes, the order of the tiles, and split-K.

    `threadblock` and `warp` are the (m, n, k) of a block's tile and of a warp's part of it. `swizzle` is the order in
    which blocks take the tiles. `split_k_slices` blocks share each tile's K; they add their results to a running total
    in turn if `split_k_serial`, and otherwise the last to finish adds them all.
    """

    threadblock: Any
    warp: Any = None
    swizzle: ThreadblockSwizzle = USUAL_SWIZZLE
    split_k_slices: int = 1
    split_k_serial: bool = False


class Configuration(ABC):
    """One kernel of a family, whose source is cuda/<name>.cu and whose entry point is <name>_gemm.

    Each block computes a `threadblock` tile of D, and each warp a `warp` part of that; shapes are (m, n, k) in
    elements. `swizzle` orders the tiles. With `split_k_slices`, that many blocks share each tile's K. They add their
    accumulators to a running total in turn if `split_k_serial`; otherwise the last to finish adds them all.

    A family is a frozen dataclass whose fields are its parameters, and which sets the class attributes below.
    """

    name: ClassVar[str]
    elements: ClassVar[tuple[np.dtype, ...]]  # the types that A and B may hold
    element_accumulator: ClassVar[np.dtype] = dtypes.FLOAT32
    oldest: ClassVar[int] = 75  # the first compute capability that has the family's instructions
    priority: ClassVar[int] = 0  # `kernel=None` tries the highest first, and never one of 0
    _hopper_only: ClassVar[bool] = False
    _interleaved: ClassVar[bool] = False  # whether it takes interleaved layouts; if so, `element` is a parameter
    _most_slices: ClassVar[int] = 1024
    # The cost of emulating (one multiply-add, the epilogue of one element of D), where one thread's addition costs 1.
    # It is measured on the default tiles, and rounded up.
    _emulated_work: tuple[float, float] = (1, 60)

    element: Any
    threadblock: Any
    warp: Any = None
    swizzle: ThreadblockSwizzle = USUAL_SWIZZLE
    split_k_slices: int = 1
    split_k_serial: bool = False

    # Checking the parameters.

    def __post_init__(self) -> None:
        self._normalise_fields()
        tile = self._normalise_shape("threadblock", self._default_threadblock())
        self._normalise_shape("warp", self._default_warp(tile))
        (slices,) = integers("split_k_slices", self.split_k_slices, 1, least=1)
        self._require(slices <= self._most_slices, f"K can be split into at most {self._most_slices} slices")
        self._check_sizes()
        threads = self.threads
        self._require(threads <= chips.MAX_THREADS_PER_BLOCK, f"{threads} threads are more than a block's 1024")
        self._check_rules()

    def _set(self, **values: object) -> None:
        """Sets attributes on this frozen dataclass. It is only for use during construction."""
        for name, value in values.items():
            object.__setattr__(self, name, value)

    def _normalise_fields(self) -> None:
        """Checks each field against its type annotation, and converts it to a dtype, int, bool or lower case."""
        for field in fields(self):  # type: ignore[arg-type]
            name, value = field.name, getattr(self, field.name)
            if value is None and field.default is None:
                continue
            if name == "element":
                self._set(element=dtypes.resolve(value))
                if self.element not in self.elements:
                    raise Error(f"{type(self).__name__} multiplies {_either(self.elements)}, not {self.element}.")
            elif field.type in (int, int | None):
                self._set(**{name: integers(name, value, 1)[0]})
            elif field.type is bool:
                if not isinstance(value, int | np.integer | np.bool_) or value not in (0, 1):
                    raise Error(f"{name} must be True or False, not {value!r}.")
                self._set(**{name: bool(value)})
            elif field.type is str:
                if not isinstance(value, str):
                    raise Error(f"{name} must be a name such as {field.default!r}, not {value!r}.")
                self._set(**{name: value.strip().lower()})
            elif field.type is ThreadblockSwizzle and not isinstance(value, ThreadblockSwizzle):
                raise Error(f"{name} must be one such as cn.tiling.GemmIdentityThreadblockSwizzle(4), not {value!r}.")

    def _normalise_shape(self, name: str, default: tuple[int, int, int]) -> GemmShape:
        """Converts the attribute `name` to a GemmShape, using `default` if it is None. Stores and returns it."""
        given = getattr(self, name, None)
        self._set(**{name: GemmShape(*integers(f"{name} (m, n, k)", default if given is None else given, 3, least=1))})
        return getattr(self, name)

    def _default_threadblock(self) -> tuple[int, int, int]:
        return type(self).threadblock

    def _default_warp(self, tile: GemmShape) -> tuple[int, int, int]:
        return (math.gcd(tile.m, 64), math.gcd(tile.n, 64), tile.k)

    def _check_sizes(self) -> None:
        """Raises unless the warp shape tiles the threadblock shape. It must pass before `threads` is computed."""
        tile, warp = self.threadblock, self.warp
        self._require(all(size.bit_count() == 1 for size in (*tile, *warp)), "each size must be a power of two")
        self._require(warp.m <= tile.m and warp.n <= tile.n, "the warp shape must divide the threadblock shape")
        self._require(warp.k == tile.k, "a warp must take the threadblock's whole K")

    @abstractmethod
    def _check_rules(self) -> None:
        """Raises an `Error` that names the broken rule unless the parameters meet every assumption of the CUDA source.

        Each family implements it, mostly as calls of `self._require(condition, rule in words)`.
        """

    def _require(self, holds: bool, rule: str) -> None:
        if not holds:
            raise Error(f"No {type(self).__name__} has threadblock {self.threadblock} and warp {self.warp}: {rule}.")

    def _require_one_of(self, name: str, choices: Collection[object]) -> None:
        if (value := getattr(self, name)) not in choices:
            raise Error(f"{name} is {value!r}. Use {' or '.join(map(repr, choices))}.")

    def _require_registers(self, per_register: int = 1) -> None:
        """Raises unless a thread's accumulators take fewer registers than a thread can have at this block size.

        `per_register` is how many accumulators share one register, such as 2 for packed fp16.
        """
        needed, room = self.warp.m * self.warp.n // 32 // per_register, chips.registers_per_thread(self.threads)
        self._require(needed < room, f"a thread's {needed} accumulators must fit in its {room} registers")

    # Checking a problem.

    @classmethod
    def default(cls, problem: Problem, device: Device) -> Self:
        """The configuration of this family that is expected to be fastest for a problem."""
        return cls.candidates(problem, device)[0]

    @classmethod
    def candidates(cls, problem: Problem, device: Device) -> list[Self]:
        """The configurations that are worth timing for a problem, with the most promising first."""
        return [cls()]

    @classmethod
    def runs_on(cls, arch: chips.Architecture) -> bool:
        """Whether an architecture has the instructions that this family uses."""
        return arch == chips.HOPPER if cls._hopper_only else arch.capability >= cls.oldest

    def check(self, problem: Problem, backend: str, device: Device) -> None:
        """Raises an Error that says why this kernel cannot run the problem on the device, if it cannot."""
        self._check_elements(problem)
        if self._interleaved and problem.batch is not None:
            remedy = "Leave kernel out" if problem.element == dtypes.INT8 else "Convert A and B to int8"
            raise Error(f"{self.name} multiplies one matrix at a time. {remedy}, or loop over the batch.")
        if not self.runs_on(arch := device.arch):
            has_no_kernel = problem.element in FP8 or (problem.element == dtypes.BFLOAT16 and arch.capability < 80)
            remedy = "Convert A and B to float32." if has_no_kernel else "Leave kernel out."
            needed = "a Hopper GPU" if self._hopper_only else f"sm_{self.oldest} or later"
            raise Error(f"{self.name} needs {needed}, not {arch}. {remedy}")
        problem = self._oriented(problem)
        if (shared := self.shared_bytes(problem)) > arch.shared_bytes:
            raise Error(
                f"Threadblock {self.tile} needs {shared} bytes of shared memory, and {arch} has {arch.shared_bytes}. "
                "Choose a smaller one."
            )
        grid, _ = self._grid(problem, device)
        if any(size > limit for size, limit in zip(grid, chips.MAX_GRID, strict=True)):
            raise Error(f"That takes a grid of {grid} blocks, and the limit is {chips.MAX_GRID}. Split the problem.")

    def _check_elements(self, problem: Problem) -> None:
        inputs = (self.element,) if self._interleaved else self.elements
        if problem.element not in inputs:
            raise Error(f"This {self.name} kernel multiplies {_either(inputs)}, but A and B hold {problem.element}.")
        integers = (dtypes.INT32, dtypes.INT8, *[dtypes.INT4] * self._interleaved) * problem.is_integral
        outputs = (*integers, *_FLOATS, *FP8 * (problem.element in FP8))
        operands = {"C": problem.element_c, "D": problem.element_d, "bias": problem.element_bias}
        for name, element in operands.items():
            taken = (*integers[:1], *_FLOATS) if name == "bias" else outputs
            if element is not None and element not in taken:
                remedy = "Choose one as out_dtype." if name == "D" else "Convert it with .astype()."
                raise Error(f"{name} cannot be {element}: {self.name} takes {', '.join(map(str, taken))}. {remedy}")

    # What the kernel needs.

    @property
    def tile(self) -> tuple[int, int, int]:
        """The M, N and K that a block takes at a time: `threadblock`."""
        return self.threadblock

    @property
    def _cluster_tile(self) -> tuple[int, int, int]:
        """The M, N and K that a cluster takes at a time. All its blocks work, even those beyond D."""
        return self.tile

    @property
    def threads(self) -> int:
        """The number of threads in a block."""
        return 32 * math.prod(self.threadblock) // math.prod(self.warp)

    @property
    def interleave(self) -> int:
        """How many consecutive elements along K an interleaved operand keeps together. For other kernels it is 1."""
        return CHUNK_BITS // dtypes.bits(self.element) if self._interleaved else 1

    @abstractmethod
    def shared_bytes(self, problem: Problem) -> int:
        """The bytes of dynamic shared memory in a block.

        Where the kernel computes Dᵀ = Bᵀ @ Aᵀ, as for a column-major D, `problem` must already be transposed.
        """

    def storage(self, operand: str, shape: tuple[int, ...], problem: Problem) -> Storage:
        """How the kernel needs operand "A", "B", "C", "D", "scale_a", "scale_b" or "bias" stored."""
        if operand in _OPERANDS[4:]:
            element, covers = problem.element_of(operand), getattr(problem, operand)
            vector_bytes = aligned.VECTOR_BYTES if covers == "block" else element.itemsize  # TMA fetches block scales
            return aligned.AlignedMatrix(shape, element, covers in ("row", "block"), vector_bytes)
        if self._interleaved:
            layout = (RowMajorInterleaved if operand == "B" else ColumnMajorInterleaved)(self.interleave, extent=shape)
            return Format.of((shape[0], shape[1]), problem.element_of(operand), layout)
        a_k_major, b_k_major = self._k_major(problem)
        column_major = {"A": not a_k_major, "B": b_k_major}.get(operand, problem.is_transposed)
        element = problem.element_of(operand)
        vector_bytes = element.itemsize if operand in self._unaligned(problem) else aligned.VECTOR_BYTES
        return aligned.AlignedMatrix(shape, element, column_major, vector_bytes)

    def _unaligned(self, problem: Problem) -> frozenset[str]:
        """Those of `problem.unaligned` that this kernel reads or writes in place. The others are copied."""
        return frozenset()

    def _vector_cache_bytes(self, problem: Problem) -> int:
        """The bytes of shared memory in which cuda/vector_cache.cuh keeps a tile's scales and bias, or 0 if none."""
        lengths = {"row": self.threadblock.m, "column": self.threadblock.n}
        covers = {name: getattr(problem, name) for name in _OPERANDS[4:]}
        sizes = (lengths.get(each, 1) * problem.element_of(name).itemsize for name, each in covers.items())
        return sum(max(size, aligned.VECTOR_BYTES) for size in sizes) if set(covers.values()) - {None, "block"} else 0

    def _needs_k_major(self, problem: Problem) -> bool:
        """Whether the kernel needs A row-major and B column-major. If not, it is compiled for the operands' orders."""
        return False

    def _k_major(self, problem: Problem) -> tuple[bool, bool]:
        """Returns (A is K-major, B is K-major) as the kernel will read them. K-major means contiguous along K."""
        forced = self._interleaved or self._needs_k_major(problem)
        return forced or "A" not in problem.column_major, forced or "B" in problem.column_major

    def _oriented(self, problem: Problem) -> Problem:
        """The problem that the kernel is launched on: Dᵀ = Bᵀ @ Aᵀ if it swaps the operands, else `problem` itself."""
        return problem.transposed() if self._swaps_operands(problem) else problem

    def _swaps_operands(self, problem: Problem) -> bool:
        """Whether the kernel computes Dᵀ = Bᵀ @ Aᵀ. Kernels write by rows, so a column-major D needs that."""
        return problem.is_transposed and not self._interleaved

    # Compiling.

    @property
    def source(self) -> str:
        """The family's CUDA C++."""
        return (CUDA_DIRECTORY / f"{self.name}.cu").read_text(encoding="utf-8")

    def macros(self, problem: Problem) -> dict[str, object]:
        """The preprocessor definitions with which the source is compiled for a problem."""
        problem = self._oriented(problem)
        sizes = (problem.m, problem.n, problem.k)
        whole = (self.threadblock.m, self.threadblock.n, self.threadblock.k * self.split_k_slices)
        return {
            "ELEMENT": _CPP_TYPES[problem.element.name],
            **{
                f"ELEMENT_{name.upper()}": _CPP_TYPES[problem.element_of(name).name] for name in ("B", "C", "D", "bias")
            },
            **{name.upper(): _enumerator("Per", getattr(problem, name), "kAbsent") for name in _OPERANDS[4:]},
            "ACTIVATION": _enumerator("", problem.activation, "kIdentity"),
            **dict(zip(("A_IS_K_MAJOR", "B_IS_K_MAJOR"), self._k_major(problem), strict=True)),
            **{f"TILE_{axis}": size for axis, size in zip("MNK", self.threadblock, strict=True)},
            **{f"WARP_{axis}": size for axis, size in zip("MNK", self.warp, strict=True)},
            "SCALAR": "int" if problem.is_exact else "float",
            "BETA_IS_ZERO": problem.element_c is None,
            "RAGGED": not problem.k or any(size % tile for size, tile in zip(sizes, whole, strict=True)),
            "HORIZONTAL": self.swizzle._horizontal,
            "SLICES": self.split_k_slices,
            "SERIAL": self.split_k_serial,
            **self._macros(problem),
        }

    def _macros(self, problem: Problem) -> dict[str, object]:
        """The preprocessor definitions that this family adds to the common ones, or overrides.

        Where the kernel computes Dᵀ = Bᵀ @ Aᵀ, `problem` is already transposed.
        """
        return {}

    def compile(self, problem: Problem, backend: str, arch: chips.Architecture) -> Kernel:
        """The kernel, compiled for a problem's types and orders. Compilations are cached in memory and on disk."""
        macros = self.macros(problem).items()
        options = tuple(f"-D{name}={int(value) if isinstance(value, bool) else value}" for name, value in macros)
        return compile_source(self.name, f"{self.name}_gemm", options, arch, backend)

    # Launching.

    def call(self, problem: Problem, device: Device, a: Any, b: Any, c: Any, d: Any, **fused: Any) -> Call:
        """Returns the grid, block size and arguments for a launch on these operands, and allocates its workspace.

        The operands must already be stored as `storage` asks. `c` is None if beta is zero. `fused` holds the arrays
        `scale_a`, `scale_b` and `bias`, where the problem has them.
        """
        a, b, c, d, scale_a, scale_b, bias = (
            None if matrix is None else self.storage(name, matrix.shape, problem).rows(matrix)
            for name, matrix in zip(_OPERANDS, (a, b, c, d, *map(fused.get, _OPERANDS[4:])), strict=True)
        )
        oriented = self._oriented(problem)
        if self._swaps_operands(problem):
            a, b, scale_a, scale_b = b, a, scale_b, scale_a
        grid, log_tile = self._grid(oriented, device)
        slots, counters = self._workspace(oriented, math.prod(grid))
        module, slot = arrays.module_of(d), self.threadblock.m * self.threadblock.n
        workspace = (module.empty(slots * slot, np.int32), module.zeros(counters, np.int32)) if slots else (None, None)
        arguments = self._arguments(oriented, (a, b, c, d, scale_a, scale_b, bias), log_tile, workspace)
        return Call(grid, self.threads, arguments, self.shared_bytes(oriented), workspace[1])

    def _grid(self, problem: Problem, device: Device) -> tuple[tuple[int, ...], int]:
        """Returns (the grid, `log_tile`). The threadblock swizzle takes tiles in groups 2**log_tile columns wide."""
        schedule = self.swizzle.schedule((problem.m, problem.n, problem.k), self.threadblock)
        return (*schedule.grid[:2], self.split_k_slices * problem.count), schedule.log_tile

    def _arguments(
        self, problem: Problem, matrices: tuple[Array, ...], log_tile: int, workspace: Any
    ) -> tuple[Any, ...]:
        """The kernel's arguments: a pointer to each of `matrices`, gemm.cuh's struct Problem, and the `workspace`.

        `matrices` are A, B, C, D, scale_a, scale_b and bias, with None for any that is absent. Blocks take tiles in
        groups `2**log_tile` columns wide. `workspace` is split-K's (partial accumulators, counters).
        """
        pointers, strides, padded = [], [], set("ABCD") - self._unaligned(problem)
        for name, rows in zip(_OPERANDS, matrices, strict=True):
            pointers.append(None if rows is None else arrays.span(rows, aligned.VECTOR_BYTES if name in padded else 1))
            strides += [0, 0] if rows is None else [step // rows.itemsize for step in aligned.strides(rows)]
        code, scalar = ("i", int) if problem.is_exact else ("f", float)
        sizes = (problem.m, problem.n, problem.k, log_tile)
        packed = struct.pack(f"14q4i2{code}", *strides, *sizes, scalar(problem.alpha), scalar(problem.beta))
        return (*pointers, packed, *workspace)

    def _workspace(self, problem: Problem, blocks: int) -> tuple[int, int]:
        """The size of split-K's workspace, as (tiles of partial accumulators, int32 counters).

        If the first is 0, no workspace is allocated. `blocks`, the size of the grid, is for overrides that do stream-K.
        """
        tiles = problem.count * math.prod(map(ceil_div, (problem.m, problem.n), self.threadblock))
        return tiles * (1 if self.split_k_serial else (self.split_k_slices > 1) * self.split_k_slices), tiles


def _either(elements: tuple[np.dtype, ...]) -> str:
    return " or ".join(map(str, elements))


def _enumerator(prefix: str, word: str | None, otherwise: str) -> str:
    """The C++ enumerator k<prefix><Word>, such as kGeluTanh for "gelu_tanh"; or `otherwise` if `word` is None."""
    return f"k{prefix}{word.title().replace('_', '')}" if word else otherwise


@functools.lru_cache(maxsize=1024)
def compile_source(name: str, entry: str, options: tuple[str, ...], arch: chips.Architecture, backend: str) -> Kernel:
    """Compiles cuda/<name>.cu with these compiler options, and returns its kernel `entry`. The result is cached."""
    source = (CUDA_DIRECTORY / f"{name}.cu").read_text(encoding="utf-8")
    return Kernel(source, entry, (f"-I{CUDA_DIRECTORY}", *options), str(arch), backend)
