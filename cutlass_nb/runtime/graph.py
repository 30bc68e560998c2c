"""Replays a sequence of CuPy operations and launches as a CUDA graph, at the host cost of one launch."""

from collections.abc import Callable

from cutlass_nb.runtime import device


class Replay:
    """A callable that repeats the GPU operations of `work`, a function of no arguments, as a CUDA graph.

    The first call runs `work`. The second captures it, and from then on only the graph is launched, so its Python code
    no longer runs. While the caller is capturing a graph of its own, `work` is always run.
    """

    def __init__(self, work: Callable[[], None]) -> None:
        self._work = work
        self._cuda = device.cupy().cuda
        self._pool = self._cuda.MemoryPool()  # the graph's temporaries must never be lent to anyone else
        self._launch: Callable[[], None] | None = None
        self._has_run = False

    def __call__(self) -> None:
        stream = self._cuda.get_current_stream()
        if not self._has_run or (stream.ptr and stream.is_capturing()):  # the caller's own capture needs the real work
            self._has_run = True
            return self._work()
        self._launch = self._launch or self._capture()
        self._launch()

    def _capture(self) -> Callable[[], None]:
        with self._cuda.Stream(non_blocking=True) as stream, self._cuda.using_allocator(self._pool.malloc):
            stream.begin_capture()
            try:
                self._work()
            finally:
                graph = stream.end_capture()
        return graph.launch
