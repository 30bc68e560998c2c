import pytest

import cutlass_nb as cn


def compile_body(parameters, body, backend, prelude="", options=()):
    """A kernel whose body starts on line 2, where `t` is the thread's index in its block and `i` in the grid."""
    head = f"__global__ void k({parameters}) {{ const int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;"
    return cn.Kernel(f"{prelude} {head}\n{body.strip()}\n}}", "k", options, backend=backend)


@pytest.fixture
def kernel(backend):
    """Compiles a kernel whose result is defined, for each back end."""
    return lambda parameters, body, prelude="": compile_body(parameters, body, backend, prelude)


@pytest.fixture
def emulated():
    """Compiles a kernel for the emulator only."""
    return lambda parameters, body, prelude="", options=(): compile_body(parameters, body, "emulator", prelude, options)
