"""Finds the kernel families, and chooses one of them for a problem."""

import difflib
import functools
import pkgutil
from importlib import import_module

import numpy as np

from cutlass_nb.errors import Error
from cutlass_nb.kernels.configuration import Configuration
from cutlass_nb.kernels.problem import Problem
from cutlass_nb.runtime.device import Device


@functools.cache
def families() -> dict[str, type[Configuration]]:
    """The configuration class of every module in kernels/families, by family name, with the highest priority first."""
    package = import_module("cutlass_nb.kernels.families")
    names = {f"{package.__name__}.{module.name}" for module in pkgutil.iter_modules(package.__path__)}
    classes = (each for name in names for each in vars(import_module(name)).values() if isinstance(each, type))
    found = {each for each in classes if issubclass(each, Configuration) and each.__module__ in names}
    return {family.name: family for family in sorted(found, key=lambda family: (-family.priority, family.name))}


def names() -> list[str]:
    """The names of the kernel families, any of which `cn.gemm` and `cn.plan` take as `kernel`.

    Examples
    --------
    >>> "wgmma" in cn.kernels.names()
    True
    """
    return sorted(families())


def choose(kernel: Configuration | str | None, problem: Problem, backend: str, device: Device) -> Configuration:
    """The configuration to run, or an Error that says why there is none.

    `kernel` is a configuration, which is only checked; a family's name, for that family's default; or None, for the
    default of the fastest family that can run the problem.
    """
    if isinstance(kernel, Configuration):
        kernel.check(problem, backend, device)
        return kernel
    candidates = _candidates(problem, backend) if kernel is None else [_family(kernel)]
    taken = ", ".join(dict.fromkeys(str(element) for family in candidates for element in family.elements))
    refusal = Error(
        f"A and B hold {problem.element}, but {kernel or 'gemm'} multiplies only {taken}. {_remedy(problem.element)}"
    )
    for family in candidates:
        if problem.element in family.elements:
            try:
                return choose(family.default(problem, device), problem, backend, device)
            except Error as error:
                refusal = error
    raise refusal


def _remedy(element: np.dtype) -> str:
    if any(element in family.elements for family in families().values()):
        return "Leave kernel out, or convert them with .astype()."
    if element.kind == "f":
        return "Convert them with .astype(np.float32)."
    return "Scale the values into the range of one of those, then convert with .astype()."


def _candidates(problem: Problem, backend: str) -> list[type[Configuration]]:
    """The families that `cn.gemm` tries when no kernel is named, in order of preference.

    That is their order of priority, with two exceptions. Interleaved operands go first to the kernels that need not
    repack them. In the emulator, Hopper's kernels come last, since a profile shows no bank conflicts or sectors for TMA
    and wgmma.
    """

    def drawbacks(family: type[Configuration]) -> tuple[bool, bool]:
        return backend == "emulator" and family._hopper_only, problem.interleaved and not family._interleaved

    return sorted((family for family in families().values() if family.priority), key=drawbacks)


def _family(name: object) -> type[Configuration]:
    if family := families().get(str(name).strip().lower()):
        return family
    nearest = "".join(f" Did you mean {match!r}?" for match in difflib.get_close_matches(str(name), names(), n=1))
    raise Error(f"kernel is {name!r}. Use one of {names()} or a configuration like cn.kernels.DefaultGemm().{nearest}")
