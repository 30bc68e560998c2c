"""The kernels of a `%%cuda` cell."""

import functools
import numbers
import re
import shlex
from collections.abc import Callable
from typing import Any

from cutlass_nb.compiler.declarations import bare_name, kernels
from cutlass_nb.compiler.nvrtc import SOURCE_NAME
from cutlass_nb.errors import CompileError, Error
from cutlass_nb.runtime.kernel import Kernel

_USED_UNSET = re.compile(rf"^{SOURCE_NAME}\(\d+\): warning #549-D: .*\n.*", re.M)  # the emulator cannot see this
_TAKE_A_VALUE = ("-D", "-U", "-I", "-arch", "--arch", "--backend")


class Template:
    """A kernel template. `scale["float", 4]` compiles `scale<float, 4>`, once."""

    def __init__(self, name: str, build: Callable[[str], Kernel]) -> None:
        self._name, self._build = name, functools.cache(build)

    def __repr__(self) -> str:
        return f"Template({self._name!r})"

    def __getitem__(self, arguments: Any) -> Kernel:
        arguments = arguments if isinstance(arguments, tuple | list) else (arguments,)
        return self._build(f"{self._name}<{', '.join(map(_spelt, arguments))}>")

    def __call__(self, *args: Any, **options: Any) -> None:
        raise Error(f'{self._name} is a template. Give its arguments first, as in {self._name}["float", 4].')

    bind = profile = __call__
    __iter__ = None


def kernels_of(line: str, source: str, warn: Callable[[str], None]) -> dict[str, Kernel | Template]:
    """Each `__global__` function of `source`, by its bare name. `line` has options, and instances of templates."""
    instances, options, settings = _read_line(line)

    def build(name: str) -> Kernel:
        return Kernel(source, name, options, **settings)

    def check_source() -> None:
        Kernel(source + "\n__global__ void cn_nothing() {}", "cn_nothing", options, **settings)

    found: dict[str, Kernel | Template] = {}
    for name, is_template in {each.scope + each.name: each.is_template for each in kernels(source)}.items():
        if (bare := bare_name(name)) in map(bare_name, instances):
            continue
        if bare in found:
            raise Error(f"Two kernels are called {bare}. Choose one on the first line, as in %%cuda {name}.")
        try:
            found[bare] = Template(name, build) if is_template else build(name)
        except CompileError:
            check_source()
            warn(f"{name} was not defined: it is overloaded, or an #if leaves it out.")
    for name in instances:
        if bare_name(name) in found:
            raise Error(
                f"{bare_name(name)} is named twice. Leave it off the first line, and write {bare_name(name)}[...]."
            )
        found[bare_name(name)] = build(name)
    if not any(isinstance(each, Kernel) for each in found.values()):
        check_source()
    if not found:
        raise Error("The cell has no __global__ function. If a macro or header defines one, name it: %%cuda my_kernel.")
    logs = "".join(each.log for each in found.values() if isinstance(each, Kernel))
    for warning in dict.fromkeys(_USED_UNSET.findall(logs)):
        warn(warning)
    return found


def _read_line(line: str) -> tuple[list[str], list[str], dict[str, str]]:
    """Names of kernels, options for NVRTC, and other arguments of `Kernel`."""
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


def _spelt(argument: Any) -> str:
    if isinstance(argument, bool):
        return str(argument).lower()
    if isinstance(argument, str | numbers.Integral):
        return str(argument)
    if any(argument is each for each in (int, float, bool)):
        return argument.__name__
    raise Error(f'{argument!r} is no template argument. Give integers, True or False, or C++ as text: "float".')
