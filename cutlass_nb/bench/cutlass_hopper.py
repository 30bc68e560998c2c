"""CUTLASS's own Hopper kernels, to be timed beside ours. They need host code, so nvcc builds each as a library."""

import base64
import ctypes
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from cutlass_nb.bench.contender import Builds, Contender, Variant
from cutlass_nb.bench.operands import Operands
from cutlass_nb.bench.workload import Workload, cpp_name
from cutlass_nb.compiler import cache as disk_cache
from cutlass_nb.compiler.toolkit import cutlass_options, wheel_roots
from cutlass_nb.errors import Error
from cutlass_nb.programs.nvcc import find as find_nvcc
from cutlass_nb.runtime.device import Device

_SOURCE = Path(__file__).with_name("cutlass_hopper.cu")
_FLAGS = (
    *("-std=c++17", "-O3", "-DNDEBUG", "--expt-relaxed-constexpr", "-DCUTLASS_ENABLE_GDC_FOR_SM90"),
    *("-gencode=arch=compute_90a,code=sm_90a", "-shared", "-Xcompiler=-fPIC,-fno-gnu-unique"),
)
_SWIZZLES = (1, 4, 8)


class KernelSchedule(NamedTuple):
    """The schedule, tile (m, n) and cluster (m, n) of one of CUTLASS's warp-specialised kernels.

    `kind` is "Cooperative" if the two consumer warpgroups share each tile, and "Pingpong" if they take tiles in turn.
    """

    kind: str
    tile: tuple[int, int]
    cluster: tuple[int, int]


@dataclass(frozen=True, kw_only=True)
class CutlassHopper(Contender):
    """CUTLASS's persistent `wgmma` kernels, with a variant for each schedule and threadblock swizzle."""

    schedules: tuple[KernelSchedule, ...]
    fast_accumulation: bool = False  # for fp8
    capabilities: range = range(90, 91)

    def variants(self, operands: Operands) -> Iterator[Variant]:
        problem, stream = operands.problem, ctypes.c_void_p(operands.xp.cuda.get_current_stream().ptr)
        a, b = operands.plain("rc")
        d = operands.output(self.output_type(problem), "r")
        pointers = [ctypes.c_void_p(each.storage.data.ptr) for each in (a, b, d)]
        alpha = ctypes.c_float(self.alpha(problem) * operands.tensor_scale)
        for schedule in self.schedules:
            library = _loaded(self._macros(problem, schedule))
            for swizzle in _SWIZZLES:
                if handle := library.prepare(*pointers, problem.m, problem.n, problem.k, alpha, swizzle):
                    label = "{}×{} tile, {}, swizzle {}".format(*schedule.tile, schedule.kind.lower(), swizzle)
                    run = partial(library.launch, ctypes.c_void_p(handle), stream)
                    yield Variant(label, run, d.storage, d.read, inputs=(a, b))

    def builds(self, problem: Workload, device: Device) -> Builds:
        return {macros: partial(_built, macros) for macros in map(partial(self._macros, problem), self.schedules)}

    def _macros(self, problem: Workload, schedule: KernelSchedule) -> tuple[str, ...]:
        macros = {
            "ELEMENT": cpp_name(problem.dtype),
            "ELEMENT_D": cpp_name(self.output_type(problem)),
            **dict(zip(("TILE_M", "TILE_N", "CLUSTER_M", "CLUSTER_N"), schedule.tile + schedule.cluster, strict=True)),
            "SCHEDULE": f"KernelTmaWarpSpecialized{schedule.kind}" + "FP8FastAccum" * self.fast_accumulation,
            "EPILOGUE": "TmaWarpSpecialized" + schedule.kind.removesuffix("Pingpong"),
        }
        return tuple(f"#define {name} {value}\n" for name, value in macros.items())


def _built(macros: tuple[str, ...]) -> bytes:
    """Returns the bytes of a shared library: cutlass_hopper.cu compiled with these `#define` lines.

    nvcc takes about a minute, so the result is kept in the disk cache.
    """
    nvcc, version = find_nvcc()
    # The macros come after CUTLASS's headers, which use some of the same names.
    source = _SOURCE.read_text(encoding="utf-8").replace("\nusing ", "\n" + "".join(macros) + "using ", 1)
    command = [nvcc, *_FLAGS, cutlass_options()[0], *(f"-L{root / 'lib'}" for root in wheel_roots())]
    key = [source, command, version]
    if stored := disk_cache.load(key):
        return base64.b64decode(stored)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "peer.cu").write_text(source, encoding="utf-8")
        done = subprocess.run([*command, "peer.cu", "-o", "peer.so"], cwd=folder, capture_output=True, text=True)
        if done.returncode:
            raise Error(f"nvcc could not build CUTLASS's kernel: {done.stderr[:1000]}")
        library = Path(folder, "peer.so").read_bytes()
    disk_cache.store(key, base64.b64encode(library).decode())
    return library


@cache
def _loaded(macros: tuple[str, ...]) -> ctypes.CDLL:
    with tempfile.NamedTemporaryFile(suffix=".so") as file:
        file.write(_built(macros))
        file.flush()
        library = ctypes.CDLL(file.name)
    library.prepare.restype = ctypes.c_void_p
    return library
