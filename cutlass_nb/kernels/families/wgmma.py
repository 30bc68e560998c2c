"""The family `wgmma`: the configuration of cuda/wgmma.cu."""

import functools
import itertools
import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from cutlass_nb import dtypes
from cutlass_nb.errors import Error
from cutlass_nb.hardware.chips import HOPPER
from cutlass_nb.kernels import aligned, cost_model
from cutlass_nb.kernels.aligned import box_map
from cutlass_nb.kernels.configuration import Configuration, TileParameters
from cutlass_nb.kernels.persistent import Rasterisation, persistent_blocks, rasterisation, resident_blocks
from cutlass_nb.kernels.problem import FP8, SCALE_BLOCK, Problem
from cutlass_nb.kernels.search_space import search_space
from cutlass_nb.layout.base import ceil_div, integers, round_up
from cutlass_nb.runtime.arrays import Array
from cutlass_nb.runtime.device import Device
from cutlass_nb.tiling.threadblock_swizzles import GemmShape

_WARPGROUP, _WARP_ROWS, _MOST_STAGES = 128, 16, 16
_STAYS_IN_L2 = 2**25  # bytes; a larger matrix would only push the others out
_FEW_TILES = 32  # a quarter of a wave
_SPARE_REGISTERS = 40  # what a consumer thread needs besides its accumulators


class _SharedMemory(NamedTuple):
    stages: int
    boxes: int  # of D, for each consumer warp
    total_bytes: int


