"""The layouts of vectors, and of the 4-D tensors of convolutions, whose coordinates are (n, h, w, c)."""

from dataclasses import dataclass
from typing import ClassVar

from cutlass_nb.errors import Error
from cutlass_nb.layout.base import Index
from cutlass_nb.layout.cutlass import CutlassLayout


@dataclass(frozen=True)
class PackedVectorLayout(CutlassLayout):
    """A vector whose elements are adjacent.

    Parameters
    ----------
    extent : int, optional
        Its length.

    Examples
    --------
    >>> cn.layout.PackedVectorLayout(extent=4).offsets()
    array([0, 1, 2, 3])
    """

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
    """A batch of images, indexed by image (n), row (h), column (w) and channel (c)."""

    axes: ClassVar[tuple[str, ...]] = ("n", "h", "w", "c")

    def _capacity(self, n: int, h: int, w: int, c: int) -> int:
        return n * self.stride[2]

    def _default_extent(self) -> tuple[int, ...]:
        return (2, 3, 4, 8)


class TensorNHWC(_Tensor4D):
    """A batch of images in channels-last order: each pixel's channels are adjacent.

    Parameters
    ----------
    extent : tuple of int, optional
        The size along (n, h, w, c).
    stride : tuple of 3 int, optional
        The distances between pixels, rows and images. By default there is no padding.

    Examples
    --------
    >>> cn.layout.TensorNHWC(extent=(2, 3, 4, 8))(0, 0, 1, 2)
    10
    """

    def _offset(self, n: Index, h: Index, w: Index, c: Index) -> Index:
        return n * self.stride[2] + h * self.stride[1] + w * self.stride[0] + c

    def _packed_stride(self, n: int, h: int, w: int, c: int) -> tuple[int, ...]:
        return (c, w * c, h * w * c)


class TensorNCHW(_Tensor4D):
    """A batch of images in channels-first order: each channel is a row-major image of its own.

    Parameters
    ----------
    extent : tuple of int, optional
        The size along (n, h, w, c).
    stride : tuple of 3 int, optional
        The distances between rows, channels and images. By default there is no padding.

    Examples
    --------
    >>> cn.layout.TensorNCHW(extent=(2, 3, 4, 8))(0, 0, 1, 2)
    25
    """

    def _offset(self, n: Index, h: Index, w: Index, c: Index) -> Index:
        return n * self.stride[2] + c * self.stride[1] + h * self.stride[0] + w

    def _packed_stride(self, n: int, h: int, w: int, c: int) -> tuple[int, ...]:
        return (w, h * w, c * h * w)


@dataclass(frozen=True)
class _InterleavedTensor4D(_Tensor4D):
    """A 4-D tensor whose channels are stored in groups of `interleave`.

    As in CUTLASS, the capacity is too small if the number of channels is not a multiple of `interleave`.
    """

    interleave: int

    def _default_extent(self) -> tuple[int, ...]:
        return (2, 3, 4, 2 * self.interleave)


class TensorNCxHWx(_InterleavedTensor4D):
    """A convolution's activations, with channels in groups, as in cuDNN's NC/32HW32.

    Each group is stored as an image of its own, in which each pixel's channels are adjacent.

    Parameters
    ----------
    interleave : int
        The number of channels in a group.
    extent : tuple of int, optional
        The size along (n, h, w, c).
    stride : tuple of 3 int, optional
        The distances between rows, groups and images. By default there is no padding.

    Examples
    --------
    >>> cn.layout.TensorNCxHWx(4, extent=(1, 2, 2, 8))(0, 0, 1, np.arange(8))
    array([ 4,  5,  6,  7, 20, 21, 22, 23])
    """

    def _offset(self, n: Index, h: Index, w: Index, c: Index) -> Index:
        group, within = divmod(c, self.interleave)
        return n * self.stride[2] + group * self.stride[1] + h * self.stride[0] + w * self.interleave + within

    def _packed_stride(self, n: int, h: int, w: int, c: int) -> tuple[int, ...]:
        return (w * self.interleave, h * w * self.interleave, c * h * w)


class TensorCxRSKx(_InterleavedTensor4D):
    """A convolution's filters, with channels in groups, to go with `TensorNCxHWx` activations.

    The filter, row and column (k, r, s) are given as (n, h, w). From slowest to fastest, memory runs through the
    groups, the rows, the columns, the filters, and the channels of a group.

    Parameters
    ----------
    interleave : int
        The number of channels in a group.
    extent : tuple of int, optional
        The size along (n, h, w, c).
    stride : tuple of 3 int, optional
        The distances between columns, rows and groups. By default there is no padding.

    Examples
    --------
    >>> cn.layout.TensorCxRSKx(4, extent=(2, 1, 1, 8))(1, 0, 0, np.arange(8))
    array([ 4,  5,  6,  7, 12, 13, 14, 15])
    """

    def _offset(self, n: Index, h: Index, w: Index, c: Index) -> Index:
        group, within = divmod(c, self.interleave)
        return group * self.stride[2] + h * self.stride[1] + w * self.stride[0] + n * self.interleave + within

    def _packed_stride(self, n: int, h: int, w: int, c: int) -> tuple[int, ...]:
        return (n * self.interleave, w * n * self.interleave, h * w * n * self.interleave)

    def _capacity(self, n: int, h: int, w: int, c: int) -> int:
        return c // self.interleave * self.stride[2]
