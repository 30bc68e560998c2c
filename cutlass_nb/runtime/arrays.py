"""NumPy, CuPy and DLPack arrays, seen as NumPy arrays on the host and CuPy arrays on a GPU."""

import sys
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from cutlass_nb import dtypes
from cutlass_nb.errors import Error
from cutlass_nb.runtime import device

Array = Any  # a numpy.ndarray or a cupy.ndarray

_DLPACK_HOST = (1, 3)  # ordinary and pinned memory


def is_array(value: object) -> bool:
    return isinstance(value, np.ndarray) or hasattr(value, "__dlpack__")


def on_gpu(value: object) -> bool:
    cupy = sys.modules.get("cupy")
    return cupy is not None and isinstance(value, cupy.ndarray)


def module_of(array: Array) -> ModuleType:
    return device.cupy() if on_gpu(array) else np


def view(value: Any) -> Array:
    """`value` as a NumPy or CuPy array over the same memory."""
    if on_gpu(value):
        return value
    if isinstance(value, np.ndarray):
        return np.asarray(value)
    try:
        module = np if value.__dlpack_device__()[0] in _DLPACK_HOST else device.cupy()
        return module.from_dlpack(value)
    except (BufferError, RuntimeError, TypeError) as cause:
        raise Error(f"Cannot share the memory of a {type(value).__name__}: {cause}") from cause


def move(array: Array, to_gpu: bool) -> Array:
    """`array` on the current GPU or on the host: itself if it is there already, else a copy."""
    if on_gpu(array) == to_gpu:
        return array
    bits = as_unsigned(array)
    moved = device.cupy().asarray(bits, order="K") if to_gpu else bits.get(order="A")
    return moved if bits is array else moved.view(array.dtype)


def as_unsigned(array: Array) -> Array:
    """bfloat16 as its bits, which any array library can copy; another array as it is."""
    return array.view(np.uint16) if array.dtype == dtypes.BFLOAT16 else array


def assign(target: Array, source: Array) -> None:
    """`target[...] = source`, 16 bytes at a time where the strides allow it, which is several times as fast."""

    def in_vectors(array: Array) -> bool:
        steps = (address(array), array.shape[-1] * array.itemsize, *array.strides[:-1])
        return array.strides[-1] == array.itemsize and not any(step % 16 for step in steps)

    if target.dtype == source.dtype and in_vectors(target) and in_vectors(source):
        target, source = target.view(np.complex128), source.view(np.complex128)
    elif target.dtype == source.dtype:
        target, source = as_unsigned(target), as_unsigned(source)
    target[...] = source


def overlap(first: Array, second: Array) -> bool:
    return on_gpu(first) == on_gpu(second) and bool(module_of(first).may_share_memory(first, second))


@dataclass(frozen=True)
class Kind:
    """Where a user's array lives, and the library that it belongs to if that is neither NumPy nor CuPy."""

    on_gpu: bool
    library: Any = None

    @classmethod
    def of(cls, value: Any) -> "Kind":
        if isinstance(value, np.ndarray) or on_gpu(value) or not is_array(value):
            return cls(on_gpu(value))
        has_namespace = hasattr(value, "__array_namespace__")
        library = (
            value.__array_namespace__() if has_namespace else sys.modules.get(type(value).__module__.split(".")[0])
        )
        return cls(
            value.__dlpack_device__()[0] not in _DLPACK_HOST, library if hasattr(library, "from_dlpack") else None
        )

    @property
    def module(self) -> ModuleType:
        return device.cupy() if self.on_gpu else np

    def holder(self, dtype: np.dtype) -> np.dtype:
        """The dtype in which this kind of array holds `dtype`: only NumPy has 4-bit integers."""
        return dtypes.widened(dtype) if self.on_gpu or self.library else dtype

    def wrap(self, array: Array) -> Any:
        """An array that already lives in the right place, as this kind, over the same memory."""
        return self.library.from_dlpack(array) if self.library else array


def address(array: Array) -> int:
    return int(array.data.ptr if on_gpu(array) else array.ctypes.data)


def span(array: Array, multiple: int = 1) -> Array:
    """The memory from an array's first element to its last, as a flat array. No stride may be negative.

    It runs on to a whole `multiple` of bytes, so the caller must know that the memory does.
    """
    reach = array.itemsize + sum((size - 1) * stride for size, stride in zip(array.shape, array.strides, strict=True))
    length = (reach + -reach % multiple) // array.itemsize if array.size else 0
    return strided(array, (length,), (array.itemsize,))


def strided(array: Array, shape: tuple[int, ...], strides: tuple[int, ...]) -> Array:
    """Another view of the memory that starts where `array` does."""
    if not all(shape):
        return module_of(array).empty(shape, array.dtype)
    bits = array.view(f"u{array.itemsize}")
    return module_of(array).lib.stride_tricks.as_strided(bits, shape, strides).view(array.dtype)


def is_writable(array: Array) -> bool:
    return on_gpu(array) or bool(array.flags.writeable)


def require_current_device(array: Array, name: str) -> None:
    if on_gpu(array) and array.size and array.device.id != (current := device.cupy().cuda.Device().id):
        raise Error(
            f"{name} is on GPU {array.device.id}, but CuPy's current device is {current}. "
            f"Make the call inside `with cupy.cuda.Device({array.device.id}):`."
        )
