"""C's `printf` formats, as a GPU prints them."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

_CONVERSION = re.compile(r"%([-+ #0]*)(\*|\d*)(?:\.(\*|\d*))?(hh|h|ll|l|j|z|t|L)?([diouxXcpsfFeEgGaA%])")
_WIDEST = 4096  # characters of a field


class Conversion(NamedTuple):
    """One `%...` of a format. A width or precision of "*" is to be taken from the arguments."""

    flags: str
    width: str
    precision: str | None
    length: str | None
    letter: str

    @property
    def type(self) -> str:
        """The PTX type in which its argument is passed."""
        if self.letter in "fFeEgGaA":
            return "f64"
        return "u64" if self.letter in "ps" or self.length not in (None, "h", "hh") else "u32"

    def render(self, value: float | str, stars: list[int]) -> str:
        """Formats a value. `stars` has the arguments for a width or precision of "*"."""
        width = stars[0] if self.width == "*" else int(self.width[:9] or 0)
        precision = (
            stars[-1] if self.precision == "*" else -1 if self.precision is None else int(self.precision[:9] or 0)
        )
        flags = self.flags + "-" * (width < 0)
        width, precision = min(abs(width), _WIDEST), min(precision, _WIDEST)
        if isinstance(value, str):
            prefix, digits, zeros = "", value[:precision] if precision >= 0 else value, False
        elif isinstance(value, float):
            prefix, digits, zeros = *self._float(value, precision), math.isfinite(value)
        else:
            prefix, digits, zeros = *self._integer(value, precision), precision < 0 and self.letter != "c"
        if self.letter.isupper():
            prefix, digits = prefix.upper(), digits.upper()
        if "-" in flags:
            return (prefix + digits).ljust(width)
        return (
            prefix + digits.rjust(width - len(prefix), "0")
            if zeros and "0" in flags
            else (prefix + digits).rjust(width)
        )

    def _sign(self, negative: bool) -> str:
        return "-" if negative else "+" if "+" in self.flags else " " if " " in self.flags else ""

    def _integer(self, value: int, precision: int) -> tuple[str, str]:
        """The prefix (a sign or "0x") and the digits of an integer, a character or a pointer, before padding."""
        letter = self.letter.lower()
        if letter == "c":
            return "", chr(value % 256)
        if letter == "p":
            return "", f"{value:#x}" if value else "(nil)"
        bits = {"hh": 8, "h": 16, None: 32}.get(self.length, 64)
        value %= 1 << bits
        if letter in "di":
            value -= value >> bits - 1 << bits
        digits = format(abs(value), letter if letter in "ox" else "d").zfill(precision) if value or precision else ""
        if "#" in self.flags and letter == "o" and not digits.startswith("0"):
            digits = "0" + digits
        alternative = "0x" if "#" in self.flags and letter == "x" and value else ""
        return self._sign(value < 0) if letter in "di" else alternative, digits

    def _float(self, value: float, precision: int) -> tuple[str, str]:
        """The prefix and the digits of a double, before padding. A negative precision means that none was given."""
        sign, letter, point = self._sign(math.copysign(1, value) < 0), self.letter.lower(), "#" in self.flags
        if not math.isfinite(value):
            return sign, str(abs(value))
        if letter != "a":
            return sign, f"%{'#' * point}.{6 if precision < 0 else precision}{letter}" % abs(value)
        significand, exponent = abs(value).hex()[2:].split("p")
        digits = significand.replace(".", "").ljust(max(14, precision + 1), "0")
        if 0 <= precision < 13:
            digits = f"{round(int(digits, 16) / 16 ** (13 - precision)):0{precision + 1}x}"
        fraction = digits[1:].rstrip("0") if precision < 0 else digits[1:]
        return f"{sign}0x", f"{digits[0]}{'.' * (point or bool(fraction))}{fraction}p{exponent}"


def split_format(text: str) -> Iterator[str | Conversion]:
    """Splits a format into literal text and conversions, in order. An invalid conversion is printed as it stands."""
    position = 0
    for match in _CONVERSION.finditer(text):
        yield text[position : match.start()]
        yield "%" if match[5] == "%" else Conversion(*match.groups())
        position = match.end()
    yield text[position:]
