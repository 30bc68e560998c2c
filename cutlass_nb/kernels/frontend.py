"""`gemm` and `plan`: from a user's matrices to a kernel's operands, and back."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from cutlass_nb.emulator import Profile
from cutlass_nb.errors import Error
from cutlass_nb.kernels import choice, emulation
from cutlass_nb.kernels.configuration import Configuration
from cutlass_nb.kernels.operands import as_matrix, may_overlap_itself
from cutlass_nb.kernels.packed import Format, Packed, copy, memory_of
from cutlass_nb.kernels.problem import Problem
from cutlass_nb.layout.base import Layout
from cutlass_nb.layout.matrix import ColumnMajor
from cutlass_nb.runtime import arrays, device
from cutlass_nb.runtime.arrays import Array, Kind
from cutlass_nb.runtime.graph import Replay

Matrix = Packed | Array


class Plan:
    """A GEMM that is checked, compiled and ready to run any number of times. Made by `plan`.

    Each run reads the operands as they are then, and overwrites the one result that the plan owns.
    """

    def __init__(
        self,
        kernel: Configuration,
        backend: str,
        problem: Problem,
        inputs: dict[str, Matrix],
        output: Matrix,
        present: Callable[[], Any],
    ) -> None:
        self.kernel = kernel
        self.backend = backend
        self.notes: list[str] = []  # the copies that each run makes, and why
        self._problem = problem
        self._device = device.current(backend)
        self._before: list[Callable[[], None]] = []
        self._after: list[Callable[[], None]] = []
        self._present = present  # gives `output` as the kind of array that the user expects
        self._run: Callable[[], Any] = lambda: None
        if not all(problem.shape):
            return

        operands = {name: self._adopt(name, matrix) for name, matrix in inputs.items()}
        # A thread reads its part of C just before it writes that part of D, so those two may be one buffer.
        read = [memory_of(each) for name, each in operands.items() if not (name == "C" and inputs["C"] is output)]
        d = self._adopt("D", output, clear_of=read)
        self._call = kernel.call(problem, self._device, operands["A"], operands["B"], operands.get("C"), d)
        if backend == "emulator":
            emulation.require_small(kernel, problem, self._call)
        self._compiled = kernel.compile(problem, backend, self._device.arch)

        self._run = self._bound(self._compiled.bind)
        if self._before or self._after:
            self._run = functools.partial(self._between_copies, self._run)
            if backend == "gpu":
                capturable = all(map(_is_capturable, [*inputs.values(), output]))
                self._run = device.stay_on_current(Replay(self._run) if capturable else self._run)

    def __repr__(self) -> str:
        return f"Plan({self._problem}, {self._problem.element} to {self._problem.element_d})"

    @property
    def source(self) -> str:
        """The kernel's CUDA C++, to which a profile's line numbers refer."""
        return self.kernel.source

    def run(self) -> Any:
        """Computes D and returns it. On a GPU, the work goes to CuPy's current stream."""
        self._run()
        return self._present()

    def profile(self, *, trace: int | tuple[int, ...] = 0) -> Profile:
        """Computes D in the emulator, whatever the back end, and counts the memory traffic by source line."""
        self.kernel.check(self._problem, "emulator", self._device)
        if not all(self._problem.shape):
            raise Error("D is empty, so no kernel runs and there is nothing to profile.")
        emulation.require_small(self.kernel, self._problem, self._call)
        return self._between_copies(lambda: self._bound(functools.partial(self._compiled.profile, trace=trace)))

    def _bound(self, method: Callable[..., Any]) -> Any:
        return method(self._call.grid, self._call.threads, self._call.args, self._call.shared_bytes)

    def _between_copies(self, launch: Callable[[], Any]) -> Any:
        for step in self._before:
            step()
        outcome = launch()
        for step in self._after:
            step()
        return outcome

    def _adopt(self, name: str, matrix: Matrix, clear_of: list[Array] | None = None) -> Matrix:
        """`matrix` itself if the kernel can use it as it is; else a buffer that each run copies it to or from."""
        on_gpu = self.backend == "gpu"
        wanted = self.kernel.storage(name, matrix.shape, self._problem)
        if (view := wanted.view(matrix)) is None:
            reason = f"the kernel needs {wanted}"
        elif arrays.on_gpu(memory_of(view)) != on_gpu:
            reason = f"the kernel runs on the {'GPU' if on_gpu else 'host'}"
        elif any(arrays.overlap(memory_of(view), other) for other in clear_of or ()):
            reason = "it overlaps an input"
        else:
            return view
        packed = wanted.allocate(Kind(on_gpu), zeroed=False)
        self.notes.append(f"{name} is repacked on each run, because {reason}.")
        if name == "D":
            self._after.append(functools.partial(copy, packed, matrix))
        else:
            self._before.append(functools.partial(copy, matrix, packed))
        return packed


