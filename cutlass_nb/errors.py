"""The errors that a user can cause. Each names its cause and says what to change."""


class Error(Exception):
    """Base class of every error that cutlass_nb raises on purpose.

    Examples
    --------
    >>> try:
    ...     cn.parse("(4,8):(1,4,32)")
    ... except cn.Error:
    ...     print("not a layout")
    not a layout
    """


class CompileError(Error):
    """CUDA source did not compile. The message quotes the offending lines.

    Examples
    --------
    >>> cn.Kernel("__global__ void fill(int* x) { *x = one; }", "fill")
    Traceback (most recent call last):
    cutlass_nb.errors.CompileError: kernel.cu(1): error: identifier "one" is undefined ...
    """


class LaunchError(Error):
    """A kernel was refused before it ran, or failed while it ran.

    Examples
    --------
    >>> fill = cn.Kernel("__global__ void fill(int* x) { x[threadIdx.x] = 1; }", "fill")
    >>> fill(1, 32, (np.zeros(31, np.int32),))
    Traceback (most recent call last):
    cutlass_nb.errors.LaunchError: At kernel.cu:1, thread (31, 0, 0) ... out of bounds: it has 124 bytes...
    """