@dataclass(frozen=True, kw_only=True)
class WgmmaGemm(TileParameters, Configuration):
    """The fp16, bf16, fp8 and int8 kernel for Hopper's `wgmma`, fed by TMA.

    Every optimisation in it is a parameter, and `steps` turns them on one at a time.

    Parameters
    ----------
    threadblock, warp : (m, n, k), optional
        The tile of a block, and the part of it that one consumer warpgroup takes. M is 64, 128, 192 or 256, and N a
        multiple of 16.
    swizzle, split_k_slices, split_k_serial : optional
        The order in which blocks take the tiles of D; how many blocks share each tile's K; and whether those add
        their results to a running total in turn, rather than the last to finish adding them all.
    tma : bool
        Whether TMA loads the tiles. If not, the threads copy them with `cp.async`, which is slower but can read rows
        that do not start on 16-byte boundaries.
    swizzle_bytes : {128, 64, 32, 0}
        The width of the swizzle in shared memory.
    stages : int, optional
        The depth of the pipeline. By default, as many stages as shared memory holds.
    specialised : bool
        Whether a producer warpgroup does all the loading.
    persistent : bool
        Whether to launch one wave of blocks, each of which works through several tiles.
    cluster : (m, n)
        The blocks in a cluster, down and across. Those in a column share B by multicast, and those in a row share A.
    tma_store : bool
        Whether D leaves through shared memory and TMA, and not straight from registers.
    stream_k : bool
        Whether to cut the last tiles along K, so that all blocks finish together.
    transposed : bool
        Whether to compute Dᵀ = Bᵀ @ Aᵀ and transpose it in the epilogue, so that a tile's N counts rows of D. N has
        finer steps than M, so more shapes fill whole waves. D must have a 16-bit type, and there can be no C.
    fast_accumulation : bool
        For fp8, whether to leave all accumulation to the tensor cores, which keep only about 14 bits. By default their
        result is added to a float32 accumulator after every stage, which takes registers for both.

    Examples
    --------
    >>> a = np.ones((8, 16), "float16")
    >>> int(cn.gemm(a, a.T, kernel=cn.kernels.WgmmaGemm(threadblock=(64, 64, 64), cluster=(1, 1)))[0, 0])
    16
    """

    name = "wgmma"
    elements = (dtypes.BFLOAT16, dtypes.FLOAT16, dtypes.INT8, *FP8)
    oldest = 90
    priority = 80
    _hopper_only = True

    threadblock: Any = (128, 256, 64)
    tma: bool = True
    swizzle_bytes: int = 128
    stages: int | None = None
    specialised: bool = True
    persistent: bool = True
    cluster: tuple[int, ...] = (2, 1)
    tma_store: bool = True
    stream_k: bool = False
    transposed: bool = False
    fast_accumulation: bool = False

    @classmethod
    def steps(cls) -> dict[str, Self]:
        """Configurations from bare `wgmma` to the full kernel, adding one optimisation each, keyed like "+ TMA"."""
        options: dict[str, tuple[str, Any, Any]] = {
            "swizzle": ("swizzle_bytes", 0, 128),
            "TMA": ("tma", False, True),
            "stages": ("stages", 1, 4),
            "producer warpgroup": ("specialised", False, True),
            "persistent": ("persistent", False, True),
            "cluster": ("cluster", (1, 1), (2, 1)),
            "TMA store": ("tma_store", False, True),
        }
        kernel = cls(**{name: off for name, off, _ in options.values()})
        ladder = {"wgmma": kernel}
        for label, (name, _, on) in options.items():
            ladder[f"+ {label}"] = kernel = replace(kernel, **{name: on})
        return ladder

    # The choice of a configuration.

    @classmethod
    def candidates(cls, problem: Problem, device: Device) -> list[Self]:
        """Every configuration in the search space that can run the problem, fastest first by the cost model."""
        problem = problem.with_row_major_d()
        kernels, properties = cls._usual(problem, device)
        cycles = cost_model.cycles(properties, cost_model.Sizes.of(problem), device.multiprocessors)
        return [kernels[each] for each in np.argsort(cycles, kind="stable")]

    @classmethod
    def _usual(cls, problem: Problem, device: Device) -> tuple[list[Self], cost_model.Candidates]:
        """Returns (the configurations in the search space that can run the problem, the cost model's table of them).

        The answer is cached, and problems of different sizes share it: N, K and the batch size do not affect it, and M
        does only when it is below 64.
        """
        alignments = tuple(min(each, aligned.VECTOR_BYTES) for each in problem.alignments)
        sizeless = {"m": min(round_up(problem.m, 16), 64), "n": 0, "k": 0, "batch": None, "alignments": alignments}
        return _usual(cls, replace(problem, alpha=1.0, beta=float(bool(problem.beta)), **sizeless), device)  # type: ignore[arg-type]

    def _is_candidate(self, problem: Problem) -> bool:
        """Whether this configuration is worth ranking: it can run the problem, and TMA's boxes are not too narrow.

        TMA is slow on rows of less than 32 bytes of D. Doing without it must save a copy.
        """
        may_pay = self.tma or self._unaligned(problem) != replace(self, tma=True)._unaligned(problem)
        return may_pay and not self._obstacle(problem) and self._widths(problem)[2] >= 32

    def _properties(self, problem: Problem, device: Device) -> cost_model.Candidates:
        """This configuration's row in the cost model's table. `problem` is transposed if the kernel swaps A and B."""
        in_place = self._unaligned(problem)
        return cost_model.Candidates._make([
            *self.threadblock[:2], *self.cluster, self.split_k_slices, self.stream_k, self.transposed,
            resident_blocks(math.prod(self.cluster), device), self._consumers, self._promotes(problem),
            self._rows_of_a(problem), *self._k_major(problem), self._widths(problem)[2],
            self._shared_memory(problem).stages, *self._order, self.tma, self._realigned_rows(problem),
            *(each in problem.unaligned - in_place for each in "AB"), "D" in in_place,
        ])  # fmt: skip

    # The rules.

    def _default_warp(self, tile: GemmShape) -> tuple[int, int, int]:
        return (128 if tile.m == 256 else 64, tile.n, tile.k)

    def _check_sizes(self) -> None:
        (m, n, k), warp = self.threadblock, self.warp
        fits = (warp.m, m) in ((64, 64), (64, 128), (64, 192), (128, 128), (128, 256))
        self._require(fits, "up to three warpgroups take 64 rows each, or up to two take 128")
        self._require(n == warp.n and n in range(16, 257, 16), "they take the whole width, a multiple of 16 up to 256")
        self._require(k == warp.k and k in (32, 64, 128, 256), "they take the whole K, which is 32, 64, 128 or 256")

    def _check_rules(self) -> None:
        require, (m, n, _) = self._require, self.threadblock
        self._set(_emulated_work=(1 + 3000 / (m * n), 60))  # a small tile has the same waits for fewer products
        self._set(cluster=integers("cluster (m, n)", self.cluster, 2, least=1))
        require(
            self._free_registers(promotes=False) >= 0,
            f"a thread holds at most {self._accumulator_registers} accumulators",
        )
        self._require_one_of("swizzle_bytes", (0, 32, 64, 128))
        require(
            self.stages in (None, *range(1 + self.specialised, 33)), "a producer needs 2 to 32 stages, else 1 will do"
        )
        require(math.prod(self.cluster) in (1, 2, 4, 8), "a cluster has 1, 2, 4 or 8 blocks")
        require(
            not self.transposed or (self.tma_store and not self.stream_k), "transposed needs tma_store, no stream_k"
        )
        require(self.tma or self.cluster == (1, 1), "a cluster multicasts by TMA, so without it use cluster=(1, 1)")
        require(self.tma or m.bit_count() == n.bit_count() == 1, "without TMA, M and N must be powers of two")
        require(
            not self.stream_k or (self.persistent and self.split_k_slices == 1),
            "stream_k cuts K itself, among persistent blocks, so it needs persistent=True and split_k_slices=1",
        )

    def check(self, problem: Problem, backend: str, device: Device) -> None:
        super().check(problem, backend, device)
        if obstacle := self._obstacle(problem):
            raise Error(f"Threadblock {self.threadblock} cannot run this {problem.element} problem: {obstacle}.")

    def _obstacle(self, problem: Problem) -> str | None:
        """Why this configuration cannot run a problem of these types and scales, or None if it can."""
        _, n, k = self.threadblock
        if k * problem.element.itemsize > 256:
            return "its K may be at most 256 bytes"
        oriented = self._oriented(problem)
        if any(rows * width % 128 for rows, width in zip(self._shares(oriented), self._widths(oriented), strict=False)):
            return "each block of a cluster must fetch a multiple of 128 bytes of a panel. Choose a smaller cluster"
        if self.transposed and (problem.element_d.itemsize != 2 or problem.beta or problem.is_block_scaled):
            return "transposed=True needs a 16-bit D, and neither C nor block scales"
        if problem.is_block_scaled and (self.fast_accumulation or not self.tma or k != SCALE_BLOCK):
            return f"block scales need a K of {SCALE_BLOCK}, tma=True and fast_accumulation=False"
        if problem.scale_b == "block" and SCALE_BLOCK % n:
            return f"its columns must lie within one block of B's scales, so N must divide {SCALE_BLOCK}"
        if self._free_registers(self._promotes(problem)) < 0:
            return "promoting to float32 takes too many registers. Choose a smaller N, or fast_accumulation=True"
        return None

    def _swaps_operands(self, problem: Problem) -> bool:
        return problem.is_transposed != self.transposed

    def _needs_k_major(self, problem: Problem) -> bool:
        return problem.element.itemsize == 1  # wgmma transposes only 16-bit elements

    def _unaligned(self, problem: Problem) -> frozenset[str]:
        """The threads can copy rows of any alignment. TMA can load rows of any length, if their strides are aligned."""
        keeps_order = {"A": "A" not in problem.column_major, "B": "B" in problem.column_major}
        taken = {"D"} if self.tma_store else set()
        for name, alignment in zip("AB", problem.alignments, strict=False):
            is_loadable = not self.tma or alignment >= aligned.VECTOR_BYTES
            if is_loadable and (keeps_order[name] or not self._needs_k_major(problem)):
                taken.add(name)
        return problem.unaligned & taken

    # Threads and registers.

    @property
    def _consumers(self) -> int:
        return self.threadblock.m // self.warp.m

    @property
    def threads(self) -> int:
        return _WARPGROUP * (self._consumers + bool(self.specialised))

    @property
    def _accumulator_registers(self) -> int:
        """How many registers a consumer thread has for accumulators, after the producer warpgroup gives up its own."""
        return (152 if self._consumers == 3 else 232) - _SPARE_REGISTERS

    def _promotes(self, problem: Problem) -> bool:
        """Whether the tensor cores' fp8 results are added to separate float32 accumulators after every stage."""
        return problem.element in FP8 and not self.fast_accumulation

    def _free_registers(self, promotes: bool) -> int:
        """The registers that a consumer thread has left after its accumulators; negative if those do not fit.

        If it `promotes` fp8 results to float32 after each stage, it needs a second set of accumulators for 64 rows.
        """
        return self._accumulator_registers - (self.warp.m + 64 * promotes) * self.warp.n // _WARPGROUP

    # Shared memory.

    def _widths(self, problem: Problem) -> list[int]:
        """The width in bytes of a TMA box, and so of a row in shared memory, for [A, B, D].

        A tile whose contiguous side is longer than that is stored as several panels of this width. Wide panels are
        fetched faster, so B's last may be partly unused, unless `stages` is set and might then not fit.
        """
        m, n, k = self.threadblock
        lengths = [k if k_major else size for size, k_major in zip((m, n), self._k_major(problem), strict=True)]
        operands = [math.gcd(length * problem.element.itemsize, self.swizzle_bytes or 16) for length in lengths]
        if self.tma and not self.stages and not self._k_major(problem)[1] and n > 32 and self.swizzle_bytes == 128:
            operands[1] = 128
        return [*operands, math.gcd(n * problem.element_d.itemsize, 128)]

    def _panels(self, problem: Problem) -> list[tuple[int, int]]:
        """The tiles of [A, B] in shared memory, each as (its rows, the bytes in a row of all its panels)."""
        _, n, k = self.threadblock
        tiles = zip((self._rows_of_a(problem), n), self._k_major(problem), strict=True)
        size = problem.element.itemsize
        return [(side, k * size) if k_major else (k, side * size) for side, k_major in tiles]

    def _shares(self, problem: Problem) -> list[int]:
        """How many rows of the panels of [A, B] each block of a cluster fetches."""
        return [rows // blocks for (rows, _), blocks in zip(self._panels(problem), self.cluster[::-1], strict=True)]

    def _rows_of_a(self, problem: Problem) -> int:
        """How many rows of A a stage holds: the tile's M, or the problem's M rounded up to 16 if that is less.

        Fetching the whole tile would make TMA fill the rest with zeros, which is slow. The shorter stage is used only
        in some configurations: among other conditions, the tile has 64 rows, and A is K-major and is not multicast.
        """
        m, n, k = self.threadblock
        has_room = m == 64 <= n and k * problem.element.itemsize >= 64  # wgmma reads on into B; stages stay aligned
        is_skinny = has_room and self._k_major(problem)[0] and self.cluster[1] == 1 and not self.transposed
        return min(m, round_up(max(problem.m, 1), 16)) if is_skinny else m

    def _realigned_rows(self, problem: Problem) -> int:
        """How many rows of a stage's panels the consumers must shift into place: see cuda/unaligned.cuh."""
        tiles = zip(self._panels(problem), self._widths(problem), strict=False)
        rows = (math.prod(tile) // width for tile, width in tiles)
        return 0 if self.tma else sum(itertools.compress(rows, (name in self._unaligned(problem) for name in "AB")))

    def _shared_memory(self, problem: Problem) -> _SharedMemory:
        """Divides a block's shared memory between the pipeline's stages and the buffers (boxes) for TMA stores of D.

        Returns (stages, boxes for each consumer warp, total bytes). Unless `stages` is set, two boxes for each warp
        come first, or one if that allows up to four stages; then as many stages as fit, up to 16; then further boxes.
        If eight stages fit in half an SM's memory, it uses only that half, so that the next launch can start beside it.
        """
        m, n, _ = self.threadblock
        *widths, width = self._widths(problem)
        panels = zip(self._panels(problem), widths, strict=True)
        stage = sum(rows * round_up(length, each) for (rows, length), each in panels) + 16  # with its two mbarriers
        box, wanted = 4 * self._consumers * _WARP_ROWS * width, self.tma_store * n * problem.element_d.itemsize // width
        stage += problem.is_block_scaled * (4 * m + 128) + self._realigned_rows(problem) * aligned.VECTOR_BYTES
        vectors = self._vector_cache_bytes(problem)
        room = HOPPER.shared_bytes - vectors
        half = room // 2 - 1024 - vectors  # which lets a block of the next launch start beside this one
        if not self.stages and 8 * stage + min(wanted, 2) * box <= half:
            room = half
        with_two, with_one = ((room - min(wanted, boxes) * box) // stage for boxes in (2, 1))
        stages = self.stages or max(2, min(_MOST_STAGES, with_two), min(4, with_one))  # a fourth stage is worth a box
        boxes = min(wanted, max(1, (room - stages * stage) // box))
        return _SharedMemory(stages, boxes, stages * stage + boxes * box + vectors)

    def shared_bytes(self, problem: Problem) -> int:
        return self._shared_memory(problem).total_bytes

    def _macros(self, problem: Problem) -> dict[str, object]:
        memory, widths, promotes = self._shared_memory(problem), self._widths(problem), self._promotes(problem)
        by_threads = self._unaligned(problem) - set("AB" * self.tma)
        held = min(256 // widths[2], self._free_registers(promotes) // (widths[2] // 8))
        return {
            **{f"UNALIGNED_{name}": name in by_threads for name in "ABD"},
            **dict(zip(("WIDTH_A", "WIDTH_B", "BOX_WIDTH"), widths, strict=True)),
            **dict(zip(("CLUSTER_M", "CLUSTER_N"), self.cluster, strict=True)),
            "ACCUMULATOR": "int" if problem.is_integral else "float",
            "RAGGED": True,  # TMA checks bounds anyway, so a build without checks would gain nothing
            "TMA": self.tma,
            "SPECIALISED": self.specialised,
            "PERSISTENT": self.persistent,
            "STREAM_K": self.stream_k,
            "TRANSPOSED": self.transposed,
            "PROMOTES": promotes,
            "BLOCK_SCALED": problem.is_block_scaled,
            "ROWS_A": self._rows_of_a(problem),
            "BANDS_OF_ROWS": self._order.bands_of_rows,
            "STAGES": memory.stages,
            "BOXES": memory.boxes,
            "HELD_BOXES": 0 if "D" in by_threads else held,
            "CONSUMER_REGISTERS": self._accumulator_registers + _SPARE_REGISTERS,
        }

    # The launch.

    @property
    def _cluster_tile(self) -> tuple[int, int, int]:
        (m, n, k), (down, across) = self.threadblock, self.cluster
        return m * down, n * across, k

    def _tiles(self, problem: Problem) -> int:
        """The number of tiles to compute, counting each matrix of a batch and each split-K slice.

        It includes tiles that lie outside D but are needed to complete a cluster.
        """
        sheet = map(round_up, map(ceil_div, (problem.m, problem.n), self.threadblock), self.cluster)
        return problem.count * self.split_k_slices * math.prod(sheet)

    @property
    def _order(self) -> Rasterisation:
        if self.swizzle._horizontal:
            return Rasterisation(bands_of_rows=True, log_width=0)
        return rasterisation(self.threadblock, self.cluster, getattr(self.swizzle, "width", 1))

    def _grid(self, problem: Problem, device: Device) -> tuple[tuple[int, ...], int]:
        blocks, cluster = self._tiles(problem), math.prod(self.cluster)
        if self.stream_k:
            blocks = min(blocks, resident_blocks(cluster, device))
        elif self.persistent:
            blocks = persistent_blocks(blocks, cluster, device)
        return (blocks, 1, 1), self._order.log_width

    def _workspace(self, problem: Problem, blocks: int) -> tuple[int, int]:
        """The size of the split-K or stream-K workspace, as (tiles of partial accumulators, int32 counters).

        Stream-K needs two tiles for each of the `blocks`, and a counter for each of their consumer warps.
        """
        return (2 * blocks, blocks * 4 * self._consumers) if self.stream_k else super()._workspace(problem, blocks)

    def _evictions(self, problem: Problem, a: Array, b: Array) -> tuple[bool, ...]:
        """Whether to mark (A, B, D) as evict-first in the L2 cache, so that they do not push out data that is reused.

        D is marked if it has at least 32 MiB. So is an operand of that size, if at most two clusters read each of its
        tiles. And so is a batch of small matrices, since all the blocks that read one of them run at the same time.
        """
        down, across = map(ceil_div, (problem.m, problem.n), self._cluster_tile)
        matrices_are_small = down * across * math.prod(self.cluster) <= _FEW_TILES

        def evicts(operand: Array, readers: int) -> bool:
            if problem.count > 1 and not aligned.strides(operand)[1]:  # the whole batch shares it
                return False
            return (operand.nbytes >= _STAYS_IN_L2 and readers <= 2) or (problem.count > 1 and matrices_are_small)

        return evicts(a, across), evicts(b, down), math.prod(problem.shape) * problem.element_d.itemsize >= _STAYS_IN_L2

    def _operand_maps(self, problem: Problem, i: int, matrix: Array) -> tuple[Any, ...]:
        """cuda/wgmma_tile.cuh's `OperandMaps` for A if `i` is 0, or B if it is 1. Those not needed are blank."""
        size, share, width = (problem.m, problem.n)[i], self._shares(problem)[i], self._widths(problem)[i]
        part = rest = (0, 0)
        if not self._k_major(problem)[i]:
            part = (share, self._panels(problem)[i][1] % width)
        elif self.specialised and width == 128 and size > share and size % share:
            part, rest = (size % share, width), (share - size % share, width)
        return tuple(box_map(matrix if self.tma else None, *box, pitch=width) for box in ((share, width), part, rest))

    def _arguments(self, problem: Problem, matrices: tuple[Array, ...], *others: Any) -> tuple[Any, ...]:
        """The base class's kernel arguments, followed by those that only this kernel takes.

        They are the size of the batch, the L2 evict-first flags of A, B and D, and the TMA tensor maps of A, B, D,
        scale_a and scale_b.
        """
        a, b, _, d, scale_a, scale_b, _ = matrices
        m, widths, evictions = self.threadblock.m, self._widths(problem), self._evictions(problem, a, b)
        stores = self.tma_store and "D" not in self._unaligned(problem)
        maps = [
            self._operand_maps(problem, 0, a),
            self._operand_maps(problem, 1, b),
            box_map(d if stores else None, *((widths[2] // 2, 128) if self.transposed else (_WARP_ROWS, widths[2]))),
            box_map(scale_a if problem.scale_a == "block" else None, 1, 4 * m),
            box_map(scale_b if problem.scale_b == "block" else None, 1, 16),
        ]
        return (*super()._arguments(problem, matrices, *others), problem.count, *evictions, *maps)


@functools.lru_cache(maxsize=256)
def _usual(family: Any, problem: Problem, device: Device) -> tuple[list[Any], cost_model.Candidates]:
    kernels = [each for each in search_space(family, 128 // problem.element.itemsize) if each._is_candidate(problem)]
    properties = [each._properties(each._oriented(problem), device) for each in kernels]
    return kernels, cost_model.Candidates(*np.array(properties).T)
