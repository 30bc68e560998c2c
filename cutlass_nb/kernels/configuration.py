"""What a family of GEMM kernels provides to `plan`."""

import functools
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from cutlass_nb.hardware.chips import Architecture
from cutlass_nb.kernels.packed import Format, Packed
from cutlass_nb.kernels.problem import Problem
from cutlass_nb.runtime import Kernel
from cutlass_nb.runtime.device import Device

CUDA_DIRECTORY = Path(__file__).parent / "cuda"


@dataclass(frozen=True)
class Call:
    """The arguments of one launch."""

    grid: tuple[int, ...]
    threads: int
    args: tuple[Any, ...]
    shared_bytes: int


class Configuration(ABC):
    """One kernel of a family, whose source is cuda/<name>.cu and whose entry point is <name>_gemm."""

    name: ClassVar[str]
    elements: ClassVar[tuple[np.dtype, ...]]  # the types of A and B that the family takes

    @classmethod
    @abstractmethod
    def default(cls, problem: Problem, device: Device) -> Self:
        """The member of the family that suits a problem."""

    @abstractmethod
    def check(self, problem: Problem, backend: str, device: Device) -> None:
        """Raises an Error that says why this kernel cannot run the problem there, if it cannot."""

    @abstractmethod
    def format(self, operand: str, shape: tuple[int, int], dtype: np.dtype) -> Format:
        """How the kernel wants operand "A", "B", "C" or "D" stored."""

    @abstractmethod
    def macros(self, problem: Problem) -> dict[str, object]:
        """The names in capitals that the source expects to be defined."""

    @abstractmethod
    def call(self, problem: Problem, device: Device, a: Packed, b: Packed, c: Packed | None, d: Packed) -> Call: ...

    @property
    @abstractmethod
    def tile(self) -> tuple[int, int, int]:
        """The M, N and K that a block takes at a time."""

    @property
    def source(self) -> str:
        return _read_source(self.name)

    def compile(self, problem: Problem, backend: str, arch: Architecture) -> Kernel:
        macros = self.macros(problem).items()
        options = tuple(f"-D{name}={int(value) if isinstance(value, bool) else value}" for name, value in macros)
        return _compile(self.name, options, arch, backend)


@functools.cache
def _read_source(name: str) -> str:
    return (CUDA_DIRECTORY / f"{name}.cu").read_text(encoding="utf-8")


@functools.lru_cache(maxsize=256)
def _compile(name: str, options: tuple[str, ...], arch: Architecture, backend: str) -> Kernel:
    return Kernel(_read_source(name), f"{name}_gemm", (f"-I{CUDA_DIRECTORY}", *options), str(arch), backend)