def _is_capturable(matrix: Matrix) -> bool:
    """Whether copying `matrix` involves the host in nothing but launching."""
    return arrays.on_gpu(memory_of(matrix)) and (not isinstance(matrix, Packed) or matrix._format.is_grouped)


def plan(
    a: Any,
    b: Any,
    c: Any = None,
    *,
    alpha: float = 1,
    beta: float | None = None,
    out: Any = None,
    out_dtype: Any = None,
    out_layout: Layout | str | None = None,
    kernel: Configuration | str | None = None,
    backend: str | None = None,
) -> Plan:
    """Prepares what `gemm` would do with the same arguments."""
    prepared = _prepare(a, b, c, alpha, beta, out, out_dtype, out_layout, kernel, backend)
    if prepared.backend == "gpu":  # it may be run on another stream than the one that has just cleared its buffers
        device.cupy().cuda.get_current_stream().synchronize()
    return prepared


def gemm(
    a: Any,
    b: Any,
    c: Any = None,
    *,
    alpha: float = 1,
    beta: float | None = None,
    out: Any = None,
    out_dtype: Any = None,
    out_layout: Layout | str | None = None,
    kernel: Configuration | str | None = None,
    backend: str | None = None,
) -> Any:
    """D = alpha * A @ B + beta * C, as the kind of array that A is, or as a `Packed` with `out_layout`.

    Operands are NumPy, CuPy or DLPack matrices of any strides, or `Packed`. `beta` defaults to 1 with `c` and to 0
    without; at 0, C is never read. Integers give int32 by default, exactly if alpha and beta are whole numbers; other
    scaling is done in float32 and rounded to even. Results saturate. `kernel` is one of `cn.kernels.names()` or a
    configuration, and defaults to the fastest that fits. `backend` is "gpu" or "emulator".
    """
    return _prepare(a, b, c, alpha, beta, out, out_dtype, out_layout, kernel, backend).run()


def _prepare(
    a: Any, b: Any, c: Any, alpha: Any, beta: Any, out: Any, out_dtype: Any, out_layout: Any, kernel: Any, backend: Any
) -> Plan:
    given = {"A": _matrix(a, "A"), "B": _matrix(b, "B"), "C": None if c is None else _matrix(c, "C")}
    output = None if out is None else _writable_output(out, out_layout)
    problem = Problem.of(given["A"], given["B"], given["C"], output, alpha, beta, out_dtype)
    wanted = None
    if out is None and out_layout is not None:
        if problem.batch is not None:
            raise Error("out_layout packs one matrix, and this is a batch. Leave it out, and pack each result.")
        wanted = Format.of((problem.m, problem.n), problem.element_d, out_layout)
        if isinstance(wanted.layout, ColumnMajor):
            problem = replace(problem, column_major=problem.column_major | {"D"})
        elif hasattr(wanted.layout, "interleave"):
            problem = replace(problem, interleaved=True)
    backend = device.choose_backend(backend)
    configuration = choice.choose(kernel, problem, backend, device.current(backend))
    if backend == "emulator":
        emulation.require_small(configuration, problem)
    if problem.beta == 0:
        del given["C"]

    if out is None:
        kind = a._kind if isinstance(a, Packed) else Kind.of(a)
        if wanted is None:
            output = kind.module.empty(problem.shape, kind.holder(problem.element_d))
        else:
            written_whole = wanted == configuration.storage("D", problem.shape, problem)
            out = output = wanted.allocate(kind, zeroed=not written_whole)
    present = functools.cache(lambda: kind.wrap(output) if out is None else out)
    return Plan(configuration, backend, problem, given, output, present)


def _matrix(value: Any, name: str) -> Matrix:
    if isinstance(value, Packed):
        arrays.require_current_device(value.buffer, name)
        return value
    return as_matrix(value, name, batched=True)


def _writable_output(out: Any, out_layout: Layout | str | None) -> Matrix:
    output = _matrix(out, "out")
    if not (isinstance(out, Packed) or arrays.is_array(out)) or not arrays.is_writable(memory_of(output)):
        raise Error("out must be an array that can be written to, or a Packed. Pass its .copy(), or omit it.")
    if may_overlap_itself(memory_of(output)):
        raise Error("out has strides that let its elements share memory, so it cannot hold D. Pass its .copy().")
    if out_layout is not None and not (
        isinstance(out, Packed) and Format.of(out.shape, out.dtype, out_layout, out.reordered).layout == out.layout
    ):
        raise Error(f"out_layout is {out_layout}, but out is not packed so. Give only one of the two.")
    return output
