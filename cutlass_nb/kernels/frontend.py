"""`gemm` and `plan`: check a user's arguments, choose a kernel, and make the result the user's kind of array."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from cutlass_nb.errors import Error
from cutlass_nb.kernels import choice, emulation, recipes, tuning
from cutlass_nb.kernels.configuration import Configuration
from cutlass_nb.kernels.operands import as_array_of_numbers, as_matrix, may_overlap_itself
from cutlass_nb.kernels.packed import Format, Matrix, Packed, as_array, memory_of
from cutlass_nb.kernels.plans import Plan
from cutlass_nb.kernels.problem import MAX_DIMENSION, Problem, scalar
from cutlass_nb.layout.base import Layout
from cutlass_nb.layout.matrix import ColumnMajor
from cutlass_nb.runtime import arrays, device, frameworks
from cutlass_nb.runtime.arrays import Array, Kind


def gemm(
    a: Any,
    b: Any,
    c: Any = None,
    *,
    alpha: float = 1,
    beta: float | None = None,
    scale_a: Any = None,
    scale_b: Any = None,
    bias: Any = None,
    activation: str | None = None,
    out: Any = None,
    out_dtype: Any = None,
    out_layout: Layout | str | None = None,
    kernel: Configuration | str | None = None,
    tune: bool = False,
    backend: str | None = None,
) -> Any:
    """Computes D = activation(alpha * (scale_a * A) @ (scale_b * B) + beta * C + bias) in one kernel.

    On a GPU the work is only queued: on PyTorch's current stream if any operand is a CUDA tensor, else on CuPy's.

    Parameters
    ----------
    a, b : array or Packed
        M×K and K×N, of one type (or of the two fp8 types), with any strides, from NumPy, CuPy, PyTorch or any library
        with DLPack or the CUDA array interface. A third axis in front makes a batch, as for NumPy's `@`.
    c : array or Packed, optional
        M×N. It is not read if `beta` is 0.
    alpha, beta : float
        `beta` defaults to 1 with `c`, and to 0 without.
    scale_a, scale_b : float or float32 array, optional
        The shape says what one value covers: (1, 1) the tensor; (M, 1) a row of A, and (1, N) a column of B; for fp8,
        (M, ⌈K/128⌉) a 1×128 block of A, and (⌈K/128⌉, ⌈N/128⌉) a 128×128 block of B.
    bias : array, optional
        N values, one for each column of D.
    activation : {"relu", "gelu", "gelu_tanh", "silu"}, optional
        "gelu" is the exact form, and "gelu_tanh" the usual approximation.
    out : array or Packed, optional
        Where to write D. It may overlap the inputs.
    out_dtype : optional
        By default A's type for floats, bfloat16 for fp8, and int32 for integers, or float32 if those have a scale, a
        float bias or a smooth activation. Integer and fp8 results saturate.
    out_layout : Layout or str, optional
        Makes the result a `Packed` in this layout.
    kernel : str or configuration, optional
        One of `cn.kernels.names()`, or a configuration from `cn.kernels`. By default, the fastest that fits.
    tune : bool
        Whether to choose the family's configuration by timing several on the GPU, and not by a cost model. The
        choice is kept in the disk cache. The emulator ignores it.
    backend : {"gpu", "emulator"}, optional
        By default $CUTLASS_NB_BACKEND, or else the GPU if there is one.

    Returns
    -------
    array or Packed
        `out`, or a new array of the same library and on the same device as `a`.

    Examples
    --------
    >>> a = np.float16([[1, 2], [3, -4]])
    >>> cn.gemm(a, a, bias=np.float16([0, 10]), activation="relu").tolist()
    [[7.0, 4.0], [0.0, 32.0]]
    """
    operands = (a, b, c, out, scale_a, scale_b, bias)
    options = (alpha, beta, activation, out_dtype, out_layout, kernel, tune, backend)
    request = recipes.Request(operands, options)
    if recipe := recipes.recall(request):
        return recipe.run(request)
    prepared = _prepare(operands, *options, reusable=False)
    result = prepared.run()
    if prepared.backend == "gpu":
        prepared._framework.keep_for_graph(prepared._arrays())
        if any(map(arrays.is_foreign, operands)):  # its library could reuse its memory, or read it, on any stream
            prepared._framework.synchronise()
    recipes.remember(request, prepared, result)
    return result


def plan(
    a: Any,
    b: Any,
    c: Any = None,
    *,
    alpha: float = 1,
    beta: float | None = None,
    scale_a: Any = None,
    scale_b: Any = None,
    bias: Any = None,
    activation: str | None = None,
    out: Any = None,
    out_dtype: Any = None,
    out_layout: Layout | str | None = None,
    kernel: Configuration | str | None = None,
    tune: bool = False,
    backend: str | None = None,
) -> Plan:
    """Checks, compiles and allocates what `gemm` would for the same arguments, and returns it as a `Plan` to run.

    Parameters
    ----------
    a, b, c, alpha, beta, scale_a, scale_b, bias, activation, out, out_dtype, out_layout, kernel, tune, backend
        As for `gemm`. The plan refers to the arrays, and does not copy them: each run reads their contents afresh.

    Examples
    --------
    >>> plan = cn.plan(np.ones((4, 6), np.float32), np.ones((6, 8), np.float32))
    >>> print(plan, *plan.notes, sep="\\n")
    Plan(4×8×6, float32 to float32)
    A is repacked on each run, because the kernel needs float32 in rows of whole, aligned 16-byte vectors.
    """
    options = (alpha, beta, activation, out_dtype, out_layout, kernel, tune, backend)
    prepared = _prepare((a, b, c, out, scale_a, scale_b, bias), *options, reusable=True)
    if prepared.backend == "gpu":
        prepared._framework.synchronise()  # it may run on another stream than the one that is clearing its buffers
    return prepared


def _prepare(
    arguments: tuple[Any, ...],
    alpha: Any,
    beta: Any,
    activation: Any,
    out_dtype: Any,
    out_layout: Any,
    kernel: Any,
    tune: Any,
    backend: Any,
    reusable: bool,
) -> Plan:
    """Checks `gemm`'s arguments, chooses a kernel, allocates D if need be, and returns the `Plan`.

    `arguments` is (a, b, c, out, scale_a, scale_b, bias). `reusable` says that the plan may be run more than once, as
    `cn.plan`'s may.
    """
    a, out = arguments[0], arguments[3]
    operands, factor = _read_operands(arguments, out_layout)
    describe = functools.partial(
        Problem.of, alpha=alpha, beta=beta, factor=factor, out_dtype=out_dtype, activation=activation
    )
    problem = describe(operands)
    shape = problem.shape
    wanted = _result_format(problem, out_layout) if out is None and out_layout is not None else None
    if problem.beta == 0 and "C" in operands:
        del operands["C"]
        describe.keywords["beta"] = 0
    if folded := _as_one_matrix(operands, problem):
        operands, problem = folded, describe(folded)
    if wanted and isinstance(wanted.layout, ColumnMajor):
        problem = replace(problem, column_major=problem.column_major | {"D"})
    elif wanted and hasattr(wanted.layout, "interleave"):
        problem = replace(problem, interleaved=True)

    backend, output = device.choose_backend(backend), operands.pop("D", None)
    configuration = choice.choose(kernel, problem, backend, device.current(backend))
    if not isinstance(tune, bool) or (tune and isinstance(kernel, Configuration)):
        raise Error("tune must be True or False. With True, give kernel as a family's name or leave it out.")
    if backend == "emulator":
        emulation.require_small(configuration, problem)
    elif tune and all(shape):
        configuration = tuning.fastest(type(configuration), problem, operands)

    def present() -> Any:
        return out

    kind = a._kind if isinstance(a, Packed) else Kind.of(a)
    with frameworks.of(map(memory_of, operands.values())).active():
        if wanted:
            written_whole = wanted == configuration.storage("D", shape, problem)
            out = output = wanted.allocate(kind, zeroed=not written_whole)
        elif out is None:
            result, present = _new_result(kind, shape, problem, reusable)
            output = result.reshape(problem.shape)
    return Plan(configuration, backend, problem, operands, output, present)


def _new_result(
    kind: Kind, shape: tuple[int, ...], problem: Problem, reusable: bool
) -> tuple[Array, Callable[[], Any]]:
    """Allocates D. Returns (a NumPy or CuPy array to write to, a function that gives it in the user's array library).

    If the plan is `reusable` and that library takes its arrays to be immutable, as JAX does, the function returns a
    fresh copy each time, which no later run can change.
    """
    result, present = kind.empty(shape, problem.element_d)
    if reusable and kind.may_be_immutable:
        return result, lambda: kind.wrap(arrays.as_unsigned(result).copy().view(result.dtype))
    return result, functools.cache(present)


def _read_operands(arguments: tuple[Any, ...], out_layout: Any) -> tuple[dict[str, Matrix], float | None]:
    """Converts (a, b, c, out, scale_a, scale_b, bias) to matrices. Returns (those that were given, a scalar factor).

    The keys are "A", "B", "C", "D", "scale_a", "scale_b" and "bias". A scale that is a plain number gets no key: the
    factor is the product of such scales, or None if there are none.
    """
    a, b, c, out, scale_a, scale_b, bias = arguments
    operands = {"A": _matrix(a, "A"), "B": _matrix(b, "B")} | ({} if c is None else {"C": _matrix(c, "C")})
    if out is not None:
        operands["D"] = _writable_output(out, out_layout)
    numbers = []
    for name, scale in (("scale_a", scale_a), ("scale_b", scale_b)):
        if scale is not None and not arrays.is_array(scale) and not isinstance(scale, list | tuple):
            numbers.append(scalar(name, scale))
        elif scale is not None:
            array = as_array_of_numbers(scale, name)
            operands[name] = array.reshape(1, 1) if array.size == 1 and array.ndim < 2 else array
    if bias is not None:
        array = as_array_of_numbers(bias, "bias")
        operands["bias"] = array.reshape(1, array.size) if array.ndim < 2 else array
    return operands, math.prod(numbers) if numbers else None


def _matrix(value: Any, name: str) -> Matrix:
    if isinstance(value, Packed):
        arrays.require_current_device(value.buffer, name)
        return value
    return as_matrix(value, name, batched=True)


def _writable_output(out: Any, out_layout: Layout | str | None) -> Matrix:
    output = _matrix(out, "out")
    given = out.buffer if isinstance(out, Packed) else out
    if not arrays.is_array(given) or not arrays.is_writable(given):
        raise Error("out must be an array that can be written to, or a Packed. Pass a writable copy, or omit it.")
    if may_overlap_itself(memory_of(output)):
        raise Error("out has strides that let its elements share memory, so it cannot hold D. Pass its .copy().")
    if out_layout is not None and not (
        isinstance(out, Packed) and Format.of(out.shape, out.dtype, out_layout, out.reordered).layout == out.layout
    ):
        raise Error(f"out_layout is {out_layout}, but out is not packed so. Give only one of the two.")
    return output


def _result_format(problem: Problem, out_layout: Layout | str) -> Format:
    if problem.batch is not None:
        raise Error("out_layout packs one matrix, and this is a batch. Leave it out, and pack each result.")
    return Format.of((problem.m, problem.n), problem.element_d, out_layout)


def _as_one_matrix(operands: dict[str, Matrix], problem: Problem) -> dict[str, Matrix] | None:
    """If a whole batch shares one B, returns the operands reshaped to a single GEMM with batch × M rows.

    So [batch, tokens, K] @ [K, N] reads B once, and wastes no part of a tile at the end of each matrix. Returns None if
    there is no such batch, or if reshaping would need a copy.
    """
    if not problem.batch or not 0 < problem.batch * problem.m <= MAX_DIMENSION:
        return None
    by_row = {"A", "C", "D"}
    if "scale_a" in operands and math.prod(operands["scale_a"].shape) > 1:
        by_row.add("scale_a")
    folded = {}
    for name, matrix in operands.items():
        if len(matrix.shape) == 2 and (name not in by_row or problem.batch == 1):
            folded[name] = matrix
        elif (array := as_array(matrix)) is None or array.ndim == 2:
            return None
        elif name not in by_row and (len(array) == 1 or array.strides[0] == 0):
            folded[name] = array[0]
        elif name in by_row and array.shape[:2] == problem.shape[:2] and _rows_are_evenly_spaced(array):
            folded[name] = array.reshape(math.prod(array.shape[:2]), array.shape[2])
        else:
            return None
    return folded


def _rows_are_evenly_spaced(batch: Array) -> bool:
    return 1 in batch.shape[:2] or batch.strides[0] == batch.shape[1] * batch.strides[1]
