"""Device-side `printf`, `assert` and `free`, and the pseudo-calls with which the linker reports a failure."""

import ctypes
import re
from collections.abc import Callable

import numpy as np

from cutlass_nb.emulator.instructions.form import Form, decodes
from cutlass_nb.emulator.machine.batch import Action, Batch, Reader
from cutlass_nb.emulator.machine.lanes import compact, first, split_by_value, spread, value_at
from cutlass_nb.emulator.machine.memory import WINDOWS, Fault, forbid
from cutlass_nb.layout.base import round_up
from cutlass_nb.ptx.types import DTYPES

PRINTED_CHARACTERS = 100_000  # in one launch
_LONGEST_STRING = 4096  # characters, also of a field's width or precision
_CONVERSION = re.compile(
    r"%(?P<flags>[-+ #0]*)(?P<width>\*|\d*)(?:\.(?P<precision>\*|\d*))?(?P<length>hh|h|ll|l|j|z|t|L)?"
    r"(?P<letter>[diouxXcpsfFeEgGaA%])"
)

_FAILURES = {
    "table": "jumps beyond the end of a switch's table",
    "pointer": "calls through a pointer that is null, or not to a function of that signature",
    "depth": "recurses more than {} calls deep, which is the emulator's limit. Check the base case, or use a loop",
}


@decodes("call")
def _call(form: Form) -> Action:
    name = form.choice(*_FUNCTIONS, *_FAILURES)
    if name in _FAILURES:
        return lambda batch: forbid(batch.active, _FAILURES[name].format(*form.operands))
    form.cost = 100
    slots = [form.source(operand, "s64") for operand in form.operands]  # the result, then the arguments, on the stack
    return lambda batch: _FUNCTIONS[name](batch, *slots)


def _load(batch: Batch, addresses: np.ndarray, mask: np.ndarray, type: str) -> np.ndarray:
    """Loads one value in each lane of `mask` from generic addresses, without announcing it to observers."""
    values = np.zeros((1, 1), DTYPES[type])
    for access in batch.accesses(None, addresses, mask, DTYPES[type], 1) if mask.any() else ():
        values = np.where(access.mask, access.load()[..., 0], values)
    return values


def _argument(batch: Batch, slot: Reader, type: str = "s64") -> np.ndarray:
    """Each lane's value of a call's argument, of the PTX `type`.

    `slot` is a function of the batch that gives the argument's address in local memory.
    """
    return _load(batch, slot(batch) + WINDOWS["local"], batch.active, type)


