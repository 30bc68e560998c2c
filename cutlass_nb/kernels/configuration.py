"""What a family of GEMM kernels provides to `plan`."""

import functools
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from cutlass_nb.errors import Error
from cutlass_nb.hardware.chips import Architecture
from cutlass_nb.kernels.problem import Problem
from cutlass_nb.layout.base import integers
from cutlass_nb.runtime import Kernel
from cutlass_nb.runtime.arrays import Kind
from cutlass_nb.runtime.device import Device
from cutlass_nb.tiling.threadblock_swizzles import ThreadblockSwizzle

CUDA_DIRECTORY = Path(__file__).parent / "cuda"


@dataclass(frozen=True)
class Call:
    """The arguments of one launch."""

    grid: tuple[int, ...]
    threads: int
    args: tuple[Any, ...]
    shared_bytes: int


class Storage(Protocol):
    """A way to store a matrix. Its text ends the sentence "the kernel needs"."""

    def view(self, matrix: Any) -> Any:
        """The same memory in the form that the kernel takes, or None if the matrix is not stored so."""

    def allocate(self, kind: Kind, zeroed: bool = True) -> Any: ...


class Configuration(ABC):
    """One kernel of a family, whose source is cuda/<name>.cu and whose entry point is <name>_gemm."""

    name: ClassVar[str]
    elements: ClassVar[tuple[np.dtype, ...]]  # the types of A and B that the family takes

    def _set(self, **values: object) -> None:
        """For a frozen dataclass that is being made."""
        for name, value in values.items():
            object.__setattr__(self, name, value)

    def _settle_fields(self) -> None:
        """Holds each field to its annotation, and stores it as a plain Python value."""
        for field in fields(self):  # type: ignore[arg-type]
            name, value = field.name, getattr(self, field.name)
            if value is None and field.default is None:
                continue
            if field.type in (int, int | None):
                self._set(**{name: integers(name, value, 1)[0]})
            elif field.type is bool:
                if not isinstance(value, int | np.integer | np.bool_) or value not in (0, 1):
                    raise Error(f"{name} must be True or False, not {value!r}.")
                self._set(**{name: bool(value)})
            elif field.type is str:
                if not isinstance(value, str):
                    raise Error(f"{name} must be a name such as {field.default!r}, not {value!r}.")
                self._set(**{name: value.strip().lower()})
            elif field.type is ThreadblockSwizzle and not isinstance(value, ThreadblockSwizzle):
                raise Error(f"{name} must be one such as cn.tiling.GemmIdentityThreadblockSwizzle(4), not {value!r}.")

    @classmethod
    def default(cls, problem: Problem, device: Device) -> Self:
        """The member of the family that suits a problem."""
        return cls()

    @abstractmethod
    def check(self, problem: Problem, backend: str, device: Device) -> None:
        """Raises an Error that says why this kernel cannot run the problem there, if it cannot."""

    def _check_elements(self, problem: Problem, inputs: tuple[np.dtype, ...], outputs: tuple[np.dtype, ...]) -> None:
        if problem.element not in inputs:
            taken = " or ".join(map(str, inputs))
            raise Error(f"This {self.name} kernel multiplies {taken}, but A and B hold {problem.element}.")
        for name, element in {"C": problem.element_c, "D": problem.element_d}.items():
            if element is not None and element not in outputs:
                remedy = "Convert it with .astype()." if name == "C" else "Choose one as out_dtype."
                raise Error(f"{name} cannot be {element}: {self.name} takes {', '.join(map(str, outputs))}. {remedy}")

    def _check_shared_bytes(self, needed: int, device: Device) -> None:
        if needed > device.arch.shared_bytes:
            raise Error(
                f"Threadblock {self.tile} needs {needed} bytes of shared memory, and {device.arch} has "
                f"{device.arch.shared_bytes}. Choose a smaller one."
            )

    @abstractmethod
    def storage(self, operand: str, shape: tuple[int, ...], problem: Problem) -> Storage:
        """How the kernel wants operand "A", "B", "C" or "D" stored."""

    @abstractmethod
    def macros(self, problem: Problem) -> dict[str, object]:
        """The names in capitals that the source expects to be defined."""

    @abstractmethod
    def call(self, problem: Problem, device: Device, a: Any, b: Any, c: Any, d: Any) -> Call:
        """The launch, on operands that are stored as `storage` asks. `c` is None if beta is zero."""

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
