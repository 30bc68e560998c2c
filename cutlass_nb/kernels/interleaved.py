"""What the kernels over interleaved operands share: the Python side of cuda/interleaved.cuh and clamp_epilogue.cuh."""

import struct

import numpy as np

from cutlass_nb import dtypes
from cutlass_nb.errors import Error
from cutlass_nb.kernels.configuration import Configuration
from cutlass_nb.kernels.packed import CHUNK_BITS, Format, Packed
from cutlass_nb.kernels.problem import Problem
from cutlass_nb.layout import ColumnMajorInterleaved, RowMajorInterleaved
from cutlass_nb.layout.base import ceil_div, round_up
from cutlass_nb.runtime.device import Device

_OUTPUTS = (dtypes.INT32, dtypes.INT8, dtypes.INT4, dtypes.FLOAT32)


class InterleavedFamily(Configuration):
    element: np.dtype

    def _settle_fields(self) -> None:
        super()._settle_fields()
        self._set(element=dtypes.resolve(self.element))
        if self.element not in self.elements:
            raise Error(f"{type(self).__name__} multiplies int8 or int4, not {self.element}.")

    @property
    def interleave(self) -> int:
        return CHUNK_BITS // dtypes.bits(self.element)

    def check(self, problem: Problem, backend: str, device: Device) -> None:
        self._check_elements(problem, (self.element,), _OUTPUTS)
        if problem.batch is not None:
            remedy = "Leave kernel out" if self.element == dtypes.INT8 else "Convert A and B to int8"
            raise Error(f"{self.name} multiplies one matrix at a time. {remedy}, or loop over the batch.")

    def storage(self, operand: str, shape: tuple[int, ...], problem: Problem) -> Format:
        layout = RowMajorInterleaved if operand == "B" else ColumnMajorInterleaved
        return Format.of((shape[0], shape[1]), problem.element_of(operand), layout(self.interleave, extent=shape))

    def macros(self, problem: Problem) -> dict[str, object]:
        element_c = problem.element_of("C")
        return {
            "OPERAND_BITS": dtypes.bits(self.element),
            "SCALAR": "int" if problem.is_exact else "float",
            "BETA_IS_ZERO": problem.element_c is None,
            "C_BITS": dtypes.bits(element_c),
            "C_IS_FLOAT": element_c == dtypes.FLOAT32,
            "D_BITS": dtypes.bits(problem.element_d),
            "D_IS_FLOAT": problem.element_d == dtypes.FLOAT32,
        }

    def _arguments(self, problem: Problem, log_tile: int, *operands: Packed | None) -> tuple[object, ...]:
        """A, B, C and D, then the C++ struct Problem."""
        buffers = [None if packed is None else packed.buffer.view(np.uint8) for packed in operands]
        strides = [0 if packed is None else self._group_bytes(packed) for packed in operands]
        sizes = (problem.m, round_up(problem.n, self.interleave), ceil_div(problem.k, self.interleave), log_tile)
        code, scalar = ("i", int) if problem.is_exact else ("f", float)
        return (*buffers, struct.pack(f"4q4i2{code}", *strides, *sizes, scalar(problem.alpha), scalar(problem.beta)))

    @staticmethod
    def _group_bytes(packed: Packed) -> int:
        assert isinstance(packed.layout, RowMajorInterleaved | ColumnMajorInterleaved)
        return packed.layout.stride[0] * dtypes.bits(packed.dtype) // 8
