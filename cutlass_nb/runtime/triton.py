"""Runs `@triton.jit` functions in the emulator: Triton compiles them for an H100, which needs no GPU."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cutlass_nb import dtypes
from cutlass_nb.emulator import Profile
from cutlass_nb.errors import CompileError, Error, LaunchError
from cutlass_nb.hardware import WARP_SIZE
from cutlass_nb.hardware.chips import HOPPER, MAX_GRID
from cutlass_nb.hardware.tensor_maps import SWIZZLES
from cutlass_nb.runtime import arrays
from cutlass_nb.runtime.kernel import Dimensions, Kernel
from cutlass_nb.runtime.launch import dim3
from cutlass_nb.runtime.tensor_map import tensor_map

Grid = Dimensions | Callable[[dict[str, Any]], Dimensions]


def from_triton(function: Any) -> "TritonKernel":
    """A Triton kernel that runs in the emulator, on NumPy or CPU PyTorch arrays, and is profiled by line of its Python.

    Launch it as Triton does, with `kernel[grid](*args, **meta)`, or call `kernel.profile(grid, *args, **meta)`. It
    needs the `triton` extra.

    Parameters
    ----------
    function
        A `@triton.jit` function. Under `@triton.autotune`, its first configuration is used, and `meta` overrides that.

    Examples
    --------
    >>> @triton.jit  # doctest: +SKIP
    ... def double(x, N: tl.constexpr):
    ...     tl.store(x + tl.arange(0, N), 2 * tl.load(x + tl.arange(0, N)))
    >>> cn.from_triton(double).profile((1,), np.ones(128, np.float32), N=128).global_sectors  # doctest: +SKIP
    32
    >>> cn.from_triton(print)
    Traceback (most recent call last):
    cutlass_nb.errors.Error: from_triton takes a @triton.jit function, not a builtin_function_or_method.
    """
    if not (hasattr(function, "arg_names") and hasattr(function, "fn")):
        raise Error(f"from_triton takes a @triton.jit function, not a {type(function).__name__}.")
    return TritonKernel(function)


class TritonKernel:
    """A `@triton.jit` function that runs in the emulator, made by `from_triton`. Launch it with `kernel[grid](...)`.

    Like Triton, it compiles again for each new combination of argument types and constants.
    """

    def __init__(self, function: Any) -> None:
        self._function = function
        self._load = functools.cache(functools.partial(Kernel.from_ptx, backend="emulator"))

    def __getitem__(self, grid: Grid) -> Callable[..., None]:
        return lambda *args, **meta: self._launch(Kernel.__call__, grid, args, meta)

    def profile(self, grid: Grid, /, *args: Any, **meta: Any) -> Profile:
        """Launches the kernel, and returns its memory traffic and findings by line."""
        return self._launch(Kernel.profile, grid, args, meta)

    def _launch(self, method: Callable[..., Any], grid: Grid, args: tuple[Any, ...], meta: dict[str, Any]) -> Any:
        function = self._function
        while not hasattr(function, "params"):  # an autotuner, or heuristics
            named = dict(zip(function.arg_names, args, strict=False))
            if hasattr(function, "configs"):
                meta = function.configs[0].all_kwargs() | meta
            for name, rule in getattr(function, "values", {}).items():
                meta[name] = rule(named | meta)
            function = function.fn
        compiled, bound, types = _compile(function, args, meta)

        x, y, z = dim3("grid", grid(bound) if callable(grid) else grid, MAX_GRID)
        about, descriptors = compiled.metadata, iter(getattr(compiled.metadata, "tensordesc_meta", None) or ())
        arguments = list(_arguments(tuple(types), tuple(bound.values()), descriptors))
        scratch = np.zeros(x * y * z * about.num_ctas * about.global_scratch_size, np.uint8)
        arguments += [scratch if scratch.size else None, None]  # the second is for Triton's own profiler
        shape = (x * about.num_ctas, y, z), WARP_SIZE * about.num_warps
        return method(self._load(compiled.asm["ptx"]), *shape, arguments, about.shared, cluster=about.num_ctas)


@dataclass
class _AsTensor:
    """Wraps an array so that Triton takes it for a tensor, which needs only `dtype` and `data_ptr()`."""

    array: Any
    dtype: np.dtype

    def data_ptr(self) -> int:
        return arrays.address(self.array)


def _compile(function: Any, args: tuple[Any, ...], meta: dict[str, Any]) -> tuple[Any, dict[str, Any], list[Any]]:
    """Compiles a `@triton.jit` function for an H100, specialised as for a launch with `args` and the keywords `meta`.

    Returns Triton's compiled kernel, the arguments by name, and a list of their Triton types, such as "i32".
    """
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.experimental.gluon._runtime import GluonASTSource
    from triton.runtime.jit import create_function_from_signature

    backend = triton.compiler.make_backend(target := GPUTarget("cuda", HOPPER.capability, WARP_SIZE))
    bind = create_function_from_signature(function.signature, function.params, backend)
    meta = {"debug": bool(function.debug), **{name: _for_triton(value) for name, value in meta.items()}}
    try:
        bound, specialisation, rest = bind(*map(_for_triton, args), **meta)
        options, types, constants, attributes = function._pack_args(backend, meta, bound, specialisation, rest)
    except (TypeError, KeyError, ValueError, OverflowError, AssertionError) as cause:
        raise LaunchError(str(cause).replace("dynamic_func", function.__name__)) from None
    try:
        source = GluonASTSource if function.is_gluon() else triton.compiler.ASTSource
        compiled = triton.compile(source(function, types, constants, attributes), target, vars(options))
    except (triton.TritonError, RuntimeError) as cause:
        raise CompileError(f"Triton cannot compile {function.__name__}: {cause}") from cause
    return compiled, bound, list(types.values())


def _for_triton(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_for_triton, value))
    if arrays.is_array(value):
        return _AsTensor(array := arrays.view(value), array.dtype)
    return value.item() if isinstance(value, np.generic) else value


def _arguments(type: Any, value: Any, descriptors: Iterator[dict[str, Any]]) -> Iterator[Any]:
    """Yields the PTX kernel's arguments for one Triton argument `value`, whose Triton type is `type`, such as "i32".

    A constant has none, and a tuple or a tensor descriptor has several. `descriptors` yields the compiler's metadata
    (block size and swizzle) for each tensor descriptor in turn.
    """
    if isinstance(type, tuple):
        for pair in zip(type, value, strict=True):
            yield from _arguments(*pair, descriptors)
    elif isinstance(value, _AsTensor):
        if min(value.array.strides, default=0) < 0:
            raise LaunchError("A Triton kernel cannot take an array with a negative stride. Pass its .copy().")
        yield arrays.span(value.array)
    elif type.startswith("tensordesc"):
        base, about = arrays.view(value.base), next(descriptors)
        if value.padding != "zero" or getattr(value, "round_f32_to_tf32", False):
            raise LaunchError("A TensorDescriptor with NaN padding or tf32 rounding must be made in the kernel here.")
        array = arrays.strided(base, tuple(value.shape), tuple(each * base.itemsize for each in value.strides))
        tiles = tensor_map(array, about["block_size"], SWIZZLES[about["swizzle"]])
        yield from (replace(tiles, memory=arrays.span(base)), *value.shape, *value.strides)
    elif type != "constexpr" and (element := dtypes.from_triton(type)):
        yield np.array(value).astype(element.dtype).tobytes()
