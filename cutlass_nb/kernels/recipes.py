"""The fast path of `gemm`: a call like an earlier one reuses its launches, with only the addresses changed.

Checking arguments, choosing a kernel and encoding tensor maps take about a millisecond, and most GEMMs take far less.
"""

import os
import sys
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from cutlass_nb.kernels.aligned import VECTOR_BYTES
from cutlass_nb.kernels.plans import Plan
from cutlass_nb.layout.base import round_up
from cutlass_nb.runtime import arrays, device, frameworks
from cutlass_nb.runtime.frameworks import Framework

_MOST_RECIPES = 4096
_SHARED_COUNTERS = 2**12
_PER_THREAD_STREAM = 2  # the one handle that means a different stream in each thread
_OPERAND_C, _OUT = 2, 3  # their places among the operands

_recipes: dict[Hashable, "Recipe"] = {}
_counters: dict[Hashable, Any] = {}


class Request:
    """The arguments of a call of `gemm`, split into the arrays' `addresses` and a cache `key` for everything else.

    `operands` are a, b, c, out, scale_a, scale_b and bias; `options` are the other arguments. `key` is None, and the
    call takes the slow path, unless the arrays are all CuPy's or all CUDA tensors of PyTorch.
    """

    def __init__(self, operands: Sequence[Any], options: tuple[Any, ...]) -> None:
        self.key: Hashable = None
        self.framework: Framework
        self.operands = operands
        if frameworks.is_tensor(operands[0]) and operands[0].is_cuda:
            self.framework, array_type = frameworks.PYTORCH, sys.modules["torch"].Tensor
        elif arrays.on_gpu(operands[0]):
            self.framework, array_type = frameworks.CUPY, sys.modules["cupy"].ndarray
        else:
            return
        if not all(each is None or isinstance(each, int | float) for each in options[:2]):  # alpha and beta
            return
        self.addresses: list[int] = []
        descriptions: list[Hashable] = []
        for operand in operands:
            if operand is None or isinstance(operand, int | float):
                self.addresses.append(0)
                descriptions.append(operand)
            elif isinstance(operand, array_type) and (description := self.framework.describe(operand)):
                self.addresses.append(address := self.framework.address(operand))
                descriptions.append((description, address % VECTOR_BYTES, self.addresses.index(address)))
            else:
                return
        self.ordinal = device.cupy().cuda.runtime.getDevice()
        self.key = (*descriptions, options, self.ordinal, os.environ.get("CUTLASS_NB_BACKEND"))


class Recipe:
    """The cached launches of an earlier call of `gemm`, to be run again for a call that differs only in its addresses.

    It keeps none of that call's arrays alive. Each run writes the new addresses into the launches' arguments.
    """

    def __init__(self, request: Request, plan: Plan, result: Any) -> None:
        framework, self._launches = request.framework, plan._steps
        self._lock = threading.Lock()  # between pointing the launches at arrays and making them
        self._spans = [
            (place, range(span.start - address, span.stop - address))
            for place, (operand, address) in enumerate(zip(request.operands, request.addresses, strict=True))
            if address and (span := arrays.byte_range(arrays.view(operand)))
        ]
        self._new_result: Callable[[], Any] | None = None
        addresses = list(request.addresses)
        if request.operands[_OUT] is None:
            self._new_result = framework.allocator(tuple(result.shape), arrays.view(result).dtype)
            addresses[_OUT] = framework.address(result)

        # Every other array that the launches use is temporary. Those get places in one allocation.
        counters = plan._call.counters
        self._counters = 0 if counters is None else counters.size
        addresses.append(0 if counters is None else arrays.address(counters))
        used = plan._arrays()
        sizes = {arrays.address(each): each.data.mem.size for each in used if arrays.address(each) not in addresses}
        *self._offsets, total = np.cumsum([0, *(round_up(size, 256) for size in sizes.values())]).tolist()
        self._new_scratch = framework.allocator((total,), np.dtype(np.uint8))

        self._held = [*addresses, *sizes]
        self._setters = [[each for launch in self._launches for each in launch.setters(old)] for old in self._held]
        for launch in self._launches:
            launch.arrays = []

    def fits(self, request: Request) -> bool:
        """Whether these launches can serve the request: `out` overlaps no input, except a C that is `out` itself."""
        if request.operands[_OUT] is None:
            return True
        addresses, spans = request.addresses, dict(self._spans)
        start, stop = addresses[_OUT] + spans[_OUT].start, addresses[_OUT] + spans[_OUT].stop
        return all(
            addresses[place] + span.stop <= start or stop <= addresses[place] + span.start
            for place, span in self._spans
            if place != _OUT and not (place == _OPERAND_C and addresses[place] == addresses[_OUT])
        )

    def run(self, request: Request) -> Any:
        """Queues the launches for the request's arrays on its framework's current stream, and returns D."""
        framework, addresses, result = request.framework, [*request.addresses, 0], request.operands[_OUT]
        stream = framework.stream(request.ordinal)
        if self._new_result:
            result = self._new_result()
            addresses[_OUT] = framework.address(result)
        if self._offsets:
            scratch = self._new_scratch()
            start = framework.address(scratch)
            addresses += [start + offset for offset in self._offsets]
            framework.keep_for_graph(scratch)
        if self._counters:
            counters = _zeroed_counters(self._counters, framework, request.ordinal, stream)
            addresses[len(request.addresses)] = counters.data.ptr
        with self._lock:
            device.cupy().cuda.runtime.setDevice(request.ordinal)  # a new thread has no context until it says so
            for new, old, setters in zip(addresses, self._held, self._setters, strict=True):
                if new != old:
                    for setter in setters:
                        setter(new)
            self._held = addresses
            for launch in self._launches:
                launch.on(stream)
        return result


def recall(request: Request) -> Recipe | None:
    """The cached launches of an earlier call that differed from `request` only in its addresses, or None."""
    try:
        recipe = _recipes.get(request.key)
    except TypeError:  # an unhashable argument, which the slow path will name
        return None
    return recipe if recipe and recipe.fits(request) else None


def remember(request: Request, plan: Plan, result: Any) -> None:
    """Caches the launches of `plan`, which has just returned `result` for `request`, so that `recall` can find them.

    It caches nothing if the request has no cache key (as for host arrays), a step of the plan is not a kernel launch,
    K is 0, or `out` overlaps an input other than a C that is `out` itself.
    """
    if request.key is None or not plan._launches_only or not plan._problem.k:
        return
    if arrays.is_array(result) and (recipe := Recipe(request, plan, result)).fits(request):
        if len(_recipes) >= _MOST_RECIPES:
            _recipes.clear()
        _recipes[request.key] = recipe


def _zeroed_counters(count: int, framework: Framework, ordinal: int, stream: int) -> Any:
    """An int32 array of at least `count` zeros on GPU number `ordinal`: the counters of split-K or stream-K.

    Kernels leave their counters at zero, so launches on one `stream` (a handle) share an array, and need no memset. A
    CUDA graph that `framework` is capturing gets its own, because it may be replayed on any stream.
    """
    key = (framework, ordinal, stream, stream == _PER_THREAD_STREAM and threading.get_ident())
    is_shared = count <= _SHARED_COUNTERS and not framework.is_capturing()
    if is_shared and key in _counters:
        return _counters[key]
    with framework.active():
        counters = device.cupy().zeros(_SHARED_COUNTERS if is_shared else count, np.int32)
    framework.keep_for_graph(counters)
    return _counters.setdefault(key, counters) if is_shared else counters
