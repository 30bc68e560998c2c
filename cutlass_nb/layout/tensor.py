"""The layouts of vectors, and of the 4-D tensors of convolutions, whose coordinates are (n, h, w, c)."""

from dataclasses import dataclass
from typing import ClassVar

from cutlass_nb.errors import Error
from cutlass_nb.layout.base import Index
from cutlass_nb.layout.cutlass import CutlassLayout


@dataclass(frozen=True)
class PackedVectorLayout(CutlassLayout):
    """Adjacent elements."""

    axes: ClassVar[tuple[str, ...]] = ("index",)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.stride != (1,):
            raise Error(f"PackedVectorLayout's stride is always 1, not {self.stride[0]}. For gaps, use a CuTe layout.")

    def _offset(self, index: Index) -> Index:
        return index

    def _packed_stride(self, length: int) -> tuple[int, ...]:
        return (1,)

    def _capacity(self, length: int) -> int:
        return length


class _Tensor4D(CutlassLayout):
    """Images (n) of rows (h) of pixels (w) of channels (c). A name lists the axes from slowest to fastest."""

    axes: ClassVar[tuple[str, ...]] = ("n", "h", "w", "c")

    def _capacity(self, n: int, h: int, w: int, c: int) -> int:
        return n * self.stride[2]

    def _default_extent(self) -> tuple[int, ...]:
        return (2, 3, 4, 8)


class TensorNHWC(_Tensor4D):
    """Each pixel's channels are adjacent."""

    def _offset(self, n: Index, h: Index, w: Index, c: Index) -> Index:
        return n * self.stride[2] + h * self.stride[1] + w * self.stride[0] + c

    def _packed_stride(self, n: int, h: int, w: int, c: int) -> tuple[int, ...]:
        return (c, w * c, h * w * c)


class TensorNCHW(_Tensor4D):
    """Each channel is a row-major image."""

    def _offset(self, n: Index, h: Index, w: Index, c: Index) -> Index:
        return n * self.stride[2] + c * self.stride[1] + h * self.stride[0] + w

    def _packed_stride(self, n: int, h: int, w: int, c: int) -> tuple[int, ...]:
        return (w, h * w, c * h * w)


@dataclass(frozen=True)
class _InterleavedTensor4D(_Tensor4D):
    """Channels in groups of `interleave`. CUTLASS leaves no room for a last group that is not full."""

    interleave: int

    def _default_extent(self) -> tuple[int, ...]:
        return (2, 3, 4, 2 * self.interleave)


class TensorNCxHWx(_InterleavedTensor4D):
    """Activations: each group of channels is an image, in which each pixel's channels are adjacent."""

    def _offset(self, n: Index, h: Index, w: Index, c: Index) -> Index:
        group, within = divmod(c, self.interleave)
        return n * self.stride[2] + group * self.stride[1] + h * self.stride[0] + w * self.interleave + within

    def _packed_stride(self, n: int, h: int, w: int, c: int) -> tuple[int, ...]:
        return (w * self.interleave, h * w * self.interleave, c * h * w)


class TensorCxRSKx(_InterleavedTensor4D):
    """Filters, whose (k, r, s) are passed as (n, h, w): one tap's group of channels, for all filters, is adjacent."""

    def _offset(self, n: Index, h: Index, w: Index, c: Index) -> Index:
        group, within = divmod(c, self.interleave)
        return group * self.stride[2] + h * self.stride[1] + w * self.stride[0] + n * self.interleave + within

    def _packed_stride(self, n: int, h: int, w: int, c: int) -> tuple[int, ...]:
        return (n * self.interleave, w * n * self.interleave, h * w * n * self.interleave)

    def _capacity(self, n: int, h: int, w: int, c: int) -> int:
        return c // self.interleave * self.stride[2]
