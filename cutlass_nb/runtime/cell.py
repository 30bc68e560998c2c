"""Compiles the kernels of a `%%cuda` cell, and defines the placeholder that replaces them if the cell fails."""

import functools
import numbers
import re
import shlex
from collections.abc import Callable
from typing import Any, NoReturn

from cutlass_nb.compiler import diagnostics
from cutlass_nb.compiler.declarations import bare_name, kernels
from cutlass_nb.compiler.source import check_source
from cutlass_nb.errors import CompileError, Error
from cutlass_nb.hardware.chips import Architecture
from cutlass_nb.runtime import device
from cutlass_nb.runtime.kernel import Kernel

_TAKE_A_VALUE = ("-D", "-U", "-I", "-arch", "--arch", "--backend")
_USED_BEFORE_SET = "#549-D"  # the one warning that is shown, because the emulator cannot see this mistake


class Template:
    """A kernel template of a `%%cuda` cell. `scale["float", 4]` is the `Kernel` `scale<float, 4>`, compiled once."""

    def __init__(self, name: str, build: Callable[[str], Kernel]) -> None:
        self._name, self._build = name, functools.cache(build)

    def __repr__(self) -> str:
        return f"Template({self._name!r})"

    def __getitem__(self, arguments: Any) -> Kernel:
        arguments = arguments if isinstance(arguments, tuple | list) else (arguments,)
        return self._build(f"{self._name}<{', '.join(map(_in_cpp, arguments))}>")

    def __call__(self, *args: Any, **options: Any) -> None:
        raise Error(f'{self._name} is a template. Give its arguments first, as in {self._name}["float", 4].')

    bind = profile = __call__
    __iter__ = None


class FailedCellError(CompileError):
    """A kernel was used whose `%%cuda` cell did not compile when it last ran."""


class FailedKernel(Kernel):
    """Replaces a kernel whose cell has failed, so that its old version cannot run by mistake. Any use raises."""

    def __init__(self, message: str) -> None:
        self._message = message

    def __repr__(self) -> str:
        return f"<{self._message}>"

    def __getattribute__(self, attribute: str) -> Any:
        if attribute.startswith("_"):  # IPython probes for such names whenever it shows a value
            return super().__getattribute__(attribute)
        raise FailedCellError(self._message)

    def __getitem__(self, arguments: Any) -> NoReturn:
        raise FailedCellError(self._message)


def kernels_of(line: str, source: str, warn: Callable[[str], None]) -> dict[str, Kernel | Template]:
    """Compiles a cell, and returns each `__global__` function by its name without namespaces.

    `line` is the rest of the `%%cuda` line: options, and instances of templates. `warn` is given each warning to show.
    """
    instances, options, settings = _read_line(line)
    arch = device.current(device.choose_backend(settings.get("backend"))).arch
    arch = Architecture.parse(settings.get("arch", arch))

    def build(name: str) -> Kernel:
        return Kernel(source, name, options, **settings)

    declared: dict[str, bool] = {}  # whether each is a template
    for each in kernels(source):
        if each.name not in map(bare_name, instances):
            declared[each.scope + each.name] = each.is_template
    if any(declared.values()) or not (declared or instances):
        check_source(source, options, arch)

    found: dict[str, Kernel | Template] = {}
    for name, is_template in declared.items():
        if (bare := bare_name(name)) in found:
            raise Error(f"Two kernels are called {bare}. Choose one on the first line, as in %%cuda {name}.")
        try:
            found[bare] = Template(name, build) if is_template else build(name)
        except CompileError:
            check_source(source, options, arch)
            warn(message := f"{name} was not defined: it is overloaded, or an #if leaves it out.")
            found[bare] = FailedKernel(message)
    for name in instances:
        if (bare := bare_name(name)) in found:
            raise Error(f"{bare} is named twice. Leave it off the first line, and write {bare}[...].")
        found[bare] = build(name)
    if not found:
        raise Error("The cell has no __global__ function. If a macro or header defines one, name it: %%cuda my_kernel.")
    warnings = (each for kernel in found.values() if type(kernel) is Kernel for each in diagnostics.read(kernel.log))
    for text in dict.fromkeys(each.text for each in warnings if _USED_BEFORE_SET in each.message):
        warn(text)
    return found


def _read_line(line: str) -> tuple[list[str], list[str], dict[str, str]]:
    """Parses what follows `%%cuda` on its line. Returns (kernel names, options for NVRTC, settings).

    The names may be instances of templates, such as "scale<float>". The settings are a dict with the keys "arch" and
    "backend", each only if it was given.
    """
    try:
        words = iter(shlex.split(line))
    except ValueError as error:
        raise Error(f"Cannot read the options of %%cuda: {str(error).lower()}.") from None
    names, options, settings = [], [], {}
    for word in words:
        if word in _TAKE_A_VALUE:
            if (value := next(words, None)) is None:
                raise Error(f"{word} needs a value after it, as in %%cuda -D TILE=32 --arch sm_80.")
            word += "=" * (len(word) > 2) + value
        if setting := re.fullmatch(r"--?(arch|backend)=(.*)", word):
            settings[setting[1]] = setting[2]
        elif word.startswith("-"):
            options.append(word)
        else:
            while word.count("<") > word.count(">") and (more := next(words, "")):
                word += f" {more}"
            names.append(word)
    return names, options, settings


def _in_cpp(argument: Any) -> str:
    """A template argument that was given as a Python value, spelt in C++."""
    if isinstance(argument, bool):
        return str(argument).lower()
    if isinstance(argument, str | numbers.Integral):
        return str(argument)
    if any(argument is each for each in (int, float, bool)):
        return argument.__name__
    raise Error(f'{argument!r} is no template argument. Give integers, True or False, or C++ as text: "float".')
