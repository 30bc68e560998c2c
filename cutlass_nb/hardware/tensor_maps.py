"""What Hopper's TMA unit is told of an array, and the limits that it sets."""

from dataclasses import dataclass

from cutlass_nb.errors import Error

TENSOR_MAP_BYTES = 128
SWIZZLES = (0, 32, 64, 128)


@dataclass(frozen=True)
class Boxing:
    """An array that is copied a `box` at a time. Axes are in NumPy's order, the last adjacent; `strides` are bytes."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    itemsize: int
    box: tuple[int, ...]
    swizzle: int

    def __post_init__(self) -> None:
        def require(holds: bool, rule: str) -> None:
            if not holds:
                raise Error(f"TMA cannot copy boxes of {self.box} from an array of shape {self.shape}: {rule}.")

        require(1 <= len(self.shape) <= 5, "the array must have 1 to 5 axes")
        require(all(1 <= size <= 2**32 for size in self.shape), "each of the array's sizes must be 1 to 2^32")
        require(all(1 <= size <= 256 for size in self.box), "each of the box's sizes must be 1 to 256")
        require(self.itemsize in (1, 2, 4, 8), "an element must be 1, 2, 4 or 8 bytes")
        require(self.strides[-1] == self.itemsize, "the elements of the last axis must be adjacent")
        aligned = all(0 < stride < 2**40 and stride % 16 == 0 for stride in self.strides[:-1])
        require(aligned, f"the other strides, {self.strides[:-1]} bytes, must be multiples of 16. Pad the rows")
        require(self.swizzle in SWIZZLES, f"swizzle must be one of {SWIZZLES} bytes, not {self.swizzle!r}")
        width = self.box[-1] * self.itemsize
        require(width % 16 == 0, f"a line of the box must be a multiple of 16 bytes, not {width}")
        require(width <= (self.swizzle or width), f"its lines of {width} bytes must be no wider than the swizzle")
