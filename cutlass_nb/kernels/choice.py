"""The choice of a kernel for a problem."""

import difflib

import numpy as np

from cutlass_nb.errors import Error
from cutlass_nb.kernels.configuration import Configuration
from cutlass_nb.kernels.families.b1 import BinaryGemm
from cutlass_nb.kernels.families.hfma2 import Hgemm
from cutlass_nb.kernels.families.igemm import Igemm
from cutlass_nb.kernels.families.interleaved import DefaultGemm
from cutlass_nb.kernels.families.interleaved_sm90 import InterleavedSm90
from cutlass_nb.kernels.families.mma import MmaGemm
from cutlass_nb.kernels.families.sgemm import Sgemm
from cutlass_nb.kernels.families.volta import VoltaGemm
from cutlass_nb.kernels.families.wgmma import WgmmaGemm
from cutlass_nb.kernels.interleaved import InterleavedFamily
from cutlass_nb.kernels.problem import Problem
from cutlass_nb.runtime.device import Device

_FASTEST_FIRST: tuple[type[Configuration], ...] = (
    WgmmaGemm,
    InterleavedSm90,
    DefaultGemm,
    Igemm,
    MmaGemm,
    Sgemm,
    VoltaGemm,
    BinaryGemm,
)
_BY_NAME = {family.name: family for family in _FASTEST_FIRST} | {Hgemm.name: Hgemm}  # fp16 sums must be asked for


def names() -> list[str]:
    """The names that `kernel=` takes."""
    return sorted(_BY_NAME)


def choose(kernel: Configuration | str | None, problem: Problem, backend: str, device: Device) -> Configuration:
    """`kernel`, or the default of the family so named, or the fastest of all that can run the problem."""
    if isinstance(kernel, Configuration):
        kernel.check(problem, backend, device)
        return kernel
    families = _candidates(problem, backend) if kernel is None else (_family(kernel),)
    taken = ", ".join(dict.fromkeys(str(element) for family in families for element in family.elements))
    refusal = Error(
        f"A and B hold {problem.element}, but {kernel or 'gemm'} multiplies only {taken}. {_remedy(problem.element)}"
    )
    for family in families:
        if problem.element in family.elements:
            try:
                return choose(family.default(problem, device), problem, backend, device)
            except Error as error:
                refusal = error
    raise refusal


def _remedy(element: np.dtype) -> str:
    if any(element in family.elements for family in _FASTEST_FIRST):
        return "Leave kernel out, or convert them with .astype()."
    if element.kind == "f":
        return "Convert them with .astype(np.float32)."
    return "Scale the values into the range of one of those, then convert with .astype()."


def _candidates(problem: Problem, backend: str) -> list[type[Configuration]]:
    """Interleaved data goes to a kernel that need not repack it. The emulator passes over Hopper's kernels, since a
    profile sees nothing of what TMA and wgmma move.
    """
    families = [each for each in _FASTEST_FIRST if backend == "gpu" or each not in (WgmmaGemm, InterleavedSm90)]
    return sorted(families, key=lambda family: problem.interleaved and not issubclass(family, InterleavedFamily))


def _family(name: object) -> type[Configuration]:
    if family := _BY_NAME.get(str(name).strip().lower()):
        return family
    nearest = "".join(f" Did you mean {match!r}?" for match in difflib.get_close_matches(str(name), names(), n=1))
    raise Error(f"kernel is {name!r}. Use one of {names()} or a configuration like cn.kernels.DefaultGemm().{nearest}")
