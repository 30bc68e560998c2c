"""What Hopper's TMA unit is told of an array, and the limits that it sets."""

import math
import operator
from collections.abc import Container
from dataclasses import dataclass
from typing import Any

import numpy as np

from cutlass_nb.errors import Error

TENSOR_MAP_BYTES = 128
VECTOR_BYTES = 16
SWIZZLES = (0, 32, 64, 128)


def swizzled(addresses: np.ndarray, swizzle: int) -> np.ndarray:
    """XORs the number of each 128 bytes into that of the vector, within lines of `swizzle` bytes."""
    return addresses ^ addresses // 128 % max(1, swizzle // VECTOR_BYTES) * VECTOR_BYTES


def whole_number(name: str, value: Any, allowed: Container[int], rule: str) -> int:
    if not hasattr(value, "__index__") or operator.index(value) not in allowed:
        raise Error(f"{name} must be {rule}, not {value!r}.")
    return operator.index(value)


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
        require(math.prod(self.box) * self.itemsize <= 2**18, "the box must fit in shared memory")

    @property
    def stored_shape(self) -> tuple[int, ...]:
        """What a store can write to. It is cut off by whole vectors, where a load is cut off by elements."""
        return *self.shape[:-1], self.shape[-1] + -self.shape[-1] % (VECTOR_BYTES // self.itemsize)

    def addresses(self, start: int = 0) -> np.ndarray:
        """The byte address at which each element of a box lands, if it is copied to `start` in shared memory.

        The swizzle acts on the address, so `start` matters. A line that is narrower than the swizzle still takes up
        the whole of its width.
        """
        start = whole_number("A box's start", start, range(0, 2**24, 128), "a multiple of 128 bytes below 2^24")
        line, element = np.indices((math.prod(self.box[:-1]), self.box[-1]))
        pitch = self.swizzle or self.box[-1] * self.itemsize
        return swizzled(start + line * pitch + element * self.itemsize, self.swizzle).reshape(self.box)
