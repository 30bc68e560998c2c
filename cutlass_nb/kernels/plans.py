"""`Plan`: a GEMM kernel bound to its operands, with the copies that bring them into the storage that it needs."""

import functools
from collections.abc import Callable
from typing import Any

from cutlass_nb.emulator import Profile
from cutlass_nb.errors import Error
from cutlass_nb.kernels import emulation, repacking
from cutlass_nb.kernels.aligned import AlignedMatrix
from cutlass_nb.kernels.configuration import Configuration
from cutlass_nb.kernels.packed import Matrix, Packed, as_array, copy, memory_of
from cutlass_nb.kernels.problem import Problem
from cutlass_nb.runtime import arrays, device, frameworks
from cutlass_nb.runtime.arrays import Kind
from cutlass_nb.runtime.gpu import GpuLaunch
from cutlass_nb.runtime.graph import Replay


class Plan:
    """A GEMM that is checked, compiled and ready to run any number of times. Made by `cn.plan`.

    Each run reads the operands as they are then, and overwrites the one result that the plan owns. So runs of one plan
    must not overlap, and a CUDA graph that captures a run needs the plan to stay alive.

    Attributes
    ----------
    kernel : configuration
        The kernel that was chosen.
    backend : {"gpu", "emulator"}
        Where it runs.
    notes : list of str
        Each copy that a run makes, and why.

    Examples
    --------
    >>> a = np.ones((4, 8), np.float32)
    >>> plan = cn.plan(a, a.T)
    >>> a *= 2
    >>> plan.kernel.name, plan.notes, float(plan.run()[0, 0])
    ('sgemm', [], 32.0)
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
        self.notes: list[str] = []
        self._problem = problem
        self._device = device.current(backend)
        self._present = present  # gives `output` as the kind of array that the user expects
        self._framework = frameworks.of(map(memory_of, [*inputs.values(), output]))
        self._steps: list[Any] = []  # the copies in, the GEMM, and the copy out
        self._launches_only = False  # whether each of them is a GpuLaunch
        if not all(problem.shape):
            return

        with self._framework.active():
            operands = {name: self._view_or_buffer(name, matrix) for name, matrix in inputs.items()}
            # A thread reads its part of C just before it writes that part of D, so those two may be one buffer.
            read = [each for name, each in operands.items() if not (name == "C" and _is_same(inputs["C"], output))]
            d = self._view_or_buffer("D", output, clear_of=read)
            fused = {name: operands.get(name) for name in ("scale_a", "scale_b", "bias")}
            self._call = kernel.call(problem, self._device, operands["A"], operands["B"], operands.get("C"), d, **fused)
        if backend == "emulator":
            emulation.require_small(kernel, problem, self._call)
        self._compiled = kernel.compile(problem, backend, self._device.arch)
        self._gemm = self._bound(self._compiled.bind)
        before = self._copies([(inputs[name], each, name) for name, each in operands.items()])
        self._steps = [*before, self._gemm, *self._copies([(d, output, "D")])]
        self._launches_only = all(isinstance(step, GpuLaunch) for step in self._steps)
        if backend == "gpu":
            self._ordinal = device.cupy().cuda.runtime.getDevice()
            self._streams = {self._framework.stream(self._ordinal)}  # those that its memory is known to be used on
            capturable = all(map(_is_capturable, [*inputs.values(), output]))
            work = functools.partial(_run_steps, self._steps)
            self._mixed_steps = Replay(work) if capturable and not self._launches_only else work

    def __repr__(self) -> str:
        return f"Plan({self._problem}, {self._problem.element} to {self._problem.element_d})"

    @property
    def source(self) -> str:
        """The kernel's CUDA C++, to which a profile's line numbers refer."""
        return self.kernel.source

    def run(self) -> Any:
        """Computes D and returns it.

        On a GPU the work is only queued: on PyTorch's current stream if any operand is a CUDA tensor, else on CuPy's.
        """
        if self._steps and self.backend == "gpu":
            self._run_on_gpu()
        else:
            with self._framework.active():
                _run_steps(self._steps)
        return self._present()

    def profile(self, *, trace: int | tuple[int, ...] = 0) -> Profile:
        """Computes D in the emulator, whatever the back end, and counts the memory traffic of each source line.

        `trace` is the block whose individual accesses are kept: its number, or its `blockIdx`.
        """
        if not all(self._problem.shape):
            raise Error("D is empty, so no kernel runs and there is nothing to profile.")
        emulation.require_small(self.kernel, self._problem, self._call)
        position = self._steps.index(self._gemm)
        with self._framework.active():
            _run_steps(self._steps[:position])
            profile = self._bound(functools.partial(self._compiled.profile, trace=trace))
            _run_steps(self._steps[position + 1 :])
        return profile

    def _bound(self, method: Callable[..., Any]) -> Any:
        return method(self._call.grid, self._call.threads, self._call.args, self._call.shared_bytes)

    def _arrays(self) -> list[Any]:
        """The GPU arrays that the plan's launches read or write: the user's operands and the plan's own buffers."""
        return [array for step in self._steps if isinstance(step, GpuLaunch) for array in step.arrays]

    def _run_on_gpu(self) -> None:
        stream = self._framework.stream(self._ordinal)
        if stream not in self._streams:
            self._streams.add(stream)
            self._framework.keep_for_stream(self, self._arrays())
        if self._launches_only:
            for launch in self._steps:
                launch.on(stream)
        else:
            with device.cupy().cuda.Device(self._ordinal), self._framework.active():
                self._mixed_steps()

    def _view_or_buffer(self, name: str, matrix: Matrix, clear_of: list[Matrix] | None = None) -> Matrix:
        """Returns what the kernel will use for operand `name`: `matrix` itself if it can, else a new staging buffer.

        A buffer is needed if `matrix` is stored in the wrong way, is on the wrong device, or overlaps any matrix in
        `clear_of`. The reason is added to `notes`.
        """
        on_gpu = self.backend == "gpu"
        wanted = self.kernel.storage(name, matrix.shape, self._problem)
        if (view := wanted.view(matrix)) is None:
            reason = f"the kernel needs {wanted}"
        elif arrays.on_gpu(memory_of(view)) != on_gpu:
            reason = f"the kernel runs on the {'GPU' if on_gpu else 'host'}"
        elif any(arrays.overlap(memory_of(view), memory_of(other)) for other in clear_of or ()):
            reason = "it overlaps an input"
        else:
            return view
        self.notes.append(f"{name} is repacked on each run, because {reason}.")
        # Every other way of copying writes the padding too.
        needs_zeros = isinstance(wanted, AlignedMatrix) and name != "D" and not self._by_kernel(matrix, name)
        return wanted.allocate(Kind(on_gpu), zeroed=needs_zeros)

    def _by_kernel(self, matrix: Matrix, name: str) -> bool:
        """Whether cuda/repack.cu can copy the user's `matrix` (operand `name`) to or from the GEMM's storage."""
        array, wanted = as_array(matrix), self.kernel.storage(name, matrix.shape, self._problem)
        plain = isinstance(wanted, AlignedMatrix) and arrays.on_gpu(array) and self.backend == "gpu"
        return plain and repacking.is_repackable(array)

    def _copies(self, moves: list[tuple[Matrix, Matrix, str]]) -> list[Callable[[], None]]:
        """Returns functions that copy each (source, target, operand's name), skipping those already in place."""
        steps: list[Callable[[], None]] = []
        by_kernel = []
        for source, target, name in moves:
            if _is_same(source, target):
                continue
            if not self._by_kernel(target if name == "D" else source, name):
                steps.append(functools.partial(copy, source, target))
                continue
            wanted: Any = self.kernel.storage(name, source.shape, self._problem)
            padding = 0 if name == "D" else wanted.padding
            by_kernel.append(
                repacking.StridedCopy(wanted.rows(as_array(source)), wanted.rows(as_array(target)), padding)
            )
        return [*steps, *repacking.launches(by_kernel, self.backend)]


def _run_steps(steps: list[Any]) -> None:
    """Runs a plan's steps (kernel launches and copy functions) in order. GPU work goes on CuPy's current stream."""
    for step in steps:
        if isinstance(step, GpuLaunch):
            step.on(device.cupy().cuda.get_current_stream().ptr)
        else:
            step()


def _is_same(first: Matrix, second: Matrix) -> bool:
    """Whether two matrices are the same view of the same memory: equal in address, shape, strides and type."""
    one, other = as_array(first), as_array(second)
    if one is None or other is None:
        return first is second
    return len({(arrays.on_gpu(x), arrays.address(x), x.shape, x.strides, x.dtype) for x in (one, other)}) == 1


def _is_capturable(matrix: Matrix) -> bool:
    """Whether copying `matrix` can be captured in a CUDA graph.

    It must be on the GPU and, if packed, row-major, column-major or interleaved. Any other layout is copied through a
    table of offsets that comes from the host.
    """
    return arrays.on_gpu(memory_of(matrix)) and (not isinstance(matrix, Packed) or matrix._format.is_grouped)
