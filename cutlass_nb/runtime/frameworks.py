"""Chooses the stream and allocator for GPU work: PyTorch's if any array involved is a tensor, and otherwise CuPy's.

Using the framework's own stream orders our kernels among its work, and lets it capture them in a CUDA graph. Using its
allocator ties the life of each temporary buffer to that stream or graph.
"""

import contextlib
import functools
import math
import sys
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np

from cutlass_nb import dtypes
from cutlass_nb.errors import Error
from cutlass_nb.runtime import device


class Framework:
    """An array library's current stream and memory allocator. This base class is CuPy's, and a subclass is PyTorch's.

    CuPy's also serve the arrays of libraries that have no current stream, such as JAX.
    """

    def __init__(self) -> None:
        self._captured: list[object] = []

    def stream(self, ordinal: int) -> int:
        """The raw `cudaStream_t`, as an integer, of this framework's current stream on the GPU numbered `ordinal`."""
        return device.cupy().cuda.get_current_stream(ordinal).ptr

    def is_capturing(self) -> bool:
        """Whether the current stream is being captured into a CUDA graph."""
        return _is_capturing(device.cupy().cuda.get_current_stream())

    def synchronise(self) -> None:
        """Waits for the work on the current stream, unless that is only being captured."""
        if not self.is_capturing():
            with self.active():
                device.cupy().cuda.get_current_stream().synchronize()

    def active(self) -> contextlib.AbstractContextManager[None]:
        """A context in which CuPy's own operations use this framework's stream and allocator."""
        return contextlib.nullcontext()

    def allocator(self, shape: tuple[int, ...], dtype: np.dtype) -> Callable[[], Any]:
        """Returns a function of no arguments that allocates a new, uninitialised GPU array of this framework.

        Call it with the same device current as now: CuPy's allocates on the device that is current at each call, and
        PyTorch's on the one that is current now.
        """
        cupy, size = device.cupy(), math.prod(shape) * dtype.itemsize
        return lambda: cupy.ndarray(shape, dtype, cupy.cuda.alloc(size))  # cupy.empty refuses fp8

    def address(self, array: Any) -> int:
        """The address of the first element of one of this framework's arrays."""
        return array.data.ptr

    def describe(self, array: Any) -> Hashable:
        """A cache key for an array of this framework: its shape, strides, type and device, but not its address.

        It is None for an array that has no strides, such as a sparse tensor.
        """
        return array.shape, array.strides, array.dtype, array.data.device_id

    def keep_for_graph(self, temporaries: object) -> None:
        """If a CUDA graph is being captured, keeps the arrays in `temporaries` alive until the process ends.

        Otherwise CuPy's pool would reuse their memory while the graph can still be replayed.
        """
        if self.is_capturing():
            self._captured.append(temporaries)

    def keep_for_stream(self, owner: object, buffers: list[Any]) -> None:
        """Keeps the GPU arrays `buffers` from being reused while the current stream may still be using them.

        Use it if they were allocated on another stream. `owner` is the object that holds them. When it is garbage
        collected, their memory is reused only after the stream that is current now has finished its queued work.
        """

        def wait(stream: Any, _buffers: list[Any]) -> None:
            if not _is_capturing(stream):
                stream.synchronize()

        weakref.finalize(owner, wait, device.cupy().cuda.get_current_stream(), buffers).atexit = False


class _PyTorch(Framework):
    def stream(self, ordinal: int) -> int:
        return sys.modules["torch"].cuda.current_stream(ordinal).cuda_stream

    def is_capturing(self) -> bool:
        return sys.modules["torch"].cuda.is_current_stream_capturing()

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        torch, cuda = sys.modules["torch"], device.cupy().cuda

        def allocate(size: int) -> Any:
            return view_of_tensor(torch.empty(size, dtype=torch.uint8, device="cuda")).data

        handle = torch.cuda.current_stream().cuda_stream  # only recent versions of PyTorch offer the stream protocol
        stream = cuda.Stream.from_external(SimpleNamespace(__cuda_stream__=lambda: (0, handle)))
        with stream, cuda.using_allocator(allocate):
            yield

    def allocator(self, shape: tuple[int, ...], dtype: np.dtype) -> Callable[[], Any]:
        torch = sys.modules["torch"]
        place = torch.device("cuda", torch.cuda.current_device())
        return functools.partial(torch.empty, shape, dtype=getattr(torch, dtype.name), device=place)

    def address(self, array: Any) -> int:
        return array.data_ptr()

    def describe(self, array: Any) -> Hashable:
        if array.layout is not sys.modules["torch"].strided or array.is_nested:
            return None
        return array.shape, array.stride(), array.dtype, array.get_device(), array.is_neg(), _needs_gradient(array)

    def keep_for_graph(self, temporaries: object) -> None:
        """Does nothing: PyTorch gives each CUDA graph its own memory pool, which keeps its temporaries from reuse."""

    def keep_for_stream(self, owner: object, buffers: list[Any]) -> None:
        for buffer in buffers:
            if of([buffer]) is self:
                buffer.data.mem.tensor.record_stream(sys.modules["torch"].cuda.current_stream())


CUPY, PYTORCH = Framework(), _PyTorch()


def of(arrays: Iterable[Any]) -> Framework:
    """The framework for work on some NumPy and CuPy arrays: PyTorch if any is a view of a CUDA tensor's memory."""
    memories = (getattr(array.data, "mem", None) for array in arrays if not isinstance(array, np.ndarray))
    return PYTORCH if any(hasattr(memory, "tensor") for memory in memories) else CUPY


def is_tensor(value: object) -> bool:
    """Whether `value` is a PyTorch tensor. It does not import PyTorch to find out."""
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def detached(tensor: Any) -> Any:
    """Returns a PyTorch `tensor.detach()`, whose memory a kernel can use directly.

    Raises if the tensor needs a gradient, is sparse or nested, or has a pending negation or conjugation, which its
    memory does not show.
    """
    if _needs_gradient(tensor):
        raise Error(
            "A tensor requires a gradient, which a kernel cannot give it. "
            "Make the call under torch.no_grad(), or pass tensor.detach()."
        )
    if tensor.layout is not sys.modules["torch"].strided or tensor.is_nested:
        raise Error("A tensor is sparse or nested. Pass an ordinary dense one.")
    if tensor.is_neg() or tensor.is_conj():
        raise Error("A tensor is a lazily negated or conjugated view. Pass its .clone().")
    return tensor.detach()


def view_of_tensor(tensor: Any) -> Any:
    """A CuPy array over a CUDA tensor's memory, made without the stream synchronisation that DLPack would do.

    The array keeps the tensor alive, and is marked so that work on it goes to PyTorch's stream.
    """
    cupy, dtype = device.cupy(), dtypes.resolve(tensor.dtype)
    memory = _tensor_memory()(tensor.data_ptr(), tensor.nbytes, tensor, tensor.get_device())
    memory.tensor = tensor
    strides = tuple(stride * dtype.itemsize for stride in tensor.stride())
    return cupy.ndarray(tuple(tensor.shape), dtype, cupy.cuda.MemoryPointer(memory, 0), strides)


@functools.cache
def _tensor_memory() -> type:
    """CuPy's class for memory that it does not own, subclassed so that an instance can name its `tensor`."""
    return type("TensorMemory", (device.cupy().cuda.UnownedMemory,), {})


def _needs_gradient(tensor: Any) -> bool:
    return tensor.requires_grad and sys.modules["torch"].is_grad_enabled()


def _is_capturing(stream: Any) -> bool:
    return bool(stream.ptr) and stream.is_capturing()  # the default stream cannot be captured, or even asked
