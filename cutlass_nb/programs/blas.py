"""cuBLAS's GEMMs, computed on the host."""

import ml_dtypes
import numpy as np

from cutlass_nb.programs.heap import Heap
from cutlass_nb.programs.statuses import CannotGoOn, FailedCall

_DTYPES = {0: "f4", 1: "f8", 2: "f2", 3: "i1", 4: "c8", 5: "c16", 10: "i4", 14: ml_dtypes.bfloat16}  # by cudaDataType
_MMA_DEPTH = 16
_PLAIN, _TRANSPOSED, _ADJOINT = range(3)  # cublasOperation_t


@np.errstate(all="ignore")
def gemm(heap: Heap, scalars: bytes, m: int, n: int, k: int, batch: int, *operands: int) -> None:
    """Computes C = alpha op(A) op(B) + beta C in place in `heap`, for `batch` sets of column-major matrices.

    `scalars` is the bytes of alpha, then of beta. `operands` has five numbers for each of A, B and C: its address,
    cudaDataType, leading dimension, batch stride in elements, and cublasOperation_t.
    """
    if min(m, n, k, batch) < 0:
        raise FailedCall(f"m, n, k and the batch count are {m, n, k, batch}, and none may be negative")
    a = _matrices(heap, "A", batch, m, k, *operands[:5])
    b = _matrices(heap, "B", batch, k, n, *operands[5:10])
    c = _matrices(heap, "C", batch, m, n, *operands[10:])
    kind = c.dtype.kind if c.dtype.kind in "ic" else "f"
    alpha, beta = np.frombuffer(scalars, f"{kind}{len(scalars) // 2}")
    wide = np.complex128 if kind == "c" else np.float64
    result = alpha * _product(a, b, wide) + (beta * c.astype(wide) if beta else 0)
    c[:] = result.astype(np.int64) if kind == "i" else result


def _product(a: np.ndarray, b: np.ndarray, wide: type) -> np.ndarray:
    """The batched product `a @ b`, computed in `wide`, which is float64 or complex128.

    For 16-bit inputs the accumulator is rounded to float32 after every 16 steps of K, as in tensor cores. Programs rely
    on that when they compare a bfloat16 result with cuBLAS's almost exactly.
    """
    if a.itemsize != 2:
        return a.astype(wide) @ b.astype(wide)
    total = np.zeros((*a.shape[:2], b.shape[2]), np.float32)
    for k in range(0, a.shape[2], _MMA_DEPTH):
        total += a[:, :, k : k + _MMA_DEPTH].astype(wide) @ b[:, k : k + _MMA_DEPTH].astype(wide)
    return total


def _matrices(
    heap: Heap, name: str, batch: int, rows: int, columns: int, address: int, type: int, ld: int, stride: int, op: int
) -> np.ndarray:
    """op(X) for a batch of column-major matrices X at `address`, as an array of shape (batch, rows, columns).

    `type` is a cudaDataType and `op` a cublasOperation_t. `ld` and the batch `stride` are in elements. `name` is "A",
    "B" or "C", for messages.
    """
    if type not in _DTYPES:
        raise CannotGoOn(f"cuBLAS's GEMM is not served for cudaDataType {type}.")
    if op not in (_PLAIN, _TRANSPOSED, _ADJOINT):
        raise FailedCall(f"the operation on {name} is {op}, which is no cublasOperation_t")
    dtype, (length, count) = np.dtype(_DTYPES[type]), (rows, columns) if op == _PLAIN else (columns, rows)
    if ld < max(1, length):
        raise FailedCall(f"the leading dimension of {name} is {ld}, but its columns have {length} elements")
    if not batch * rows * columns:
        return np.zeros((batch, rows, columns), dtype)
    memory = heap.checked(address, ((batch - 1) * abs(stride) + (count - 1) * ld + length) * dtype.itemsize)
    stored = np.ndarray((batch, count, length), dtype, memory, 0, np.multiply((stride, ld, 1), dtype.itemsize).tolist())
    return stored.swapaxes(1, 2) if op == _PLAIN else stored.conj() if op == _ADJOINT and dtype.kind == "c" else stored
