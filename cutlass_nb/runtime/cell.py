"""The kernels of a `%%cuda` cell."""

import functools
import numbers
import re
import shlex
from collections.abc import Callable, Iterator
from typing import Any

from cutlass_nb.errors import CompileError, Error
from cutlass_nb.runtime.compiler import SOURCE_NAME
from cutlass_nb.runtime.kernel import Kernel
from cutlass_nb.runtime.pasted import only_code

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
    for name, is_template in dict(_declared(source)).items():
        if (bare := _bare(name)) in map(_bare, instances):
            continue
        if bare in found:
            raise Error(f"Two kernels are called {bare}. Choose one on the first line, as in %%cuda {name}.")
        try:
            found[bare] = Template(name, build) if is_template else build(name)
        except CompileError:
            check_source()
            warn(f"{name} was not defined: it is overloaded, or an #if leaves it out.")
    for name in instances:
        if _bare(name) in found:
            raise Error(f"{_bare(name)} is named twice. Leave it off the first line, and write {_bare(name)}[...].")
        found[_bare(name)] = build(name)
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


def _declared(source: str) -> Iterator[tuple[str, bool]]:
    """The name of each kernel, with its namespaces, and whether it is a template."""
    scopes: list[str] = []
    for head, end in re.findall(r"([^{};]*)([{};]|$)", only_code(source)):
        before, is_kernel, after = head.partition("__global__")
        if is_kernel and end == "{" and (name := re.search(r"([\w:]+)\s*(<[^@]*>\s*)?@[^@]*$", _unbracketed(after))):
            yield "::".join(filter(None, [*scopes, name[1]])), bool(re.search(r"\btemplate\b", before))
        if end == "{":
            scopes.append(space[1] if (space := re.search(r"\bnamespace\s+([\w:]+)\s*$", head)) else "")
        elif end == "}":
            del scopes[-1:]


def _unbracketed(text: str) -> str:
    """With @ in place of each pair of round brackets and what they hold."""
    while (shorter := re.sub(r"\([^()]*\)", "@", text)) != text:
        text = shorter
    return text


def _bare(name: str) -> str:
    return name.partition("<")[0].rpartition("::")[2]


def _spelt(argument: Any) -> str:
    if isinstance(argument, bool):
        return str(argument).lower()
    if isinstance(argument, str | numbers.Integral):
        return str(argument)
    if any(argument is each for each in (int, float, bool)):
        return argument.__name__
    raise Error(f'{argument!r} is no template argument. Give integers, True or False, or C++ as text: "float".')