def _each(batch: Batch, values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Picks the lanes in `mask` out of `values`, as a flat array in order of block and then thread."""
    return spread(values, batch.shape)[spread(mask, batch.shape)]


def _strings(batch: Batch, addresses: np.ndarray, mask: np.ndarray, longest: np.ndarray) -> list[str]:
    """Reads the C string at the address of each lane in `mask`, up to `longest` bytes, as Latin-1.

    Null gives "(null)".
    """
    columns, unfinished = [], mask & (addresses != 0)
    for i in range(_LONGEST_STRING):
        byte = _load(batch, addresses + i, unfinished & (i < longest), "u8")
        columns.append(_each(batch, byte, mask))
        if not (unfinished := compact(byte != 0)).any():
            break
    rows = zip(np.stack(columns, axis=1), _each(batch, addresses, mask), strict=True)
    return [row.tobytes().rstrip(b"\0").decode("latin-1") if address else "(null)" for row, address in rows]


def _string(batch: Batch, address: int, lanes: np.ndarray) -> str:
    """The C string that the first of `lanes` sees at an address."""
    for access in batch.accesses(None, np.full((1, 1), address), lanes, DTYPES["u8"], 1):
        start = value_at(access.index, first(lanes))
        length = min(_LONGEST_STRING, access.region.size - value_at(access.offsets, first(lanes)))
        access.region.fetch(access.offsets + length)
    return access.elements[start : start + length].tobytes().partition(b"\0")[0].decode("latin-1")


def _readable(text: str) -> str:
    """Decodes as UTF-8 a string that has one character for each byte."""
    return text.encode("latin-1").decode(errors="replace")


def _print(batch: Batch, result: Reader, format: Reader, arguments: Reader) -> None:
    """Runs `vprintf`. Lanes print in order of block and then thread, and each returns how many arguments it used.

    `result`, `format` and `arguments` read the stack addresses of its return value and of its two parameters.
    """
    launch, formats, packed = batch.launch, _argument(batch, format), _argument(batch, arguments)
    used = np.full((1, 1), -1, np.int32)
    lines: dict[int, str] = {}
    room = PRINTED_CHARACTERS - len(launch.printed)
    for address, lanes in split_by_value(formats, batch.active & (formats != 0)):
        text = _string(batch, address, lanes)
        count = sum(1 + each[0].count("*") for each in _CONVERSION.finditer(text) if each["letter"] != "%")
        used = np.where(lanes, np.int32(count), used)
        if room >= 0:
            lines |= _render(batch, text, packed, lanes, room)
    for access in batch.accesses("local", result(batch), batch.active, used.dtype, 1):
        batch.store(access, used[..., None])

    if text := "".join(lines[lane] for lane in sorted(lines)):
        launch.printed += text
        notice = f"\n[printf stops here: a launch may print {PRINTED_CHARACTERS:,} characters]\n"
        launch.write(_readable(text[:room]) + notice * (len(text) > room))


def _render(batch: Batch, text: str, packed: np.ndarray, lanes: np.ndarray, room: int) -> dict[int, str]:
    """Formats a `printf` for each of `lanes`, and returns the strings by flat lane index.

    `text` is the format, and `packed` has each lane's pointer to its arguments. Once `room` characters are used up, the
    remaining lanes are left out.
    """
    offset = 0

    def take(type: str) -> np.ndarray:
        nonlocal offset
        size = DTYPES[type].itemsize
        offset = round_up(offset, size) + size
        return _load(batch, packed + (offset - size), lanes, type)

    def size(given: str | None, default: int) -> np.ndarray:
        value = take("s32") if given == "*" else np.full((1, 1), default if given is None else int(given[:9] or 0))
        return value.clip(-_LONGEST_STRING, _LONGEST_STRING)

    fields = {}  # by position in the format: the conversion, and each lane's width, precision and value
    for each in (each for each in _CONVERSION.finditer(text) if each["letter"] != "%"):
        letter, wide = each["letter"], each["letter"] in "ps" or each["length"] not in (None, "h", "hh")
        width, precision = size(each["width"], 0), size(each["precision"], -1)
        values = take("f64" if letter in "fFeEgGaA" else "s64" if wide else "u32")
        longest = np.where(precision < 0, _LONGEST_STRING, precision)
        column = _strings(batch, values, lanes, longest) if letter == "s" else _each(batch, values, lanes).tolist()
        length = ("ll" if wide else each["length"] or "") * (letter in "diouxX")
        arguments = zip(_each(batch, width, lanes), _each(batch, precision, lanes), column, strict=True)
        fields[each.start()] = f"%{each['flags']}*.*{length}{letter}", arguments

    def field(each: re.Match[str]) -> str:
        return "%" if each["letter"] == "%" else _format(fields[each.start()][0], *next(fields[each.start()][1]))

    lines = {}
    for lane in np.flatnonzero(spread(lanes, batch.shape)).tolist():
        lines[lane] = _CONVERSION.sub(field, text)
        if (room := room - len(lines[lane])) < 0:
            break
    return lines


def _format(conversion: str, width: int, precision: int, value: float | str) -> str:
    """Formats one `printf` field with the host's C library, as CUDA does.

    `conversion` is like `%-*.*f`: it always has the two asterisks, for which `width` and `precision` are passed.
    """
    snprintf, buffer = ctypes.CDLL(None).snprintf, ctypes.create_string_buffer(2 * _LONGEST_STRING)
    snprintf.argtypes = ctypes.c_char_p, ctypes.c_size_t, ctypes.c_char_p  # the rest are variadic
    passed = value.encode("latin-1") if isinstance(value, str) else np.ctypeslib.as_ctypes(np.array(value))
    length = snprintf(buffer, len(buffer), conversion.encode(), int(width), int(precision), passed)
    return buffer.raw[:length].decode("latin-1")


def _fail_assertion(batch: Batch, expression: Reader, *_: Reader) -> None:
    text = _string(batch, value_at(_argument(batch, expression), first(batch.active)), batch.active)
    raise Fault(batch.active, f"fails the assertion `{_readable(text)}`", "assertion")


def _free(batch: Batch, pointer: Reader) -> None:
    """Runs `free`, which faults unless the pointer is null.

    There is no device-side `malloc` here, but `free` must be accepted because every virtual destructor mentions it.
    """
    forbid(batch.active & (_argument(batch, pointer) != 0), "frees memory that did not come from a device-side malloc")


_FUNCTIONS: dict[str, Callable[..., None]] = {"vprintf": _print, "__assertfail": _fail_assertion, "free": _free}
