"""The errors that a user can cause. Each names its cause and says what to change."""


class Error(Exception):
    """Base class of every error that cutlass_nb raises on purpose."""


class CompileError(Error):
    """CUDA source did not compile. The message quotes the offending lines."""


class LaunchError(Error):
    """A kernel was refused before it ran, or failed while it ran."""
