"""Runs cuBLASLt for comparison, through ctypes, with a workspace and every algorithm that its heuristic proposes."""

import ctypes
from collections.abc import Iterator
from ctypes import byref, c_float, c_int, c_int8, c_int64, c_size_t, c_uint64, c_void_p
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from cutlass_nb.bench.contender import Contender, Variant
from cutlass_nb.bench.operands import DenseMatrix, Operands
from cutlass_nb.bench.workload import E4M3, SCALES
from cutlass_nb.errors import Error

_WORKSPACE_BYTES = 128 << 20
_MAX_ALGORITHMS = 16

# Enumerators of library_types.h, cublas_api.h and cublasLt.h.
_DATA_TYPES = {"float32": 0, "float16": 2, "int8": 3, "int32": 10, "bfloat16": 14, E4M3: 28}
_COMPUTE_32F, _COMPUTE_32I = 68, 72
_OPERATIONS = {"r": 0, "c": 1}  # N and T
_DESC_TRANSA, _DESC_TRANSB = 3, 4
_DESC_EPILOGUE, _DESC_BIAS_POINTER, _DESC_FAST_ACCUM, _EPILOGUE_GELU_BIAS = 7, 8, 25, 36
_DESC_SCALE_POINTERS, _DESC_SCALE_MODES = (17, 18), (31, 32)  # for its A and its B
_SCALE_MODES = {"tensor": (0, 0), "row": (3, 3), "block": (5, 4)}  # scalars; outer vectors; 128×128 and 1×128
_PREF_MAX_WORKSPACE_BYTES = 1


class _HeuristicResult(ctypes.Structure):
    _fields_ = (
        ("algorithm", c_uint64 * 8),
        ("workspace_bytes", c_size_t),
        ("status", c_int),
        ("waves", c_float),
        ("reserved", c_int * 4),
    )


@dataclass(frozen=True, kw_only=True)
class CublasLt(Contender):
    """`cublasLtMatmul` into a row-major D. float32 operands are multiplied in true float32, not TF32."""

    algorithms: int = _MAX_ALGORITHMS  # how many of its heuristic's choices to try
    fast_accumulation: bool = False  # for fp8

    def variants(self, operands: Operands) -> Iterator[Variant]:
        problem, cupy = operands.problem, operands.xp
        a, b = operands.plain(self.orders)
        d = operands.output(self.output_type(problem), "r")
        scale_dtype, alpha, beta = (
            ("int32", c_int(1), c_int(0))
            if d.dtype == "int32"
            else ("float32", c_float(self.alpha(problem)), c_float(0))
        )

        # cuBLASLt is column-major, so a row-major D is its n×m product of B's transpose and A's.
        a_layout, b_layout, d_layout = _layout(a), _layout(b), _layout(d)
        matmul = _create("MatmulDesc", _COMPUTE_32F if problem.is_float else _COMPUTE_32I, _DATA_TYPES[scale_dtype])
        _set("MatmulDesc", matmul, _DESC_TRANSA, c_int(_OPERATIONS[b.order]))
        _set("MatmulDesc", matmul, _DESC_TRANSB, c_int(_OPERATIONS[a.order]))
        _set("MatmulDesc", matmul, _DESC_FAST_ACCUM, c_int8(self.fast_accumulation))
        _set_epilogue(matmul, operands)

        handle, workspace = _handle(), cupy.empty(_WORKSPACE_BYTES, np.uint8)
        output = _address(d.storage), d_layout
        inputs = byref(alpha), _address(b.storage), b_layout, _address(a.storage), a_layout, byref(beta), *output
        resources = _address(workspace), c_size_t(_WORKSPACE_BYTES), c_void_p(cupy.cuda.get_current_stream().ptr)
        choices = _heuristic(handle, matmul, b_layout, a_layout, d_layout, d_layout)
        for rank, result in enumerate(choices[: self.algorithms], start=1):
            run = partial(_call, "Matmul", handle, matmul, *inputs, *output, byref(result), *resources)
            yield Variant(f"heuristic's choice {rank}", run, d.storage, d.read, inputs=(a, b, workspace))


def _set_epilogue(matmul: c_void_p, operands: Operands) -> None:
    """Sets the problem's bias and GELU, or its scales, on a matmul descriptor.

    cuBLASLt is column-major and computes Dᵀ = Bᵀ @ Aᵀ, so its A scale is our `scale_b`.
    """
    set_attribute = partial(_set, "MatmulDesc", matmul)
    if "bias" in operands.fused:
        set_attribute(_DESC_EPILOGUE, c_int(_EPILOGUE_GELU_BIAS))
        set_attribute(_DESC_BIAS_POINTER, _address(operands.fused["bias"]))
    elif operands.fused:
        modes = _SCALE_MODES[SCALES[operands.problem.epilogue][0]]
        for side, name in enumerate(("scale_b", "scale_a")):
            set_attribute(_DESC_SCALE_MODES[side], c_int(modes[side]))
            set_attribute(_DESC_SCALE_POINTERS[side], _address(operands.fused[name]))


def _heuristic(handle: c_void_p, matmul: c_void_p, *layouts: c_void_p) -> list[_HeuristicResult]:
    preference = _create("MatmulPreference")
    _set("MatmulPreference", preference, _PREF_MAX_WORKSPACE_BYTES, c_uint64(_WORKSPACE_BYTES))
    results, count = (_HeuristicResult * _MAX_ALGORITHMS)(), c_int()
    _call("MatmulAlgoGetHeuristic", handle, matmul, *layouts, preference, _MAX_ALGORITHMS, results, byref(count))
    return [result for result in results[: count.value] if result.status == 0]


def _layout(matrix: DenseMatrix) -> c_void_p:
    """Returns a matrix's `cublasLtMatrixLayout_t`. cuBLASLt is column-major, so it sees a row-major one transposed."""
    columns, rows = matrix.storage.shape
    return _create("MatrixLayout", _DATA_TYPES[matrix.dtype], c_uint64(rows), c_uint64(columns), c_int64(rows))


def _address(array: Any) -> c_void_p:
    return c_void_p(array.data.ptr)


def _create(kind: str, *arguments: object) -> c_void_p:
    """Calls cublasLt<kind>Create and returns the new handle, which lasts until the worker process ends."""
    created = c_void_p()
    _call(f"{kind}Create", byref(created), *arguments)
    return created


def _set(kind: str, target: c_void_p, attribute: int, value: Any) -> None:
    _call(f"{kind}SetAttribute", target, attribute, byref(value), c_size_t(ctypes.sizeof(value)))


def _call(name: str, *arguments: object) -> None:
    """Calls cublasLt<name>. A Python int is passed as a C int, so anything wider has to be a ctypes value."""
    if status := getattr(_library(), f"cublasLt{name}")(*arguments):
        raise Error(f"cublasLt{name} failed: {_library().cublasLtGetStatusString(status).decode()}")


@cache
def _handle() -> c_void_p:
    return _create("")


@cache
def _library() -> ctypes.CDLL:
    from cuda.pathfinder import load_nvidia_dynamic_lib

    library = ctypes.CDLL(load_nvidia_dynamic_lib("cublasLt").abs_path)
    library.cublasLtGetStatusString.restype = ctypes.c_char_p
    return library
