"""The C++ and Python names that the parser knows besides CuTe's: type traits, casts, prints and integer helpers."""

import math
import re
from typing import Any

from cutlass_nb.errors import Error
from cutlass_nb.layout.base import ceil_div, round_up
from cutlass_nb.notation.dialect import Context, Dialect, Failed, Unknown, failure, unqualified
from cutlass_nb.notation.grammar import integer, is_object

_STRING = r'"(?:[^"\\\n]|\\.)*"'


def _print_arguments(match: re.Match[str]) -> str:
    """Returns the text that replaces a matched `print("format",`: the same opening, without the format string.

    An f-string's expressions become arguments. A string that itself contains a layout is kept as a comment, so that
    `parse_all` still lists that layout.
    """
    expressions = re.findall(r"\{([^{}]+?)(?:\s*=|![rs])?\}", match[3]) if match[2] else []
    remark = f"/* {match[3][1:-1]} */ " if re.search(r"\) ?: ?\(", match[3]) else ""  # words that quote a layout
    return f"{remark}{match[1]}{''.join(f'{each}, ' for each in expressions)}"


def _stream_as_print(match: re.Match[str]) -> str:
    """Rewrites a matched `std::cout << a << "text" << b;` as `print(a, b);`."""
    pieces = (piece.strip() for piece in re.sub(rf"{_STRING}|'.{{1,2}}'|(?:std::)?endl", "", match[1]).split("<<"))
    return f"print({', '.join(filter(None, pieces))});"


def _one_array_each(match: re.Match[str]) -> str:
    """Rewrites a matched `__shared__ float a[8][8], b[8][9]` as one declaration for each array."""
    return match[1] + re.sub(r"(?<=\]) *,(\s*)", lambda comma: f";{comma[1]}{match[1]}", match[2])


DIALECT = Dialect(
    "C++",
    rewrites={
        rf"(\bprint\w*\()\s*(f?)({_STRING}|'[^'\n]*')\s*(?:,|(?=\)))": _print_arguments,
        rf"\b(?:std::)?cout\s*<<((?:{_STRING}|[^;\"])*);": _stream_as_print,
        r'(?<=[,(])\s*f?"(?![^"\n]*\) ?: ?\()[^"\n,()]*=[^"\n]*"': " 0",  # a message, whose `k=8` assigns nothing
        r"\b((?:int|auto|bool|unsigned|\w+_t)(?: const(?:expr)?)? \w+ ?)\{([^;]{1,200})\};": r"\1=\2 ;",  # int k{64};
        r"(__shared__ [^;,\[=]{1,80}?)\b(\w+ *\[[^;\]]+\][^;=]{0,400})": _one_array_each,
    },
)
defines = DIALECT.defines

defines("[tT]rue", "true_type")(lambda: 1)
defines("defined")(lambda value: 1)  # a name with no value here may have one in a header, so it stays undecided
defines("[fF]alse", "false_type")(lambda: 0)
defines(
    "decltype",
    "declval",
    "const_expr",
    "CUTE_STATIC_V",
    r"remove_(?:cv|cvref|const|reference)(?:_t)?",
    "decay_t",
    types=True,
)(lambda value: value)
defines(".value", ".type", types=True)(lambda value: value)
defines("constant", "integral_constant", types=True)(lambda integer_type, value: failure(value) or value)
defines("sizeof_bits", "sizeof_bits_v", ".width", types=True)(lambda element, *, context: context.bits(element))
defines("sizeof", "sizeof_bytes", "sizeof_bytes_v", types=True)(
    lambda element, *, context: ceil_div(context.bits(element), 8)
)


@defines("print", "printf", r"print_(?:layout|tensor|latex|svg)")
def _print(*values: Any, **options: Any) -> Any:
    """Evaluates a call of `print`: returns the last layout, tiled copy or MMA among its arguments, or else ""."""
    return next((value for value in reversed(values) if is_object(value)), "")


@defines("conditional_t", "conditional", "conditional_return", lazy=True)
def _conditional(*values: Any, template: tuple) -> Any:
    if len(arguments := template + values) != 3:
        raise Error("A conditional takes a condition and two choices.")
    condition = integer(arguments[0])
    return condition if isinstance(condition, Failed) else arguments[1 if condition else 2]


@defines("is_same", "is_same_v", types=True)
def _is_same(first: Any, second: Any) -> Any:
    """Evaluates `std::is_same`: 1 or 0, or `Failed` if a type is not known. Element types are compared by name."""
    types = [each for each in (first, second) if isinstance(each, Unknown)]
    if failed := failure(tuple(each for each in types if not each.bits)):
        return failed
    return int(unqualified(first.name) == unqualified(second.name) if len(types) == 2 else first == second)


@defines("static_cast", "reinterpret_cast", "const_cast", lazy=True)
def _cast(value: Any, *, template: tuple) -> Any:
    """Evaluates `static_cast<T>(value)` and the other C++ casts, which leave a known value unchanged.

    For a value that is not known, such as a pointer, it returns the type T, so that the element width is still known.
    """
    target = template[0] if template else None
    return target if failure(value) and isinstance(target, Unknown) and not target.is_dynamic else value


@defines("uint_bit_t", "uint_bit", "uint_byte_t", "uint_byte", "integer_subbyte")
def _sized_integer(size: Any, is_signed: Any = 0, *, name: str) -> Unknown:
    return Unknown(f"{name}<{size}>", bits=integer(size) * (8 if "byte" in name.split("_") else 1))


@defines("Array", "AlignedArray", "array", "complex", types=True)
def _array(element: Any, count: Any = 2, *alignment: Any, name: str, context: Context) -> Any:
    """Evaluates `Array<T, count>` or `complex<T>` as an element type that is as wide as all its parts together.

    `count` is 2 by default, for `complex`. An alignment argument is ignored.
    """
    return failure(count) or Unknown(name, bits=context.bits(element) * integer(count))


_HELPERS: dict[str, Any] = {"min": min, "max": max, "abs": abs, "gcd": math.gcd, "lcm": math.lcm, "round_up": round_up}


@defines(*_HELPERS, "const_min", "const_max")
def _integer_helper(first: Any, *others: Any, name: str) -> int:
    numbers = tuple(map(integer, (first, *others)))
    try:
        return _HELPERS[name.removeprefix("const_")](*numbers)
    except (TypeError, ZeroDivisionError) as error:
        raise Error(f"{name}{numbers} has no value: {error}.") from None


@defines("log2", "log_2", "bit_width")
def _logarithm(value: Any, *, name: str) -> int:
    if name != "bit_width" and integer(value).bit_count() != 1:
        raise Error(f"Only a power of two has a whole logarithm, and {value} is none.")
    return integer(value).bit_length() - (name != "bit_width")
