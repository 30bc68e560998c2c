"""Interval arithmetic that bounds a layout's offsets without listing them, to rule out overflow of int64."""

from dataclasses import dataclass


@dataclass(frozen=True)
class AtMost:
    """An unknown integer from 0 to `limit`. Arithmetic on it gives an upper bound on the result."""

    limit: int

    def __int__(self) -> int:
        return self.limit

    def __add__(self, other: "AtMost | int") -> "AtMost":
        return AtMost(self.limit + int(other))

    def __mul__(self, other: "AtMost | int") -> "AtMost":
        return AtMost(self.limit * int(other))

    def __and__(self, other: "AtMost | int") -> "AtMost":
        return AtMost(min(self.limit, int(other)))

    def __floordiv__(self, divisor: int) -> "AtMost":
        return AtMost(self.limit // divisor)

    def __mod__(self, divisor: int) -> "AtMost":
        return self & (divisor - 1)

    def __divmod__(self, divisor: int) -> tuple["AtMost", "AtMost"]:
        return self // divisor, self % divisor

    def __lshift__(self, bits: int) -> "AtMost":
        return AtMost(self.limit << bits)

    def __rshift__(self, bits: int) -> "AtMost":
        return AtMost(self.limit >> bits)

    __radd__ = __xor__ = __rxor__ = __or__ = __ror__ = __add__  # neither XOR nor OR exceeds the sum
    __rmul__ = __mul__
    __rand__ = __and__
